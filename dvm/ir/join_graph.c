#include "dvm/ir/join_graph.h"

#include "dvm/ir/predicate.h"

InputSet
join_inputs_named(Arena *arena, const Rel *join, const Expr *expr)
{
    List columns = expr_columns(arena, expr);
    InputSet inputs = 0;
    for (int i = 0; i < columns.count; i++) {
        int input = rel_input_with(join, columns.items[i]);
        inputs |= input < 0 ? 0 : INPUT(input);
    }
    return inputs;
}

JoinGraph
join_graph(Arena *arena, const Rel *join)
{
    JoinGraph graph = {arena, join, join->conditions.count,
                       arena_alloc(arena, sizeof(Edge) * (size_t)join->conditions.count)};
    for (int i = 0; i < graph.count; i++) {
        Edge *edge = &graph.edges[i];
        edge->condition = join->conditions.items[i];
        edge->inputs = join_inputs_named(arena, join, edge->condition);
        edge->is_equality = predicate_comparison(edge->condition) == COMPARE_EQUAL;
        for (int side = 0; edge->is_equality && side < 2; side++) {
            edge->sides[side] =
                join_inputs_named(arena, join, predicate_side(edge->condition, side));
            edge->columns[side] = predicate_key_column(edge->condition, side);
        }
    }
    return graph;
}

int
edge_lookup_side(const Edge *edge, InputSet known, int input)
{
    for (int side = 0; edge->is_equality && side < 2; side++)
        if (edge->sides[side] == INPUT(input) && edge->sides[!side] &&
            !(edge->sides[!side] & ~known))
            return side;
    return -1;
}

static bool
is_matched(const JoinGraph *graph, InputSet known, int input, const Column *column)
{
    for (int i = 0; i < graph->count; i++) {
        int side = edge_lookup_side(&graph->edges[i], known, input);
        if (side >= 0 && graph->edges[i].columns[side] == column)
            return true;
    }
    return false;
}

const Key *
join_matched_key(const JoinGraph *graph, InputSet known, int input)
{
    const List *keys = &rel_input(graph->join, input)->properties.keys;
    const Key *found = NULL;
    for (int i = 0; i < keys->count && !(found && found->is_proven); i++) {
        const Key *key = keys->items[i];
        int matched = 0;
        while (matched < key->columns.count &&
               is_matched(graph, known, input, key->columns.items[matched]))
            matched++;
        if (matched == key->columns.count)
            found = key;
    }
    return found;
}

int
join_fact_input(const JoinGraph *graph)
{
    int best = 0;
    bool best_is_keyed = true;
    for (int i = 0; i < graph->join->inputs.count; i++) {
        bool is_keyed = join_matched_key(graph, ~INPUT(i), i) != NULL;
        bool is_larger = rel_input(graph->join, i)->properties.scanned >
                         rel_input(graph->join, best)->properties.scanned;
        if (!i || is_keyed < best_is_keyed || (is_keyed == best_is_keyed && is_larger)) {
            best = i;
            best_is_keyed = is_keyed;
        }
    }
    return best;
}

static bool
are_equal(Arena *arena, const JoinWalk *walk, const Column *a, const Column *b)
{
    List reached = list_of(arena, a);
    for (int i = 0; i < reached.count; i++) {
        for (int j = 0; j < walk->equal.count; j++) {
            const Edge *edge = walk->equal.items[j];
            for (int side = 0; side < 2; side++)
                if (edge->columns[side] == reached.items[i])
                    list_add_once(arena, &reached, edge->columns[!side]);
        }
    }
    return a != b && list_has(&reached, b);
}

List
join_walk(const JoinGraph *graph, JoinWalk *walk, int input)
{
    Arena *arena = graph->arena;
    List edges = {0};
    InputSet before = walk->joined;
    walk->joined |= INPUT(input);
    walk->equal = list_clone(arena, &walk->equal);
    for (int i = 0; i < graph->count; i++) {
        const Edge *edge = &graph->edges[i];
        bool relates_columns = edge->columns[0] && edge->columns[1];
        if ((edge->inputs & ~walk->joined) || (before && !(edge->inputs & ~before)) ||
            (relates_columns && are_equal(arena, walk, edge->columns[0], edge->columns[1])))
            continue;
        list_add(arena, &edges, edge);
        if (relates_columns)
            list_add(arena, &walk->equal, edge);
    }
    return edges;
}
