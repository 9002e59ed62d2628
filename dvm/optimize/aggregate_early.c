/*
 * Aggregate(F JOIN D) = Aggregate(Aggregate(F) JOIN D), if the calls decompose and read only F, and
 * the inner aggregate groups by all that the rest reads of F.
 *
 * A changed row of D then meets a few stored groups, and not all of its rows in F. That is worth
 * another state table only where D is small beside F, and the groups are few.
 */
#include <math.h>

#include "dvm/ir/join_graph.h"
#include "dvm/ir/keys.h"
#include "dvm/optimize/decomposition.h"

static const double LEAST_FAN_IN = 100; /* rows of the facts, for each row of D */
static const double LEAST_ROWS_PER_GROUP = 50;

typedef struct Search {
    Optimizer *optimizer;
    Arena *arena;
    const Rel *aggregate;
    List assignments; /* of the projection between the aggregate and the join, if there is one */
    JoinGraph graph;
    List arguments; /* the columns that the calls read */
    double facts;   /* how many there are */
} Search;

/*
 * The join, cut in two. Each list has one for what is below the inner aggregate and one for above.
 */
typedef struct Split {
    List inputs[2];
    List conditions[2];
    List assignments[2];
    List keys; /* of the inner aggregate */
} Split;

static Split
split_at(const Search *search, InputSet above)
{
    Arena *arena = search->arena;
    const Rel *join = search->graph.join;
    Split split = {0};
    List read = list_clone(arena, &search->aggregate->keys);
    List below = {0};
    for (int i = 0; i < join->inputs.count; i++) {
        list_add(arena, &split.inputs[(above & INPUT(i)) != 0], rel_input(join, i));
        if (!(above & INPUT(i)))
            list_extend(arena, &below, &rel_input(join, i)->columns);
    }
    for (int i = 0; i < search->graph.count; i++) {
        const Edge *edge = &search->graph.edges[i];
        list_add(arena, &split.conditions[(edge->inputs & above) != 0], edge->condition);
        if (edge->inputs & above)
            expr_add_columns(arena, edge->condition, &read);
    }
    for (int i = 0; i < search->assignments.count; i++) {
        const Assignment *assignment = search->assignments.items[i];
        bool is_late = assignment->value->may_fail || !expr_is_over(assignment->value, &below);
        list_add(arena, &split.assignments[is_late], assignment);
        if (is_late)
            expr_add_columns(arena, assignment->value, &read);
    }
    List computed = assigned_columns(arena, &split.assignments[0]);
    list_extend(arena, &below, &computed);
    for (int i = 0; i < read.count; i++)
        if (list_has(&below, read.items[i]))
            list_add(arena, &split.keys, read.items[i]);
    if (!list_has_all(&below, &search->arguments))
        split.keys.count = 0;
    return split;
}

static bool
is_connected(const JoinGraph *graph, InputSet inputs)
{
    InputSet reached = inputs & -inputs;
    for (InputSet before = 0; reached != before;) {
        before = reached;
        for (int i = 0; i < graph->count; i++) {
            const Edge *edge = &graph->edges[i];
            if (edge->is_equality && !(edge->inputs & ~inputs) && (edge->inputs & reached))
                reached |= edge->inputs;
        }
    }
    return inputs && reached == inputs;
}

/* Columns of one input have no more combinations than it has rows. Equal columns count once. */
static double
count_groups(const Search *search, const Split *split)
{
    const Rel *join = search->graph.join;
    const Rel *rows = rel_input(search->aggregate, 0);
    double groups[MOST_JOIN_INPUTS + 1] = {0};
    List counted = {0};
    for (int i = 0; i < split->keys.count; i++) {
        const Column *key = split->keys.items[i];
        int input = rel_input_with(join, key);
        double distinct = rel_facts(input < 0 ? rows : rel_input(join, input), key)->distinct;
        for (int j = 0; j < search->graph.count; j++)
            for (int side = 0; side < 2; side++)
                if (search->graph.edges[j].columns[side] == key &&
                    list_has(&counted, search->graph.edges[j].columns[!side]))
                    distinct = 1;
        list_add(search->arena, &counted, key);
        groups[input + 1] = fmax(groups[input + 1], 1) * distinct;
    }
    double product = fmax(groups[0], 1);
    for (int i = 0; i < join->inputs.count; i++)
        product *= fmin(fmax(groups[i + 1], 1), rel_input(join, i)->properties.rows);
    const Rel *below =
        rel_join(search->arena, join->origin, JOIN_INNER, split->inputs[0], split->conditions[0]);
    return fmin(product, below->properties.rows);
}

