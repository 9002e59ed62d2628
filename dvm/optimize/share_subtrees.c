/*
 * A subtree that a query spells out twice is computed once. The copy may have fewer columns.
 * Filtered tables alone are left apart, since joins read those where they lie.
 */
#include "dvm/optimize/pass.h"

/* `names` gives the column of `kept` for each of `copy`, as far as the two have been compared. */
static bool matches(Arena *arena, const Rel *copy, const Rel *kept, List *names);

static void
add_name(Arena *arena, List *names, const Column *copy, const Column *kept)
{
    list_add(arena, names, assignment_new(arena, copy, expr_column(arena, kept)));
}

static bool
scan_matches(Arena *arena, const Rel *copy, const Rel *kept, List *names)
{
    int found = 0;
    for (int i = 0; i < copy->columns.count; i++) {
        for (int j = 0; j < kept->columns.count; j++) {
            if (((Column *)copy->columns.items[i])->attribute ==
                ((Column *)kept->columns.items[j])->attribute) {
                add_name(arena, names, copy->columns.items[i], kept->columns.items[j]);
                found++;
            }
        }
    }
    return copy->scan.relation == kept->scan.relation && copy->scan.only == kept->scan.only &&
           found == copy->columns.count;
}

static bool
same_exprs(Arena *arena, List copy, List kept, const List *names)
{
    List renamed = expr_substitute_all(arena, &copy, names);
    for (int i = 0; i < renamed.count && renamed.count == kept.count; i++)
        if (predicate_find(&kept, renamed.items[i]) < 0 ||
            predicate_find(&renamed, kept.items[i]) < 0)
            return false;
    return renamed.count == kept.count;
}

static bool
same_columns(Arena *arena, const List *copy, const List *kept, const List *names)
{
    return same_exprs(arena, expr_of_columns(arena, copy), expr_of_columns(arena, kept), names);
}

static bool
assignments_match(Arena *arena, const Rel *copy, const Rel *kept, List *names)
{
    List given = copy->kind == REL_ALIAS ? (List){0} : list_clone(arena, names);
    for (int i = 0; i < copy->assignments.count; i++) {
        const Assignment *wanted = copy->assignments.items[i];
        const Expr *value = expr_substitute(arena, wanted->value, &given);
        int j = 0;
        while (j < kept->assignments.count &&
               !expr_equal(value, ((Assignment *)kept->assignments.items[j])->value))
            j++;
        if (j == kept->assignments.count)
            return false;
        add_name(arena, names, wanted->column, ((Assignment *)kept->assignments.items[j])->column);
    }
    return true;
}

static bool
details_match(Arena *arena, const Rel *copy, const Rel *kept, const List *names)
{
    const Ranking *a = &copy->ranking;
    const Ranking *b = &kept->ranking;
    switch (copy->kind) {
    case REL_JOIN:
        return copy->join.kind == kept->join.kind && copy->join.kind != JOIN_MARK;
    case REL_AGGREGATE:
        return copy->aggregate.is_scalar == kept->aggregate.is_scalar &&
               same_columns(arena, &copy->aggregate.exact_keys, &kept->aggregate.exact_keys, names);
    case REL_WINDOW:
    case REL_TOP_K:
        return a->offset == b->offset && a->limit == b->limit && a->with_ties == b->with_ties &&
               expr_equal(expr_substitute(arena, sort_keys_text(arena, &a->order), names),
                          sort_keys_text(arena, &b->order));
    case REL_ALIAS:
        return rel_input(copy, 0) == rel_input(kept, 0);
    default:
        return copy->kind == REL_FILTER || copy->kind == REL_PROJECT || copy->kind == REL_COMPARE;
    }
}

static bool
matches(Arena *arena, const Rel *copy, const Rel *kept, List *names)
{
    if (copy->kind != kept->kind || copy->inputs.count != kept->inputs.count ||
        copy->conditions.count != kept->conditions.count || copy->keys.count != kept->keys.count)
        return false;
    if (copy->kind == REL_SCAN)
        return scan_matches(arena, copy, kept, names);
    for (int i = 0; copy->kind != REL_ALIAS && i < copy->inputs.count; i++)
        if (!matches(arena, rel_input(copy, i), rel_input(kept, i), names))
            return false;
    return details_match(arena, copy, kept, names) &&
           same_columns(arena, &copy->keys, &kept->keys, names) &&
           same_exprs(arena, copy->conditions, kept->conditions, names) &&
           assignments_match(arena, copy, kept, names);
}

/* An alias of `kept` with the columns of `copy`, or NULL if the two differ. */
static const Rel *
as_alias(Arena *arena, const Rel *copy, const Rel *kept)
{
    List names = {0};
    if (copy == kept || copy->properties.tables != kept->properties.tables ||
        !matches(arena, copy, kept, &names))
        return NULL;
    Rel alias = {.kind = REL_ALIAS, .origin = copy->origin, .inputs = list_of(arena, kept)};
    for (int i = 0; i < copy->columns.count; i++) {
        const Expr *name = assignment_find(&names, copy->columns.items[i]);
        if (!name || !list_has(&kept->columns, name->column))
            return NULL;
        list_add(arena, &alias.assignments, assignment_new(arena, copy->columns.items[i], name));
    }
    return rel_make(arena, alias);
}

static bool
is_costly(const Rel *rel)
{
    return rel->inputs.count && !rel->properties.feedback &&
           (rel->kind == REL_JOIN || rel->kind == REL_AGGREGATE || rel->kind == REL_WINDOW ||
            rel->kind == REL_TOP_K || rel->kind == REL_COMPARE);
}

/* Shares the largest subtree that has copies. Returns NULL if none has. */
static const Rel *
share_largest(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    List nodes = rel_nodes(arena, rel);
    for (int i = nodes.count - 1; i >= 0; i--) {
        const Rel *kept = nodes.items[i];
        List from = {0};
        List to = {0};
        for (int j = 0; j < nodes.count && is_costly(kept); j++) {
            const Rel *alias = as_alias(arena, nodes.items[j], kept);
            if (alias) {
                list_add(arena, &from, nodes.items[j]);
                list_add(arena, &to, alias);
            }
        }
        if (!from.count)
            continue;
        list_add(arena, &from, kept);
        list_add(arena, &to, rel_share(arena, kept));
        return walk_replace(optimizer, rel, &from, &to);
    }
    return NULL;
}

const Rel *
share_subtrees(Optimizer *optimizer, const Rel *rel)
{
    for (const Rel *shared; (shared = share_largest(optimizer, rel));)
        rel = shared;
    return rel;
}
