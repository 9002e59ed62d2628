/* Plans one item of FROM, and binds its columns to values. */
#include "base/sql.h"
#include "dvm/plan/planning.h"

/* An expression this long is computed once, lest nested uses multiply it. */
enum {
    LONGEST_INLINE = 200
};

static Fragment *
whole_row(Arena *arena, const Range *range, const Binding *binding)
{
    Fragment **values = binding->values;
    const Relation *relation = range->relation;
    List fields = {0};
    for (int i = 0; i < range->names.count; i++)
        list_add(arena, &fields,
                 relation ? values[i]
                          : fragment_format(arena, "%F AS %s", values[i],
                                            sql_format(arena, "%I", range->names.items[i])));
    Fragment *list =
        fields.count ? fragment_join(arena, &fields, ", ") : arena_make(arena, Fragment);
    if (relation)
        return fragment_format(arena, "ROW(%F)::%s", list,
                               relation->row_type
                                   ? relation->row_type
                                   : sql_format(arena, "%I.%I", relation->schema, relation->name));
    return fragment_format(arena, "(SELECT r$.*::record FROM (SELECT %F) r$ WHERE %F)", list,
                           binding->present ? binding->present : fragment_format(arena, "true"));
}

static void
bind(Block *block, Range *range, const List *values)
{
    Binding *binding = arena_make(block->arena, Binding);
    binding->values = arena_alloc(block->arena, sizeof(Fragment *) * (size_t)values->count);
    for (int i = 0; i < values->count; i++)
        binding->values[i] = values->items[i];
    if (range->whole && range->kind != RANGE_FUNCTION)
        binding->whole = whole_row(block->arena, range, binding);
    range->annotation = binding;
    list_add(block->arena, &block->ranges, range);
}

/* A constant is pinned too: in ORDER BY it could be taken for a column's number. */
static void
pin_values(Block *block, List *values, bool all)
{
    for (int i = 0; i < values->count; i++) {
        Fragment *value = values->items[i];
        if (all || value->pieces.count > LONGEST_INLINE ||
            !fragment_columns(block->arena, value).count)
            values->items[i] = block_pinned(block, value);
    }
}

static Rows
plan_subquery(Planner *planner, const Range *range)
{
    Query *query = range->query;
    bool shared = query->references > 1 || (range->cte && range->cte->recursive);
    if (query->annotation)
        return planner_alias(planner, *(Rows *)query->annotation);

    Rows rows = range->cte && range->cte->recursive ? recursion_plan(planner, range->cte)
                                                    : planner_query(planner, query);
    Block block = block_start(planner, rows.stage);
    pin_values(&block, &rows.values, shared);
    rows.stage = block.top;
    if (!shared)
        return rows;
    query->annotation = arena_make(planner->arena, Rows);
    *(Rows *)query->annotation = rows;
    return planner_alias(planner, rows);
}

/* Binds a function's columns to a stage that has the function in its FROM. */
static void
bind_function(Block *block, Range *range, Stage *stage)
{
    Arena *arena = block->arena;
    List values = {0};
    for (int i = 0; i <= range->names.count; i++) {
        const char *text = i < range->names.count
                               ? sql_format(arena, "%I.%I", range->alias, range->names.items[i])
                               : sql_format(arena, "COALESCE(%I.*)", range->alias);
        Column *column = stage_add_column(arena, stage, fragment_format(arena, "%s", text));
        list_add(arena, &values, fragment_format(arena, "%C", column));
    }
    bind(block, range, &values);
    ((Binding *)range->annotation)->whole = list_at(&values, range->names.count);
}

Block
range_plan(Planner *planner, Range *range)
{
    if (range->kind == RANGE_FUNCTION) {
        List varying = render_mentions(planner->arena, range->text).varying;
        Block block = block_start(planner, memo_function(planner, range->text, &varying));
        bind_function(&block, range, block.top);
        return block;
    }
    Rows rows = range->kind == RANGE_TABLE ? planner_source(planner, range)
                : range->is_self           ? recursion_feedback(planner, range->cte)
                                           : plan_subquery(planner, range);
    Block block = block_start(planner, rows.stage);
    bind(&block, range, &rows.values);
    return block;
}

static List
render_on(Block *block, Span on)
{
    List conditions = {0};
    if (on.count)
        list_add(block->arena, &conditions, render_span(block->planner, on));
    return conditions;
}

static void
bind_item(Block *block, Range *range, Stage *stage)
{
    if (range->kind == RANGE_FUNCTION) {
        bind_function(block, range, stage);
        return;
    }
    List values = memo_columns(block->arena, stage, range->names.count);
    bind(block, range, &values);
}

