/*
 * An input none of whose columns is read can be left out, if it neither repeats nor drops rows:
 *
 *   L LEFT JOIN R = L, if a row of L has at most one partner.
 *   L JOIN R = L, if R is exactly one row.
 *   L JOIN R = the rows of L whose foreign key has no NULL, if R is the table that it references.
 */
#include "dvm/optimize/references.h"

/* What takes the place of the conditions on an input. Returns false if it has to stay. */
static bool
replace_conditions(Optimizer *optimizer, const JoinGraph *graph, int input, List *conditions)
{
    Arena *arena = optimizer->arena;
    const Rel *join = graph->join;
    JoinWalk walk = {0};
    for (int i = 0; i < join->inputs.count; i++)
        if (i != input)
            join_walk(graph, &walk, i);
    int count = join_walk(graph, &walk, input).count;
    Reference reference;
    for (int from = 0; count && from < join->inputs.count; from++) {
        if (from == input || !references_find(graph, from, input, &reference) ||
            reference.columns.count != count)
            continue;
        for (int i = 0; i < count; i++)
            list_add(arena, conditions,
                     expr_not(arena,
                              expr_is_null(arena, expr_column(arena, reference.columns.items[i]))));
        list_add_once(arena, &optimizer->proofs, reference.constraint);
        return true;
    }
    return !count && rel_input(join, input)->properties.is_one_row;
}

static const Rel *
remove_inner(Optimizer *optimizer, const Rel *join)
{
    Arena *arena = optimizer->arena;
    JoinGraph graph = join_graph(arena, join);
    for (int input = 0; input < join->inputs.count; input++) {
        List tests = {0};
        if (list_has_any(&join->columns, &rel_input(join, input)->columns) ||
            !replace_conditions(optimizer, &graph, input, &tests))
            continue;
        List inputs = {0};
        List conditions = {0};
        for (int i = 0; i < join->inputs.count; i++)
            if (i != input)
                list_add(arena, &inputs, rel_input(join, i));
        for (int i = 0; i < graph.count; i++)
            if (!(graph.edges[i].inputs & INPUT(input)))
                list_add(arena, &conditions, graph.edges[i].condition);
        list_extend(arena, &conditions, &tests);
        const Rel *rest = rel_narrow(
            arena, rel_join(arena, join->origin, JOIN_INNER, inputs, conditions), &join->columns);
        return inputs.count > 1 ? remove_inner(optimizer, rest) : rest;
    }
    return join;
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    if (rel_is_join(rel, JOIN_INNER))
        return remove_inner(optimizer, rel);
    if (!rel_is_join(rel, JOIN_LEFT) || list_has_any(&rel->columns, &rel_input(rel, 1)->columns))
        return rel;
    JoinGraph graph = join_graph(optimizer->arena, rel);
    const Key *key = join_matched_key(&graph, INPUT(0), 1);
    if (!key || !key->is_proven)
        return rel;
    list_merge(optimizer->arena, &optimizer->proofs, &key->proofs);
    return rel_input(rel, 0);
}

const Rel *
remove_joins(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
