/*
 * Filter(f(R)) = f(Filter(R)), where f treats the rows that the filter keeps apart from the others.
 *
 * That holds of a projection and a union; of a join, on a side that is not padded; and of an
 * aggregate, a window and a top-k, for a condition on their keys that cannot tell equal keys apart.
 * A condition that may fail is never moved, since it would meet rows that the query kept from it.
 */
#include "dvm/optimize/pass.h"

static const Rel *sink(Optimizer *optimizer, const Rel *rel, const Expr *condition);

static bool
can_move(const Expr *condition)
{
    return condition && !condition->may_fail && condition->size <= LARGEST_CONDITION;
}

static const Rel *
filter_input(Optimizer *optimizer, const Rel *rel, int index, const Expr *condition)
{
    Arena *arena = optimizer->arena;
    const Rel *input = rel_input(rel, index);
    const Rel *filtered = condition->has_columns ? sink(optimizer, input, condition) : NULL;
    if (!filtered)
        filtered = rel_filter(arena, rel->origin, input, list_of(arena, condition));
    return rel_with_input(arena, rel, index, filtered);
}

/* NULL if some arm has no value of the same type for one of the condition's columns. */
static const Rel *
sink_into_arms(Optimizer *optimizer, const Rel *rel, const Expr *condition)
{
    Arena *arena = optimizer->arena;
    List named = expr_columns(arena, condition);
    for (int arm = 0; arm < rel->inputs.count; arm++) {
        List values = {0};
        for (int i = 0; i < rel->assignments.count; i++) {
            const Column *column = ((Assignment *)rel->assignments.items[i])->column;
            const Expr *value = list_at(rel->arms.items[i], arm);
            if (list_has(&named, column) && (!value || !type_is_same(column->type, value->type)))
                return NULL;
            list_add(arena, &values, assignment_new(arena, column, value));
        }
        const Expr *own = expr_substitute(arena, condition, &values);
        if (!can_move(own))
            return NULL;
        rel = filter_input(optimizer, rel, arm, own);
    }
    return rel;
}

/* The columns of an input, a condition on which can be applied to that input instead. */
static List
open_columns(const Rel *rel, int input)
{
    switch (rel->kind) {
    case REL_AGGREGATE:
    case REL_WINDOW:
    case REL_TOP_K:
        return rel->keys;
    case REL_JOIN:
        if (rel->join.kind == JOIN_FULL || (input && rel->join.kind != JOIN_INNER))
            return (List){0};
        return rel_input(rel, input)->columns;
    default:
        return rel_passes_columns(rel, input) ? rel_input(rel, input)->columns : (List){0};
    }
}

static bool
can_enter(const Rel *rel, int input, const Expr *condition)
{
    List open = open_columns(rel, input);
    return condition && condition->has_columns && expr_is_over(condition, &open) &&
           (!rel->keys.count || predicate_respects_equality(condition));
}

/* An OR that cannot move may still imply a condition on one input. */
static const Rel *
sink_implied(Optimizer *optimizer, const Rel *rel, const Expr *condition)
{
    for (int i = 0; condition->kind == EXPR_OR && i < rel->inputs.count; i++) {
        List open = open_columns(rel, i);
        const Expr *implied = predicate_restrict(optimizer->arena, condition, &open);
        if (can_move(implied) && can_enter(rel, i, implied))
            rel = filter_input(optimizer, rel, i, implied);
    }
    return rel;
}

/* The relation with the condition applied somewhere inside it, or NULL if it must stand on top. */
static const Rel *
sink(Optimizer *optimizer, const Rel *rel, const Expr *condition)
{
    Arena *arena = optimizer->arena;
    if (rel->kind == REL_FILTER) {
        const Rel *input = sink(optimizer, rel_input(rel, 0), condition);
        return input ? rel_with_input(arena, rel, 0, input) : NULL;
    }
    if (rel->kind == REL_PROJECT) {
        const Expr *below = expr_substitute(arena, condition, &rel->assignments);
        return can_move(below) ? filter_input(optimizer, rel, 0, below) : NULL;
    }
    if (rel->kind == REL_UNION)
        return sink_into_arms(optimizer, rel, condition);
    for (int i = 0; i < rel->inputs.count; i++)
        if (can_enter(rel, i, condition))
            return filter_input(optimizer, rel, i, condition);

    const Rel *implied = sink_implied(optimizer, rel, condition);
    if (!rel_is_join(rel, JOIN_INNER))
        return implied == rel ? NULL
                              : rel_filter(arena, rel->origin, implied, list_of(arena, condition));
    List conditions = list_clone(arena, &rel->conditions);
    if (predicate_find(&conditions, condition) < 0)
        list_add(arena, &conditions, condition);
    return rel_with_conditions(arena, implied, conditions);
}

static const Rel *
push_filter(Optimizer *optimizer, const Rel *filter)
{
    Arena *arena = optimizer->arena;
    const Rel *input = rel_input(filter, 0);
    List kept = {0};
    for (int i = 0; i < filter->conditions.count; i++) {
        const Expr *condition = filter->conditions.items[i];
        const Rel *sunk = can_move(condition) && condition->has_columns
                              ? sink(optimizer, input, condition)
                              : NULL;
        if (!sunk)
            list_add(arena, &kept, condition);
        input = sunk ? sunk : sink_implied(optimizer, input, condition);
    }
    return rel_filter(arena, filter->origin, input, kept);
}

/* A row of this input that fails the join's condition is as good as absent. */
static bool
can_lose_rows(const Rel *join, int input)
{
    return join->join.kind == JOIN_INNER || join->join.kind == JOIN_SEMI ||
           (input && join->join.kind != JOIN_FULL);
}

static const Rel *
push_join_conditions(Optimizer *optimizer, const Rel *join)
{
    Arena *arena = optimizer->arena;
    List conditions = join->conditions;
    List kept = {0};
    for (int i = 0; i < conditions.count; i++) {
        const Expr *condition = conditions.items[i];
        bool moved = false;
        for (int j = 0; j < join->inputs.count && !moved; j++) {
            const Expr *own = predicate_restrict(arena, condition, &rel_input(join, j)->columns);
            if (!can_move(own) || !own->has_columns || !can_lose_rows(join, j))
                continue;
            join = filter_input(optimizer, join, j, own);
            moved = own == condition;
        }
        if (!moved)
            list_add(arena, &kept, condition);
    }
    return kept.count == conditions.count ? join : rel_with_conditions(arena, join, kept);
}

static const Rel *
push(Optimizer *optimizer, const Rel *rel)
{
    if (rel->kind == REL_FILTER)
        return push_filter(optimizer, rel);
    return rel->kind == REL_JOIN ? push_join_conditions(optimizer, rel) : rel;
}

const Rel *
push_filters(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, push);
}
