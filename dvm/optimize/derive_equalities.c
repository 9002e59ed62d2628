/*
 * a = b AND b = c implies a = c, and a = b AND p(a) implies p(b), if all have one type, the
 * operator is that type's own equality, and p cannot tell equal values apart.
 *
 * The first gives a change more partners to start with. The second lets a filter reach other
 * tables.
 */
#include "dvm/ir/join_graph.h"
#include "dvm/optimize/pass.h"

enum {
    LARGEST_CLASS = 8 /* a larger one would have too many pairs */
};

static bool
relates_like_columns(const Edge *edge)
{
    return edge->columns[0] && edge->columns[1] &&
           type_is_same(edge->columns[0]->type, edge->columns[1]->type);
}

/* The columns that equal those of an edge. */
static List
find_class(const JoinGraph *graph, const Edge *first)
{
    List class = list_of(graph->arena, first->columns[0]);
    for (int i = 0; i < class.count; i++)
        for (int j = 0; j < graph->count; j++)
            for (int side = 0; side < 2 && relates_like_columns(&graph->edges[j]); side++)
                if (graph->edges[j].columns[side] == class.items[i])
                    list_add_once(graph->arena, &class, graph->edges[j].columns[!side]);
    return class;
}

static const Expr *
rename_column(Arena *arena, const Expr *expr, const Column *from, const Column *to)
{
    List assignments = list_of(arena, assignment_new(arena, from, expr_column(arena, to)));
    return expr_substitute(arena, expr, &assignments);
}

/* The conditions on one column alone that all rows of `rel` satisfy, as conditions on `name`. */
static List
known_conditions(Arena *arena, const Rel *rel, const Column *column, const Column *name)
{
    List known = {0};
    for (; rel; rel = walk_origin(rel, &column)) {
        List own = list_of(arena, column);
        for (int i = 0; rel->kind == REL_FILTER && i < rel->conditions.count; i++) {
            const Expr *condition = rel->conditions.items[i];
            if (condition->has_columns && !condition->may_fail && condition->kind != EXPR_NOT &&
                expr_is_over(condition, &own))
                list_add(arena, &known, rename_column(arena, condition, column, name));
        }
    }
    return known;
}

static const Rel *
input_with(const Rel *join, const Column *column)
{
    return rel_input(join, rel_input_with(join, column));
}

static void
add_once(Arena *arena, List *conditions, const Expr *condition)
{
    if (predicate_find(conditions, condition) < 0)
        list_add(arena, conditions, condition);
}

/* Equal values of char(2) and char(5) differ, though those of either type alone do not. */
static bool
holds_for_equals(Arena *arena, const Expr *condition, const Column *from, const Column *to)
{
    Type type = to->type;
    type.is_exact &= from->type.is_exact && type_of(type.data).is_exact;
    return predicate_respects_equality(
        rename_column(arena, condition, to, column_new(arena, to->name, type)));
}

static void
copy_conditions(Arena *arena, const Rel *join, const Column *from, const Column *to,
                List *conditions)
{
    List given = known_conditions(arena, input_with(join, from), from, to);
    List known = known_conditions(arena, input_with(join, to), to, to);
    for (int i = 0; i < given.count; i++)
        if (predicate_find(&known, given.items[i]) < 0 &&
            holds_for_equals(arena, given.items[i], from, to))
            add_once(arena, conditions, given.items[i]);
}

static void
derive_from_class(Arena *arena, const Rel *join, const Edge *edge, const List *class,
                  List *conditions)
{
    List pattern = list_of(arena, edge->columns[0]);
    list_add(arena, &pattern, edge->columns[1]);
    for (int i = 0; i < class->count; i++) {
        for (int j = 0; j < class->count; j++) {
            int inputs[2] = {rel_input_with(join, class->items[i]),
                             rel_input_with(join, class->items[j])};
            if (inputs[0] == inputs[1] || (join->join.kind != JOIN_INNER && !inputs[1]))
                continue;
            copy_conditions(arena, join, class->items[i], class->items[j], conditions);
            if (i > j || join->join.kind != JOIN_INNER)
                continue;
            List pair = list_of(arena, class->items[i]);
            list_add(arena, &pair, class->items[j]);
            List renaming = rel_renaming(arena, &pattern, &pair);
            add_once(arena, conditions, expr_substitute(arena, edge->condition, &renaming));
        }
    }
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (rel->kind != REL_JOIN || rel->join.kind == JOIN_FULL)
        return rel;
    JoinGraph graph = join_graph(arena, rel);
    List conditions = list_clone(arena, &rel->conditions);
    List seen = {0};
    for (int i = 0; i < graph.count; i++) {
        const Edge *edge = &graph.edges[i];
        if (!relates_like_columns(edge) || list_has(&seen, edge->columns[0]))
            continue;
        List class = find_class(&graph, edge);
        list_extend(arena, &seen, &class);
        if (class.count <= LARGEST_CLASS && edge->columns[0] != edge->columns[1])
            derive_from_class(arena, rel, edge, &class, &conditions);
    }
    return conditions.count == rel->conditions.count ? rel
                                                     : rel_with_conditions(arena, rel, conditions);
}

const Rel *
derive_equalities(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
