/* Plans GROUP BY, and makes the clauses above it read the groups. */
#include "base/sql.h"
#include "dvm/plan/planning.h"

/* The built-in aggregates that keep running state, if their argument's type allows it. */
static const char RUNNING[] = "count sum avg min max bool_and bool_or every variance var_pop "
                              "var_samp stddev stddev_pop stddev_samp";

typedef struct Grouping {
    Block *block;
    Arena *arena;
    Query *query;
    List dependents; /* of Hole: columns that a grouped primary key determines */
    List matches;    /* of Span: places where a key's expression is repeated */
    List matched;    /* of Span: the key, for each of those */
    List holes;      /* the aggregates */
    List calls;      /* a Call for each */
} Grouping;

static const Hole *
as_reference(Span span)
{
    const Hole *hole = span_hole(span, HOLE_COLUMN);
    return hole ? hole : span_hole(span, HOLE_ROW);
}

static bool
same_reference(const Hole *a, const Hole *b)
{
    return a && b && a->column.range == b->column.range && a->column.index == b->column.index;
}

static void
note_reference(Grouping *grouping, const Hole *hole)
{
    const Query *query = grouping->query;
    if ((hole->kind != HOLE_COLUMN && hole->kind != HOLE_ROW) || hole->column.range->owner != query)
        return;
    for (int i = 0; i < query->group.count; i++)
        if (same_reference(hole, as_reference(span_at(&query->group, i))))
            return;
    for (int i = 0; i < grouping->dependents.count; i++)
        if (same_reference(hole, grouping->dependents.items[i]))
            return;
    list_add(grouping->arena, &grouping->dependents, hole);
}

/* The length of the longest key whose expression starts at a node, or 0. */
static int
match_key(Grouping *grouping, Span span, int at, bool whole)
{
    Span *best = NULL;
    for (int i = 0; i < grouping->query->group.count; i++) {
        Span *key = grouping->query->group.items[i];
        int end = at + key->count;
        List holes = {0};
        if (as_reference(*key) || !span_equal(*key, span_slice(span, at, end)))
            continue;
        span_holes(grouping->arena, *key, &holes);
        bool continues = span_is_name(span, end) || span_is(span, end, "[") ||
                         span_is(span, end, ".") || span_is_arguments(span, end) ||
                         span_is(span, at - 1, ".") || span_is(span, at - 1, "::");
        if (!continues && (holes.count || (whole && key->count == span.count)) &&
            (!best || key->count > best->count))
            best = key;
    }
    if (!best)
        return 0;
    list_add(grouping->arena, &grouping->matches,
             span_copy(grouping->arena, span_slice(span, at, at + best->count)));
    list_add(grouping->arena, &grouping->matched, best);
    return best->count;
}

static void
scan(Grouping *grouping, Span span, bool whole)
{
    for (int i = 0; i < span.count;) {
        const Hole *hole = span.nodes[i]->hole;
        bool call = hole && (hole->kind == HOLE_AGGREGATE || hole->kind == HOLE_GROUPING);
        int length = call ? hole->text.count : match_key(grouping, span, i, whole);
        if (!length && hole && hole->kind == HOLE_SUBQUERY) {
            for (int j = 0; j < hole->query->outer.count; j++)
                note_reference(grouping, hole->query->outer.items[j]);
            scan(grouping, hole->left, false);
            length = hole->text.count;
        } else if (!length) {
            if (hole)
                note_reference(grouping, hole);
            scan(grouping, span.nodes[i]->inside, false);
            length = 1;
        }
        i += length;
    }
}

static void
scan_all(Grouping *grouping, const List *spans, const List *sort_items)
{
    for (int i = 0; i < spans->count; i++)
        scan(grouping, span_bare(span_at(spans, i)), true);
    for (int i = 0; i < sort_items->count; i++)
        scan(grouping, span_bare(((SortItem *)sort_items->items[i])->expression), true);
}

static void
scan_clauses(Grouping *grouping)
{
    const Query *query = grouping->query;
    scan_all(grouping, &query->targets, &query->order);
    scan_all(grouping, &query->distinct_on, &(List){0});
    scan(grouping, query->having, false);
    for (int i = 0; i < query->windows.count; i++) {
        const Window *window = query->windows.items[i];
        scan_all(grouping, &window->partition, &window->order);
    }
}

static Call *
plan_call(Block *block, const Hole *hole, bool running)
{
    Arena *arena = block->arena;
    Call *call = arena_make(arena, Call);
    if (!running) {
        value_prepare_parts(block, hole->text);
        call->argument = order_call(block, hole);
        return call;
    }
    call->name = hole->name;
    call->distinct = hole->distinct && !name_among(hole->name, "min max bool_and bool_or every");
    if (!span_is(hole->arguments, 0, "*"))
        call->argument = value_plan(block, hole->arguments);
    if (call->argument && !call->distinct && name_among(hole->name, "count"))
        call->argument = fragment_format(arena, "NULLIF(num_nonnulls(%F), 0)", call->argument);
    if (hole->filter.count)
        call->argument =
            fragment_format(arena, "CASE WHEN %F THEN %F END", value_plan(block, hole->filter),
                            call->argument ? call->argument : fragment_format(arena, "true"));
    return call;
}

