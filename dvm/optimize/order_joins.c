/*
 * An inner join gives the same rows in any order. So each input gets the order in which its own
 * changes are cheapest to follow: first the partners that drop the most rows for the least work.
 *
 * The facts also become the first input, whose term reads no other input as it was.
 */
#include <math.h>

#include "dvm/ir/estimates.h"
#include "dvm/ir/facts.h"
#include "dvm/ir/join_graph.h"
#include "dvm/optimize/pass.h"

/* Costs are in rows that an index fetches. */
static const double PROBE_COST = 3;
static const double SCAN_COST = 0.35;
static const double CHANGED_SHARE = 0.001; /* of an input's rows, in a usual change */
static const double LEAST_GAIN = 2;        /* to trust an estimate that asks for a detour */

enum {
    MOST_SEARCHED = 12 /* of more inputs, only the greedy order is tried */
};

typedef struct Path {
    JoinWalk walk;
    int order[MOST_JOIN_INPUTS];
    int length;
    double rows;
    double cost;
    bool is_connected; /* its last step had a condition */
} Path;

static double
lookup_cost(const JoinGraph *graph, InputSet known, int input, const List *edges)
{
    const Rel *rel = rel_input(graph->join, input);
    double fetched = INFINITY;
    for (int i = 0; i < edges->count; i++) {
        const Edge *edge = edges->items[i];
        int side = edge_lookup_side(edge, known, input);
        if (side < 0)
            continue;
        ColumnFacts facts =
            facts_of_value(graph->arena, rel, predicate_side(edge->condition, side));
        if (facts.access == ACCESS_INDEX)
            fetched = fmin(fetched, facts.fetched);
    }
    if (isfinite(fetched) && join_matched_key(graph, known, input))
        fetched = 1;
    return (PROBE_COST + fetched) * rel->properties.tables;
}

static Path
extend(const JoinGraph *graph, Path path, int input)
{
    const Properties *properties = &rel_input(graph->join, input)->properties;
    InputSet known = path.walk.joined;
    List edges = join_walk(graph, &path.walk, input);
    /* Estimates take each row's partner to pass its filter if there are enough that do. */
    double partners = estimate_partners(graph, known, input, &edges) *
                      fmin(pow(properties->rows / fmax(properties->scanned, 1), 0.25), 1);
    double pairs = properties->rows;
    for (int i = 0; i < edges.count; i++)
        pairs = edge_lookup_side(edges.items[i], known, input) < 0 ? pairs : 1;
    double scan = (properties->scanned + path.rows * pairs) * SCAN_COST;
    path.cost += fmin(scan, path.rows * lookup_cost(graph, known, input, &edges));
    path.rows = fmax(path.rows * partners, 1e-9);
    path.cost += path.rows * SCAN_COST;
    path.order[path.length++] = input;
    path.is_connected = edges.count > 0 || properties->rows <= 1;
    return path;
}

/* The lower, the earlier: the share of rows that a step adds or drops, for its cost. */
static double
rank_of(const Path *before, const Path *after)
{
    double growth = after->rows / before->rows - 1;
    double cost = fmax(after->cost - before->cost, 1e-9);
    return growth < 0 ? growth / cost : (growth + 1e-3) * cost;
}

static Path
complete(const JoinGraph *graph, Path path)
{
    int count = graph->join->inputs.count;
    while (path.length < count) {
        Path best = path;
        for (int i = 0; i < count; i++) {
            if (path.walk.joined & INPUT(i))
                continue;
            Path next = extend(graph, path, i);
            if (best.length == path.length || next.is_connected > best.is_connected ||
                (next.is_connected == best.is_connected &&
                 rank_of(&path, &next) < rank_of(&path, &best)))
                best = next;
        }
        path = best;
    }
    return path;
}

static const int *
order_from(const JoinGraph *graph, int changed)
{
    const Rel *join = graph->join;
    Path start = extend(graph, (Path){.rows = 1}, changed);
    start.rows = fmax(rel_input(join, changed)->properties.rows * CHANGED_SHARE, 2);
    start.cost = 0;
    Path *best = arena_make(graph->arena, Path);
    *best = complete(graph, start);
    double limit = best->cost / LEAST_GAIN;
    for (int i = 0; i < join->inputs.count && join->inputs.count <= MOST_SEARCHED; i++) {
        if (i == changed)
            continue;
        Path other = complete(graph, extend(graph, start, i));
        if (other.cost < limit) {
            *best = other;
            limit = other.cost;
        }
    }
    return best->order;
}

static List
facts_first(Arena *arena, const Rel *join)
{
    JoinGraph graph = join_graph(arena, join);
    int facts = join_fact_input(&graph);
    List inputs = list_of(arena, rel_input(join, facts));
    for (int i = 0; i < join->inputs.count; i++) {
        const Rel *input = rel_input(join, i);
        if (i == facts)
            continue;
        int at = list_add(arena, &inputs, input);
        for (; at > 1 &&
               ((Rel *)inputs.items[at - 1])->properties.scanned < input->properties.scanned;
             at--)
            inputs.items[at] = inputs.items[at - 1];
        inputs.items[at] = (void *)input;
    }
    return inputs;
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (!rel_is_join(rel, JOIN_INNER) || !rel->inputs.count)
        return rel;
    Rel draft = *rel_with_inputs(arena, rel, facts_first(arena, rel));
    JoinGraph graph = join_graph(arena, &draft);
    List orders = {0};
    for (int i = 0; i < draft.inputs.count; i++)
        list_add(arena, &orders, order_from(&graph, i));
    draft.join.orders = orders;
    return rel_narrow(arena, rel_make(arena, draft), &rel->columns);
}

const Rel *
order_joins(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
