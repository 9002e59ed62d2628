/*
 * What no sharper rule covers is evaluated as written, once for each distinct set of outer values,
 * and stored. It is evaluated again for the values that a changed row can reach.
 */
#include "base/sql.h"
#include "dvm/plan/planning.h"

/* The outer columns that a stage's text reads, and the columns that stand for them there. */
typedef struct Parameters {
    List outer;
    List inner; /* of Fragment */
} Parameters;

Stage *
memo_clock(Planner *planner)
{
    Stage *stage = stage_new(planner->arena, STAGE_BY_KEY, "clock", planner->current, NULL);
    stage->clock = stage->single = stage->varies = true;
    return stage;
}

static void
add_watch(Arena *arena, Stage *stage, Watch *watch)
{
    list_add(arena, &stage->watches, watch);
    list_extend(arena, &stage->uses, &watch->columns);
    stage_use(arena, stage, watch->reach);
    stage_add_input(arena, stage, watch->stage);
    for (int i = 0; i < watch->through.count; i++)
        stage_add_input(arena, stage, watch->through.items[i]);
}

static void
watch_clocks(Planner *planner, Stage *stage, const List *clocks)
{
    if (!clocks->count)
        return;
    Arena *arena = planner->arena;
    Watch *watch = arena_make(arena, Watch);
    watch->stage = memo_clock(planner);
    for (int i = 0; i < clocks->count; i++) {
        Fragment *value = render_span(planner, ((Hole *)clocks->items[i])->text);
        list_add(arena, &watch->columns,
                 fragment_format(arena, "%C", stage_add_column(arena, watch->stage, value)));
    }
    add_watch(arena, stage, watch);
}

static void
watch_query(Planner *planner, Stage *stage, const Query *query, const Parameters *parameters)
{
    Arena *arena = planner->arena;
    List watches = reach_watches(planner, query);
    for (int i = 0; i < watches.count; i++) {
        Watch *watch = watches.items[i];
        if (watch->reach)
            watch->reach =
                fragment_replace(arena, watch->reach, &parameters->outer, &parameters->inner);
        for (int j = 0; j < watch->sought.count; j++)
            watch->sought.items[j] = fragment_replace(arena, watch->sought.items[j],
                                                      &parameters->outer, &parameters->inner);
        add_watch(arena, stage, watch);
    }
    watch_clocks(planner, stage, &query->clocks);
}

static Stage *
new_memo(Planner *planner, Stage *input, Fragment *item, const List *varying, const Query *query,
         const Parameters *parameters)
{
    Arena *arena = planner->arena;
    Stage *stage =
        stage_new(arena, STAGE_BY_KEY, input ? "subquery for each outer value" : "query as written",
                  planner->current, input);
    item = fragment_replace(arena, item, &parameters->outer, &parameters->inner);
    stage->lateral =
        stage_use(arena, stage, fragment_format(arena, input ? ", LATERAL %F" : "%F", item));
    if (query)
        watch_query(planner, stage, query, parameters);
    List clocks = {0};
    for (int i = 0; i < varying->count; i++) {
        const Hole *hole = varying->items[i];
        if (hole->kind == HOLE_CLOCK)
            list_add(arena, &clocks, hole);
        else
            watch_query(planner, stage, hole->query, parameters);
    }
    watch_clocks(planner, stage, &clocks);
    return stage;
}

Fragment *
memo_item(Arena *arena, Fragment *query, int width)
{
    List names = {0};
    for (int i = 1; i <= width; i++)
        list_add(arena, &names, sql_format(arena, "c%d", i));
    return fragment_format(arena, width ? "(%F) q$ (%s)" : "(%F) q$", query,
                           list_join(arena, &names, ", "));
}

/* The columns of a stage whose FROM has a memo_item. */
List
memo_columns(Arena *arena, Stage *stage, int count)
{
    List values = {0};
    for (int i = 1; i <= count; i++) {
        Fragment *value = fragment_format(arena, "%s", sql_format(arena, "q$.c%d", i));
        list_add(arena, &values,
                 fragment_format(arena, "%C", stage_add_column(arena, stage, value)));
    }
    return values;
}

/* An uncorrelated query, given as `text`. */
Rows
memo_whole(Planner *planner, Fragment *text, const Query *query, int width)
{
    Arena *arena = planner->arena;
    Stage *stage =
        new_memo(planner, NULL, memo_item(arena, text, width), &(List){0}, query, &(Parameters){0});
    return (Rows){.stage = stage, .values = memo_columns(arena, stage, width)};
}

Stage *
memo_function(Planner *planner, Span text, const List *varying)
{
    return new_memo(planner, NULL, render_span(planner, text), varying, NULL, &(Parameters){0});
}

/* An item of FROM that reads the block's columns. `pairs` gets what joins it to the block. */
Stage *
memo_lateral(Block *block, Fragment *item, const List *varying, const Query *query, List *pairs)
{
    Arena *arena = block->arena;
    Parameters parameters = {.outer = fragment_columns(arena, item)};
    List values = {0};
    for (int i = 0; i < parameters.outer.count; i++)
        list_add(arena, &values, fragment_format(arena, "%C", parameters.outer.items[i]));
    if (!values.count)
        return new_memo(block->planner, NULL, item, varying, query, &parameters);

    Block distinct = block_start(block->planner, block->top);
    parameters.inner = aggregate_plan(&distinct, &(List){0}, &values, &(List){0}).keys;
    distinct.top->label = "distinct outer values";
    distinct.top = new_memo(block->planner, distinct.top, item, varying, query, &parameters);
    for (int i = 0; i < values.count; i++) {
        block_add_key(&distinct, parameters.inner.items[i]);
        block_add_pair(arena, pairs, values.items[i], parameters.inner.items[i]);
    }
    return distinct.top;
}

Fragment *
memo_value(Block *block, Span span)
{
    Arena *arena = block->arena;
    List varying = render_mentions(arena, span).varying;
    Fragment *query = fragment_format(arena, "SELECT %F", render_span(block->planner, span));
    List pairs = {0};
    Stage *stage = memo_lateral(block, memo_item(arena, query, 1), &varying, NULL, &pairs);
    Fragment *value = memo_columns(arena, stage, 1).items[0];
    stage->single = !pairs.count;
    if (pairs.count)
        block_join(block, stage, MATCH_INNER, &pairs, NULL);
    else
        block_cross(block, stage);
    return value;
}