static void
plan_calls(Grouping *grouping)
{
    const Query *query = grouping->query;
    bool running = planner_caution(grouping->block->planner, query->serial) == CAUTION_NONE;
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *hole = query->calls.items[i];
        if (hole->kind != HOLE_AGGREGATE)
            continue;
        list_add(grouping->arena, &grouping->holes, hole);
        running &= name_among(hole->name, RUNNING) && !hole->ordered;
    }
    for (int i = 0; i < grouping->holes.count; i++)
        list_add(grouping->arena, &grouping->calls,
                 plan_call(grouping->block, grouping->holes.items[i], running));
}

static Fragment *
grouping_mask(const Grouping *grouping, const Hole *call, const List *set)
{
    List arguments = span_split(grouping->arena, call->arguments, ",");
    int mask = 0;
    for (int i = 0; i < arguments.count; i++) {
        bool grouped = false;
        for (int j = 0; j < set->count; j++)
            grouped |= span_equal(span_bare(span_at(&arguments, i)), span_at(set, j));
        mask = mask * 2 + !grouped;
    }
    return fragment_format(grouping->arena, "%s", sql_format(grouping->arena, "%d", mask));
}

/* Gives the query's keys, the block's keys, the dependents, then every aggregate and GROUPING(). */
static Rows *
plan_set(const Grouping *grouping, const List *set, const List *values, const List *dependents)
{
    Arena *arena = grouping->arena;
    const Query *query = grouping->query;
    Block block = *grouping->block;
    List keys = {0};
    for (int i = 0; i < set->count; i++)
        list_add(arena, &keys, values->items[list_index(&query->group, set->items[i])]);
    list_extend(arena, &keys, &block.keys);
    Rows groups = aggregate_plan(&block, &keys, dependents, &grouping->calls);

    Rows *rows = arena_make(arena, Rows);
    rows->stage = block.top;
    for (int i = 0; i < values->count; i++) {
        int index = list_index(set, query->group.items[i]);
        list_add(arena, &rows->values,
                 index >= 0 ? groups.keys.items[index]
                            : fragment_format(arena, "%N", fragment_column(values->items[i])));
    }
    for (int i = set->count; i < groups.keys.count; i++)
        list_add(arena, &rows->values, groups.keys.items[i]);
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        if (call->kind == HOLE_AGGREGATE)
            list_add(arena, &rows->values, groups.values.items[list_index(&grouping->holes, call)]);
        else if (call->kind == HOLE_GROUPING)
            list_add(arena, &rows->values, grouping_mask(grouping, call, set));
    }
    return rows;
}

static void
rebind(const Hole *reference, Fragment *value)
{
    Binding *binding = reference->column.range->annotation;
    *(reference->column.index < 0 ? &binding->whole : &binding->values[reference->column.index]) =
        value;
}

static void
read_groups(const Grouping *grouping, void **value)
{
    const Query *query = grouping->query;
    for (int i = 0; i < grouping->matches.count; i++)
        render_replace(grouping->arena, span_at(&grouping->matches, i),
                       value[list_index(&query->group, grouping->matched.items[i])]);
    for (int i = 0; i < query->group.count; i++, value++) {
        const Hole *reference = as_reference(span_at(&query->group, i));
        if (reference)
            rebind(reference, *value);
    }
    for (int i = 0; i < grouping->block->keys.count; i++)
        grouping->block->keys.items[i] = *value++;
    for (int i = 0; i < grouping->dependents.count; i++)
        rebind(grouping->dependents.items[i], *value++);
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        if (call->kind == HOLE_AGGREGATE || call->kind == HOLE_GROUPING)
            render_replace(grouping->arena, call->text, *value++);
    }
}

void
grouping_plan(Block *block, Query *query)
{
    Arena *arena = block->arena;
    Grouping grouping = {.block = block, .arena = arena, .query = query};
    scan_clauses(&grouping);

    List values = {0};
    List dependents = {0};
    for (int i = 0; i < query->group.count; i++)
        list_add(arena, &values, value_plan(block, span_at(&query->group, i)));
    for (int i = 0; i < grouping.dependents.count; i++)
        list_add(arena, &dependents, render_column(((Hole *)grouping.dependents.items[i])->column));
    select_expand_sets(block, &query->group, &values);
    plan_calls(&grouping);
    for (int i = 0; i < values.count; i++)
        values.items[i] = block_pinned(block, values.items[i]);

    List arms = {0};
    for (int i = 0; i < query->sets.count || !i; i++)
        list_add(arena, &arms,
                 plan_set(&grouping, query->sets.count ? query->sets.items[i] : &(List){0}, &values,
                          &dependents));
    Rows rows = arms.count > 1 ? setop_union(block->planner, &arms, "grouping sets")
                               : *(Rows *)arms.items[0];
    block->top = rows.stage;
    read_groups(&grouping, rows.values.items);
}