/* An item that reads no table is evaluated for each row, like any expression. */
static void
join_expression(Block *block, Range *range, Fragment *item, Match match, Span on)
{
    Arena *arena = block->arena;
    Stage *stage = block_push(block, STAGE_LINEAR, "rows from each row");
    stage->multiplies = true;
    bind_item(block, range, stage);
    if (match == MATCH_INNER) {
        stage->lateral = stage_use(arena, stage, fragment_format(arena, ", LATERAL %F", item));
        return;
    }
    List definitions = {0};
    for (int i = 0; i < stage->columns.count; i++)
        list_add(arena, &definitions, ((Column *)stage->columns.items[i])->value);
    Fragment *condition =
        fragment_replace(arena, render_span(block->planner, on), &stage->columns, &definitions);
    stage->lateral = stage_use(
        arena, stage, fragment_format(arena, " LEFT JOIN LATERAL %F ON %F", item, condition));
}

static bool
join_decorrelated(Block *block, Range *range, Match match, Span on)
{
    Correlation correlation;
    if (range->kind != RANGE_QUERY || range->cte ||
        !correlation_read(block->planner, range->query, false, &correlation))
        return false;
    if (correlation_is_total(range->query)) {
        if (on.count && !span_is(span_bare(on), 0, "true"))
            return false;
        List values = correlation_join_total(block, range->query, &correlation);
        pin_values(block, &values, false);
        bind(block, range, &values);
        return true;
    }
    List pairs = {0};
    List others = {0};
    Rows rows = correlation_plan(block, range->query, &correlation, &pairs, &others);
    Block right = block_start(block->planner, rows.stage);
    pin_values(&right, &rows.values, false);
    bind(&right, range, &rows.values);
    if (match == MATCH_LEFT)
        range_seal(&right);
    List conditions = render_on(block, on);
    list_extend(block->arena, &others, &conditions);
    block_join(block, right.top, match, &pairs, &others);
    list_add(block->arena, &block->ranges, range);
    return true;
}

/* Joins an item that reads the block's columns. `on` is the condition of a left join. */
void
range_join_lateral(Block *block, Range *range, Match match, Span on)
{
    Planner *planner = block->planner;
    Arena *arena = block->arena;
    bool function = range->kind == RANGE_FUNCTION;
    List varying = function ? render_mentions(arena, range->text).varying : (List){0};
    bool varies = function ? varying.count > 0 : query_varies(range->query);
    if (varies && join_decorrelated(block, range, match, on))
        return;
    for (int i = 0; !function && i < range->query->outer.count; i++)
        if (((Hole *)range->query->outer.items[i])->kind == HOLE_CTE)
            planner_abandon(planner, planner->current);

    Fragment *item =
        function ? render_span(planner, range->text)
                 : memo_item(arena, render_query(planner, range->query), range->names.count);
    if (!varies) {
        join_expression(block, range, item, match, on);
        return;
    }
    List pairs = {0};
    Stage *stage = memo_lateral(block, item, &varying, range->query, &pairs);
    Block right = block_start(planner, stage);
    bind_item(&right, range, stage);
    if (match == MATCH_LEFT)
        range_seal(&right);
    Stage *join = block_join(block, right.top, match, &pairs, NULL);
    join->condition = stage_use(arena, join, on.count ? render_span(planner, on) : NULL);
    list_add(arena, &block->ranges, range);
}

void
range_bind_join(Block *block, Range *join)
{
    Arena *arena = block->arena;
    List values = {0};
    for (int i = 0; i < join->columns.count; i++) {
        const JoinColumn *column = join->columns.items[i];
        Fragment *value = join->used.items[i] ? render_column(column->first) : NULL;
        /* Either form has the type that the two columns have in common. */
        if (value && column->second.range)
            value = join->join == JOIN_FULL
                        ? fragment_format(arena, "COALESCE(%F, %F)", value,
                                          render_column(column->second))
                        : fragment_format(arena, "CASE WHEN false THEN %F ELSE %F END",
                                          render_column(column->second), value);
        list_add(arena, &values, value);
    }
    bind(block, join, &values);
}

/* An outer join pads rows with NULLs, so their values must be computed before it. */
void
range_seal(Block *block)
{
    for (int i = 0; i < block->ranges.count; i++) {
        const Range *range = block->ranges.items[i];
        Binding *binding = range->annotation;
        for (int j = 0; j < range->names.count; j++)
            if (range->used.items[j])
                binding->values[j] = block_pinned(block, binding->values[j]);
        if (range->whole && (range->relation || range->kind == RANGE_FUNCTION)) {
            binding->whole = block_pinned(block, binding->whole);
        } else if (range->whole) {
            /* No column can hold a row that has no named type. */
            if (!binding->present)
                binding->present = block_pinned(block, fragment_format(block->arena, "true"));
            binding->whole = whole_row(block->arena, range, binding);
        }
    }
}
