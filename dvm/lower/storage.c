/* Decides which inputs are stored, because no index could find their rows where they lie. */
#include "dvm/ir/facts.h"
#include "dvm/ir/join_graph.h"
#include "dvm/ir/predicate.h"
#include "dvm/lower/lowering.h"

/* Past this many tables, shared rows are stored rather than joined again at every use. */
enum {
    MOST_SHARED_TABLES = 12
};

static const Rel *
store(Arena *arena, Origin origin, const char *label, const Rel *rel, List assignments)
{
    return rel_make(arena,
                    (Rel){.kind = REL_STORE,
                          .label = label,
                          .origin = origin,
                          .inputs = list_of(arena, rel_project(arena, origin, rel, assignments))});
}

const Rel *
storage_for_sharing(Arena *arena, const Rel *rel)
{
    return rel->properties.tables > MOST_SHARED_TABLES
               ? store(arena, rel->origin, "stored rows", rel, (List){0})
               : rel;
}

static const Rel *
with_input(Arena *arena, Rel draft, int index, const Rel *input)
{
    List columns = draft.columns;
    draft.inputs = list_copy(arena, &draft.inputs);
    draft.inputs.items[index] = (void *)input;
    return rel_narrow(arena, rel_make(arena, draft), &columns);
}

/* Makes a value a column of the rows that are about to be stored. */
static const Expr *
stored_value(Arena *arena, List *assignments, const Expr *value)
{
    if (expr_plain_column(value))
        return value;
    for (int i = 0; i < assignments->count; i++)
        if (expr_equal(((Assignment *)assignments->items[i])->value, value))
            return expr_column(arena, ((Assignment *)assignments->items[i])->column);
    const Assignment *assignment = assignment_named(arena, value);
    list_add(arena, assignments, assignment);
    return expr_column(arena, assignment->column);
}

/* As written, unless the optimizer has chosen. */
const int *
storage_join_order(Arena *arena, const Rel *join, int changed)
{
    if (join->join.orders.count)
        return join->join.orders.items[changed];
    int *order = arena_alloc(arena, sizeof(int) * (size_t)join->inputs.count);
    order[0] = changed;
    for (int i = 1; i < join->inputs.count; i++)
        order[i] = i - (i <= changed);
    return order;
}

/* A missing index on a source is only advised, but a union is entered only where all have one. */
static bool
can_look_up(const JoinGraph *graph, InputSet known, int input, const List *edges)
{
    const Rel *rel = rel_input(graph->join, input);
    bool has_equality = false;
    for (int i = 0; i < edges->count; i++) {
        const Edge *edge = edges->items[i];
        int side = edge_lookup_side(edge, known, input);
        if (side < 0)
            continue;
        ColumnFacts facts =
            facts_of_value(graph->arena, rel, predicate_side(edge->condition, side));
        if (facts.is_in_union ? facts.access == ACCESS_INDEX && rel_is_join(graph->join, JOIN_INNER)
                              : facts.access != ACCESS_COMPUTED)
            return true;
        has_equality = true;
    }
    return !has_equality || rel->properties.is_one_row;
}

static InputSet
find_unreachable(Arena *arena, const Rel *join)
{
    JoinGraph graph = join_graph(arena, join);
    InputSet unreachable = 0;
    for (int changed = 0; changed < join->inputs.count; changed++) {
        const int *order = storage_join_order(arena, join, changed);
        JoinWalk walk = {0};
        for (int i = 0; i < join->inputs.count && rel_input(join, changed)->properties.varies;
             i++) {
            InputSet known = walk.joined;
            List edges = join_walk(&graph, &walk, order[i]);
            unreachable |= can_look_up(&graph, known, order[i], &edges) ? 0 : INPUT(order[i]);
        }
    }
    return unreachable;
}

static const Rel *
store_join_input(Arena *arena, const Rel *join, int input)
{
    JoinGraph graph = join_graph(arena, join);
    Rel draft = *join;
    List assignments = {0};
    draft.conditions = (List){0};
    for (int i = 0; i < graph.count; i++) {
        const Expr *condition = graph.edges[i].condition;
        int side = edge_lookup_side(&graph.edges[i], ~INPUT(input), input);
        if (side >= 0)
            condition = predicate_with_side(
                arena, condition, side,
                stored_value(arena, &assignments, predicate_side(condition, side)));
        list_add(arena, &draft.conditions, condition);
    }
    return with_input(
        arena, draft, input,
        store(arena, join->origin, "rows stored for lookups", rel_input(join, input), assignments));
}

static const Rel *
prepare_join(Arena *arena, const Rel *join)
{
    InputSet unreachable = find_unreachable(arena, join);
    for (int i = 0; i < join->inputs.count; i++)
        if (unreachable & INPUT(i))
            join = store_join_input(arena, join, i);
    return join;
}

static const Rel *
prepare_keyed(Arena *arena, const Rel *rel, const List *keys)
{
    const Rel *input = rel_input(rel, 0);
    for (int i = 0; i < keys->count; i++)
        if (rel_facts(input, keys->items[i])->access != ACCESS_COMPUTED)
            return rel;
    if (!keys->count || input->properties.is_one_row)
        return rel;
    return with_input(arena, *rel, 0,
                      store(arena, rel->origin, "rows stored for lookups", input, (List){0}));
}

static const Rel *
prepare_comparison(Arena *arena, const Rel *rel)
{
    const Rel *input = rel_input(rel, 0);
    const Assignment *result = rel->assignments.items[0];
    const Expr *operand = predicate_side(result->value, 0);
    if (input->properties.is_one_row ||
        facts_of_value(arena, input, operand).access == ACCESS_INDEX)
        return rel;
    List assignments = {0};
    const Expr *test =
        predicate_with_side(arena, result->value, 0, stored_value(arena, &assignments, operand));
    Rel draft = *rel;
    draft.assignments = list_of(arena, assignment_new(arena, result->column, test));
    return with_input(arena, draft, 0,
                      store(arena, rel->origin, "rows in order", input, assignments));
}

static bool
may_keep_running_state(const Rel *aggregate)
{
    for (int i = 0; i < aggregate->assignments.count; i++)
        if (((Assignment *)aggregate->assignments.items[i])->value->kind != EXPR_AGGREGATE)
            return false;
    return true;
}

/* The same node, with a Store over each input that needs one. */
const Rel *
storage_prepare(Arena *arena, const Rel *rel)
{
    switch (rel->kind) {
    case REL_JOIN:
        return prepare_join(arena, rel);
    case REL_COMPARE:
        return prepare_comparison(arena, rel);
    case REL_AGGREGATE:
        return may_keep_running_state(rel) ? rel : prepare_keyed(arena, rel, &rel->keys);
    case REL_WINDOW:
    case REL_TOP_K:
        return prepare_keyed(arena, rel, &rel->keys);
    case REL_APPLY: {
        List parameters = expr_columns(arena, rel->apply.item);
        return rel->apply.dependencies.count ? prepare_keyed(arena, rel, &parameters) : rel;
    }
    default:
        return rel;
    }
}
