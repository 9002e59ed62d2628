/* Lowers a join. An inner one gets the steps by which each input's changes meet the others. */
#include "dvm/ir/facts.h"
#include "dvm/ir/join_graph.h"
#include "dvm/ir/predicate.h"
#include "dvm/lower/lowering.h"

enum {
    LONGEST_SHORT_SCAN = 1000,
    FEW_PARTNERS = 2
};

/* The values of `input` that these edges equate with known ones. */
static List
lookup_values(Arena *arena, const List *edges, InputSet known, int input)
{
    List values = {0};
    for (int i = 0; i < edges->count; i++) {
        const Edge *edge = edges->items[i];
        int side = edge_lookup_side(edge, known, input);
        if (side >= 0)
            list_add(arena, &values, predicate_side(edge->condition, side));
    }
    return values;
}

/* Without its indexes, a lookup for each row would be a scan for each row. */
static StepMethod
choose_method(Lowering *lowering, const Rel *rel, const List *values)
{
    StepMethod method = STEP_BY_SCAN;
    List indexes = {0};
    for (int i = 0; i < values->count; i++) {
        ColumnFacts facts = facts_of_value(lowering->arena, rel, values->items[i]);
        if (facts.access == ACCESS_INDEX && !facts.is_in_union)
            return STEP_BY_INDEX;
        if (facts.access == ACCESS_INDEX) {
            method = STEP_BY_ROW;
            list_merge(lowering->arena, &indexes, &facts.indexes);
        }
    }
    list_merge(lowering->arena, &lowering->plan->proofs, &indexes);
    return method;
}

/* Netting a row costs about one lookup. That pays before many partners, or a long scan. */
static bool
is_worth_netting(const JoinGraph *graph, InputSet known, const JoinStep *step)
{
    const Properties *input = &rel_input(graph->join, step->input)->properties;
    return (step->method != STEP_BY_INDEX && input->scanned > LONGEST_SHORT_SCAN) ||
           (input->rows > FEW_PARTNERS && !join_matched_key(graph, known, step->input));
}

static JoinTerm *
lower_term(Lowering *lowering, Stage *stage, const JoinGraph *graph, int changed)
{
    Arena *arena = lowering->arena;
    const Rel *join = graph->join;
    const int *order = storage_join_order(arena, join, changed);
    JoinTerm *term = arena_make(arena, JoinTerm);
    JoinWalk walk = {0};
    for (int i = 0; i < join->inputs.count; i++) {
        InputSet known = walk.joined;
        List edges = join_walk(graph, &walk, order[i]);
        List values = lookup_values(arena, &edges, known, order[i]);
        JoinStep *step = arena_make(arena, JoinStep);
        const Rel *input = rel_input(join, order[i]);
        *step = (JoinStep){.input = order[i], .method = choose_method(lowering, input, &values)};
        step->may_scan =
            (step->method == STEP_BY_SCAN && !rel_is_stored(input)) || input->properties.tables > 1;
        for (int j = 0; j < edges.count; j++)
            list_add(arena, &step->conditions, ((Edge *)edges.items[j])->condition);
        list_add(arena, &term->steps, step);
        if (i && is_worth_netting(graph, known, step))
            stage_input(stage, changed)->stage->consolidates = true;
        build_lookup(arena, stage, input, order[i], &values);
    }
    if (join->join.referenced.count && join->join.referenced.items[changed])
        term->referenced = *(List *)join->join.referenced.items[changed];
    stage_input(stage, changed)->stage->consolidates |=
        changed > 0 || stage->loop || rel_input(join, changed)->properties.is_one_row;
    return term;
}

static void
lower_pair(Arena *arena, Stage *stage, const JoinGraph *graph)
{
    List edges = {0};
    for (int i = 0; i < graph->count; i++)
        list_add(arena, &edges, &graph->edges[i]);
    stage->join.kind = graph->join->join.kind;
    for (int side = 0; side < 2; side++) {
        List values = lookup_values(arena, &edges, INPUT(!side), side);
        stage->join.only_equalities = values.count == edges.count;
        if (rel_input(graph->join, !side)->properties.varies)
            build_lookup(arena, stage, rel_input(graph->join, side), side, &values);
    }
}

Input *
joins_lower(Lowering *lowering, const Rel *rel, const List *inputs)
{
    static const char *const labels[] = {
        [JOIN_INNER] = "join",     [JOIN_LEFT] = "left join", [JOIN_FULL] = "full join",
        [JOIN_SEMI] = "semi join", [JOIN_ANTI] = "anti join", [JOIN_MARK] = "existence test"};
    Arena *arena = lowering->arena;
    JoinGraph graph = join_graph(arena, rel);
    bool is_inner = rel->join.kind == JOIN_INNER;
    Stage *stage = build_stage(lowering, is_inner ? STAGE_INNER_JOIN : STAGE_JOIN,
                               labels[rel->join.kind], rel, inputs);
    stage->conditions = rel->conditions;
    stage->detail = build_detail(arena, "on", &rel->conditions, " AND ");
    if (!is_inner)
        lower_pair(arena, stage, &graph);
    for (int i = 0; is_inner && i < inputs->count; i++)
        if (rel_input(rel, i)->properties.varies)
            list_add(arena, &stage->terms, lower_term(lowering, stage, &graph, i));
    return build_outputs(arena, stage, &rel->columns, &rel->assignments);
}
