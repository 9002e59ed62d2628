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
add_watch(Arena *arena, Stage *stage, Stage *watched, Fragment *reach)
{
    Watch *watch = arena_make(arena, Watch);
    *watch = (Watch){watched, stage_use(arena, stage, reach)};
    stage_add_input(arena, stage, watched);
    list_add(arena, &stage->watches, watch);
}

static void
watch_clocks(Planner *planner, Stage *stage, const List *clocks)
{
    if (!clocks->count)
        return;
    Arena *arena = planner->arena;
    Stage *clock = memo_clock(planner);
    for (int i = 0; i < clocks->count; i++) {
        Fragment *value = render_span(planner, ((Hole *)clocks->items[i])->text);
        stage_use(arena, stage,
                  fragment_format(arena, "%C", stage_add_column(arena, clock, value)));
    }
    add_watch(arena, stage, clock, NULL);
}

/* Adds the conditions without which a row of `table` adds nothing. Says if it is inside `range`. */
static bool
find_conditions(Arena *arena, const Range *range, const Range *table, List *found, bool *optional)
{
    if (range->kind != RANGE_JOIN)
        return range == table;
    bool left = find_conditions(arena, range->left, table, found, optional);
    if (!left && !find_conditions(arena, range->right, table, found, optional))
        return false;
    bool preserved = range->join == JOIN_FULL || range->join == (left ? JOIN_LEFT : JOIN_RIGHT);
    if (!*optional && !preserved) {
        List conjuncts = from_conjuncts(arena, range->on);
        list_extend(arena, found, &conjuncts);
    }
    *optional |= range->join == JOIN_FULL || (range->join != JOIN_INNER && !preserved);
    return true;
}

static bool
names_only(Arena *arena, Span conjunct, const Range *table, const Query *root)
{
    List holes = {0};
    span_holes(arena, conjunct, &holes);
    for (int i = 0; i < holes.count; i++) {
        const Hole *hole = holes.items[i];
        if (hole->kind != HOLE_COLUMN ||
            (hole->column.range != table && list_index(&root->outer, hole) < 0))
            return false;
    }
    return true;
}

static Fragment *
reach(Planner *planner, Range *table, const Rows *rows, const Query *root, List *conjuncts)
{
    Arena *arena = planner->arena;
    List found = {0};
    bool optional = false;
    for (int i = 0; i < table->owner->from.count; i++)
        find_conditions(arena, table->owner->from.items[i], table, &found, &optional);
    List where = from_conjuncts(arena, optional ? (Span){0} : table->owner->where);
    list_extend(arena, &found, &where);

    /* The range may also be planned in its own right, if it is in a view or CTE. */
    void *planned = table->annotation;
    Binding binding = {.values = (Fragment **)rows->values.items};
    table->annotation = &binding;
    List conditions = {0};
    for (int i = 0; i < found.count; i++) {
        if (names_only(arena, span_at(&found, i), table, root)) {
            list_add(arena, conjuncts, found.items[i]);
            list_add(arena, &conditions,
                     fragment_format(arena, "(%F)", render_as_bound(planner, span_at(&found, i))));
        }
    }
    table->annotation = planned;
    return fragment_join(arena, &conditions, " AND ");
}

/* Notes which columns of a table and which parameters the text looks each other up by. */
static void
add_lookups(Planner *planner, Stage *stage, const Range *table, const Rows *rows,
            const List *conjuncts, const Parameters *parameters)
{
    Arena *arena = planner->arena;
    for (int i = 0; i < conjuncts->count * 2; i++) {
        Span sides[2];
        if (!span_binary(span_at(conjuncts, i / 2), "=", &sides[0], &sides[1]))
            continue;
        const Hole *own = span_hole(sides[i % 2], HOLE_COLUMN);
        const Hole *outer = span_hole(sides[!(i % 2)], HOLE_COLUMN);
        if (own && outer && own->column.range == table && outer->column.range != table)
            block_add_pair(arena, &stage->pairs,
                           fragment_replace(arena, render_column(outer->column), &parameters->outer,
                                            &parameters->inner),
                           rows->values.items[own->column.index]);
    }
}

static void
watch_query(Planner *planner, Stage *stage, const Query *query, const Parameters *parameters)
{
    Arena *arena = planner->arena;
    for (int i = 0; i < query->tables.count; i++) {
        Range *table = query->tables.items[i];
        Rows rows = planner_source(planner, table);
        for (int j = 0; j < table->used.count; j++)
            if (table->used.items[j])
                stage_use(arena, stage, rows.values.items[j]);
        List conjuncts = {0};
        Fragment *condition = reach(planner, table, &rows, query, &conjuncts);
        add_watch(arena, stage, rows.stage,
                  condition
                      ? fragment_replace(arena, condition, &parameters->outer, &parameters->inner)
                      : NULL);
        add_lookups(planner, stage, table, &rows, &conjuncts, parameters);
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