/* With no keys, the inner aggregate would have a row even of no rows. */
static bool
is_worthwhile(const Search *search, InputSet above)
{
    Split split = split_at(search, above);
    for (int i = 0; i < split.keys.count; i++) {
        Type type = ((Column *)split.keys.items[i])->type;
        if (!type.data || !type.data->family)
            return false;
    }
    return split.keys.count &&
           count_groups(search, &split) * LEAST_ROWS_PER_GROUP <= search->facts &&
           is_connected(&search->graph, (INPUT(search->graph.join->inputs.count) - 1) & ~above);
}

/* The inputs to join late. The smallest is tried first, and each may make way for another. */
static InputSet
choose(const Search *search)
{
    const Rel *join = search->graph.join;
    InputSet above = 0;
    for (;;) {
        int best = -1;
        for (int i = 0; i < join->inputs.count; i++) {
            const Properties *input = &rel_input(join, i)->properties;
            if (!(above & INPUT(i)) && input->varies &&
                input->scanned * LEAST_FAN_IN <= search->facts &&
                (best < 0 || input->scanned < rel_input(join, best)->properties.scanned) &&
                is_worthwhile(search, above | INPUT(i)))
                best = i;
        }
        if (best < 0)
            return above;
        above |= INPUT(best);
    }
}

static const Rel *
rebuild(const Search *search, Split split)
{
    Optimizer *optimizer = search->optimizer;
    Arena *arena = search->arena;
    const Rel *aggregate = search->aggregate;
    Origin origin = aggregate->origin;
    const Rel *rows = rel_join(arena, origin, JOIN_INNER, split.inputs[0], split.conditions[0]);
    Rel inner = {.kind = REL_AGGREGATE,
                 .label = "partial aggregate",
                 .origin = origin,
                 .inputs = list_of(arena, rel_project(arena, origin, rows, split.assignments[0])),
                 .keys = split.keys,
                 .assignments = decomposition_partial(optimizer, aggregate)};
    for (int i = 0; i < split.keys.count; i++)
        if (!((Column *)split.keys.items[i])->type.is_exact)
            list_add(arena, &inner.aggregate.exact_keys, split.keys.items[i]);

    List inputs = list_of(arena, rel_make(arena, inner));
    list_extend(arena, &inputs, &split.inputs[1]);
    rows =
        rel_project(arena, origin, rel_join(arena, origin, JOIN_INNER, inputs, split.conditions[1]),
                    split.assignments[1]);
    List calls = inner.assignments;
    if (!aggregate->keys.count ||
        !keys_prove_distinct(arena, rows, &aggregate->keys, &optimizer->proofs)) {
        Rel outer = *aggregate;
        outer.inputs = list_of(arena, rows);
        outer.assignments = calls = decomposition_combine(optimizer, &calls);
        rows = rel_make(arena, outer);
    }
    return rel_project(arena, origin, rows, decomposition_finish(optimizer, aggregate, &calls));
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (rel->kind != REL_AGGREGATE || !decomposition_is_possible(rel))
        return rel;
    const Rel *input = rel_input(rel, 0);
    const Rel *join = input->kind == REL_PROJECT ? rel_input(input, 0) : input;
    if (!rel_is_join(join, JOIN_INNER))
        return rel;
    Search search = {optimizer, arena, rel, .graph = join_graph(arena, join)};
    if (join != input)
        search.assignments = input->assignments;
    for (int i = 0; i < rel->assignments.count; i++)
        expr_add_columns(arena, ((Assignment *)rel->assignments.items[i])->value,
                         &search.arguments);
    search.facts = rel_input(join, join_fact_input(&search.graph))->properties.scanned;
    InputSet above = choose(&search);
    return above ? rebuild(&search, split_at(&search, above)) : rel;
}

const Rel *
aggregate_early(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
