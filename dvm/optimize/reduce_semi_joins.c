/*
 * L SEMI JOIN R = L JOIN R, if a row of L has at most one partner. It then takes part in ordering.
 *
 * On equalities alone, a test for a partner can also use DISTINCT(R), which changes only when a key
 * gains its first row or loses its last. That is state, so it is left out if indexes do as well.
 */
#include <math.h>

#include "dvm/ir/facts.h"
#include "dvm/ir/join_graph.h"
#include "dvm/optimize/pass.h"

/* Reading this many rows costs about as much as keeping a count. */
static const double FEW_ROWS = 20;

static bool
finds_few(const JoinGraph *graph, int input)
{
    const Rel *rel = rel_input(graph->join, input);
    /* A search for a partner ends at the first. */
    double enough = input ? rel->properties.scanned / rel->properties.rows : INFINITY;
    for (int i = 0; i < graph->count; i++) {
        const Edge *edge = &graph->edges[i];
        int side = edge_lookup_side(edge, INPUT(!input), input);
        ColumnFacts facts =
            facts_of_value(graph->arena, rel, predicate_side(edge->condition, side));
        if (facts.access == ACCESS_INDEX && !facts.is_in_union &&
            fmin(facts.fetched, enough) <= FEW_ROWS)
            return true;
    }
    return false;
}

/* Whether all conditions are equalities that no two values of one group of R could tell apart. */
static bool
can_group(const JoinGraph *graph)
{
    for (int i = 0; i < graph->count; i++) {
        const Edge *edge = &graph->edges[i];
        int side = edge_lookup_side(edge, INPUT(0), 1);
        if (side < 0)
            return false;
        Type type = predicate_side(edge->condition, side)->type;
        if (!type.is_exact && !type_is_ordered_by(type, edge->condition->routine))
            return false;
    }
    return !graph->join->origin.is_plain;
}

static const Rel *
group_partners(Optimizer *optimizer, const JoinGraph *graph)
{
    Arena *arena = optimizer->arena;
    const Rel *join = graph->join;
    List values = {0};
    List keys = {0};
    Rel draft = *join;
    draft.conditions = (List){0};
    for (int i = 0; i < graph->count; i++) {
        const Expr *condition = graph->edges[i].condition;
        int side = edge_lookup_side(&graph->edges[i], INPUT(0), 1);
        const Expr *value = predicate_side(condition, side);
        const Column *key = expr_plain_column(value);
        if (!key) {
            const Assignment *assignment = assignment_named(arena, value);
            list_add(arena, &values, assignment);
            key = assignment->column;
            condition = predicate_with_side(arena, condition, side, expr_column(arena, key));
        }
        list_add_once(arena, &keys, key);
        list_add(arena, &draft.conditions, condition);
    }
    if (!keys.count) {
        list_add(arena, &values, assignment_named(arena, expr_boolean(arena, true)));
        keys = assigned_columns(arena, &values);
    }
    const Rel *rows = rel_project(arena, join->origin, rel_input(join, 1), values);
    draft.inputs = list_of(arena, rel_input(join, 0));
    list_add(arena, &draft.inputs,
             rel_aggregate(arena, join->origin, "distinct", rows, keys, (List){0}));
    return rel_make(arena, draft);
}

static const Key *
unique_partner(Arena *arena, const Rel *join)
{
    JoinGraph graph = join_graph(arena, join);
    const Key *key = join_matched_key(&graph, INPUT(0), 1);
    return key && key->is_proven ? key : NULL;
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (rel->kind != REL_JOIN || rel_passes_columns(rel, 1))
        return rel;
    JoinGraph graph = join_graph(arena, rel);
    const Properties *right = &rel_input(rel, 1)->properties;
    if (!unique_partner(arena, rel) && can_group(&graph) &&
        !(right->tables == 1 && finds_few(&graph, 0) && finds_few(&graph, 1)))
        rel = group_partners(optimizer, &graph);
    const Key *key = unique_partner(arena, rel);
    if (!key || rel->join.kind != JOIN_SEMI)
        return rel;
    list_merge(arena, &optimizer->proofs, &key->proofs);
    return rel_join(arena, rel->origin, JOIN_INNER, rel->inputs, rel->conditions);
}

const Rel *
reduce_semi_joins(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
