/* Plans WITH RECURSIVE: the step becomes stages that read the recursion's own stored rows. */
#include "base/sql.h"
#include "dvm/plan/planning.h"

static bool
reads_self(const Query *query, const Cte *cte)
{
    for (int i = 0; i < query->outer.count; i++) {
        const Hole *hole = query->outer.items[i];
        if (hole->kind == HOLE_CTE && hole->column.range->cte == cte)
            return true;
    }
    return false;
}

/* Whether each row of the recursion gives its successors regardless of the other rows. */
static bool
is_linear(const Query *query, const Cte *cte)
{
    if (query_is_grouped(query) || query_has_call(query, HOLE_WINDOW) || query->distinct ||
        query->distinct_on.count || query->limit.count || query->offset.count)
        return false;
    for (int i = 0; i < query->arms.count; i++)
        if (reads_self(query->arms.items[i], cte))
            return query->kind == QUERY_UNION && query->all && is_linear(query->arms.items[i], cte);
    for (int i = 0; i < query->ranges.count; i++) {
        const Range *range = query->ranges.items[i];
        if (range->is_self && range->cte == cte)
            return true;
        if (range->query && reads_self(range->query, cte))
            return !range->cte && is_linear(range->query, cte);
    }
    return false;
}

static Rows
own_columns(Arena *arena, Stage *stage)
{
    Rows rows = {.stage = stage};
    for (int i = 0; i < stage->columns.count; i++)
        list_add(arena, &rows.values, fragment_format(arena, "%C", stage->columns.items[i]));
    return rows;
}

Rows
recursion_feedback(Planner *planner, const Cte *cte)
{
    if (!planner->feedback || planner->feedback->cte != cte)
        planner_abandon(planner, cte->query->serial);
    Rows rows = planner_alias(planner, own_columns(planner->arena, planner->feedback));
    planner->parents = rows.values;
    return rows;
}

static Stage *
plan_feedback(Planner *planner, const Cte *cte)
{
    Arena *arena = planner->arena;
    const Query *query = cte->query;
    List arms = {0};
    for (int i = 0; i < query->arms.count - 1; i++) {
        Rows *arm = arena_make(arena, Rows);
        *arm = planner_query(planner, query->arms.items[i]);
        list_add(arena, &arms, arm);
    }
    Rows seeds = setop_union(planner, &arms, "starting rows");
    Stage *feedback =
        stage_new(arena, STAGE_FEEDBACK, "rows of the recursion", query->serial, seeds.stage);
    feedback->cte = cte;
    feedback->distinct = !query->all;
    feedback->varies = true;
    feedback->loop = feedback;
    for (int i = 0; i < seeds.values.count; i++)
        list_add(arena, &feedback->keys, stage_add_column(arena, feedback, seeds.values.items[i]));
    return feedback;
}

Rows
recursion_plan(Planner *planner, Cte *cte)
{
    Arena *arena = planner->arena;
    Query *query = cte->query;
    Query *step = query->arms.count ? query->arms.items[query->arms.count - 1] : NULL;
    if (render_is_correlated(query))
        planner_abandon(planner, planner->current);
    if (step && !query->all && !step->order.count)
        step->distinct = false;
    if (!step || cte->added.count || query->ctes.count || !query_varies(query) ||
        !is_linear(step, cte) || !select_is_regular(step) ||
        planner_caution(planner, query->serial) != CAUTION_NONE ||
        planner_caution(planner, step->serial) == CAUTION_WHOLE)
        return memo_whole(planner, render_cte(planner, cte), query, cte->names.count);

    Planner outer = *planner;
    planner->current = query->serial;
    Stage *feedback = planner->feedback = plan_feedback(planner, cte);
    feedback->lateral = render_query(planner, step);
    feedback->guarded = render_guarded(arena, cte, sql_format(arena, "%I", cte->name));
    Rows derived = planner_query(planner, step);
    Block block = block_start(planner, derived.stage);
    Stage *projection = block_push(&block, STAGE_LINEAR, "step");

    Stage *fixpoint = stage_new(arena, STAGE_FIXPOINT, "recursion", query->serial, feedback);
    stage_add_input(arena, fixpoint, projection);
    fixpoint->loop = NULL;
    fixpoint->weight = 1;
    for (int i = 0; i < derived.values.count; i++) {
        Column *value = stage_add_column(arena, projection, derived.values.items[i]);
        list_add(arena, &fixpoint->derived,
                 stage_use(arena, fixpoint, fragment_format(arena, "%C", value)));
        Fragment *own = fragment_format(arena, "%C", feedback->columns.items[i]);
        list_add(arena, &fixpoint->required, stage_add_column(arena, fixpoint, own));
    }
    /* A row that loses one derivation must not seem to keep it through another parent's. */
    for (int i = 0; feedback->distinct && i < planner->parents.count; i++) {
        if (!stage_input_with(projection, fragment_column(planner->parents.items[i])))
            planner_abandon(planner, query->serial);
        stage_use(arena, fixpoint, planner->parents.items[i]);
    }
    planner->current = outer.current;
    planner->feedback = outer.feedback;
    planner->parents = outer.parents;
    return own_columns(arena, fixpoint);
}
