/* Follows a column back through the query, looking for choices that SQL leaves to the server. */
#include "dvm/sql/nondeterminism.h"

#include "dvm/sql/ties.h"

typedef struct Search {
    Arena *arena;
    const Inventory *inventory;
    List seen;   /* the spans and queries already searched, which were deterministic */
    List untied; /* the calls met so far whose order has no ties */
} Search;

static const char *in_query(Search *search, const Query *query, int column);
static const char *in_rows(Search *search, const Query *query);
static const char *in_input(Search *search, const Query *query);
static const char *in_span(Search *search, const Span *span);

static bool
is_new(Search *search, const void *item)
{
    int count = search->seen.count;
    return list_add_once(search->arena, &search->seen, item) == count;
}

/* The OID of a column's type, or "" if it is not known. */
static const char *
type_of(ColumnRef column)
{
    return column.index < 0 ? "" : column.range->types.items[column.index];
}

static bool
may_add_floats(const Search *search, const Hole *call)
{
    const Hole *column = span_hole(call->arguments, HOLE_COLUMN);
    return search->inventory->adds_floats && !call->ordered &&
           !name_among(call->name, "count min max bool_and bool_or every rank dense_rank") &&
           !(column && name_among(type_of(column->column), "20 21 23 790 1186 1700"));
}

/* Whether rows that tie in an aggregate's ORDER BY also have the same arguments. */
static bool
sorts_by_arguments(Arena *arena, const Hole *call)
{
    int order = span_find(call->arguments, "ORDER");
    List arguments = span_split(arena, span_slice(call->arguments, 0, order), ",");
    List keys = span_split(arena, span_from(call->arguments, order + 2), ",");
    for (int i = 0; keys.count && i < arguments.count; i++) {
        Span argument = span_at(&arguments, i);
        List holes = {0};
        span_holes(arena, argument, &holes);
        bool sorted = !holes.count;
        for (int j = 0; j < keys.count; j++) {
            Span key = span_at(&keys, j);
            sorted |= span_equal(argument, span_slice(key, 0, argument.count)) &&
                      (key.count == argument.count || span_is_keyword(key, argument.count));
        }
        if (!sorted)
            return false;
    }
    return true;
}

static const char *
in_spans(Search *search, const List *spans)
{
    const char *reason = NULL;
    for (int i = 0; i < spans->count && !reason; i++)
        reason = in_span(search, spans->items[i]);
    return reason;
}

static const char *
in_order(Search *search, const List *order)
{
    const char *reason = NULL;
    for (int i = 0; i < order->count && !reason; i++)
        reason = in_span(search, &((SortItem *)order->items[i])->expression);
    return reason;
}

static const char *
in_call(Search *search, const Hole *call)
{
    Hole unordered = {.kind = HOLE_AGGREGATE, .name = call->name};
    bool may_tie = list_index(&search->untied, call) < 0;
    if (may_tie && call_depends_on_order(call))
        return "an aggregate or window takes its rows in no fixed order";
    if (may_tie && call->kind == HOLE_WINDOW &&
        (span_is(call->window->frame, 0, "ROWS") || call_depends_on_order(&unordered)))
        return "a window's order may have ties";
    if (may_tie && call->ordered && !sorts_by_arguments(search->arena, call))
        return "an aggregate's order may have ties";
    if (may_add_floats(search, call))
        return "floating-point arithmetic depends on the order of the rows";
    if (call->kind != HOLE_WINDOW)
        return NULL;
    const char *reason = in_spans(search, &call->window->partition);
    return reason ? reason : in_order(search, &call->window->order);
}

/* A recursion can carry a value from any of its columns to any other. */
static int
inner_column(ColumnRef column)
{
    return column.range->cte && column.range->cte->recursive ? -1 : column.index;
}

static const char *
in_column(Search *search, ColumnRef column)
{
    const Range *range = column.range;
    const char *reason = NULL;
    for (int i = 0; range->kind == RANGE_JOIN && i < range->columns.count && !reason; i++)
        if (column.index < 0 || i == column.index)
            reason = in_column(search, ((JoinColumn *)range->columns.items[i])->first);
    return range->query ? in_query(search, range->query, inner_column(column)) : reason;
}

static bool
is_sort_key(const Query *query, int column)
{
    Span target = span_bare(span_at(&query->targets, column));
    for (int i = 0; i < query->order.count; i++)
        if (span_equal(target, span_bare(((SortItem *)query->order.items[i])->expression)))
            return true;
    return false;
}

static const char *
in_subquery(Search *search, const Hole *hole)
{
    const Query *query = hole->query;
    if (hole->test == TEST_EXISTS)
        return in_input(search, query);
    if (span_is(hole->text, 0, "ARRAY") && !hole->left.count &&
        !(query->kind == QUERY_SELECT && is_sort_key(query, 0)))
        return "ARRAY() takes its rows in no fixed order";
    return in_query(search, query, -1);
}

static const char *
in_span(Search *search, const Span *span)
{
    List holes = {0};
    if (is_new(search, span))
        span_holes(search->arena, *span, &holes);
    const char *reason = NULL;
    for (int i = 0; i < holes.count && !reason; i++) {
        const Hole *hole = holes.items[i];
        if (hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW)
            reason = in_column(search, hole->column);
        else if (hole->kind == HOLE_SUBQUERY)
            reason = in_subquery(search, hole);
        else if (hole->kind == HOLE_AGGREGATE || hole->kind == HOLE_WINDOW)
            reason = in_call(search, hole);
        else if (hole->kind == HOLE_CLOCK && span_is(hole->text, 0, "statement_timestamp"))
            reason = "statement_timestamp() is later than the refresh";
    }
    return reason;
}

static const char *
in_range(Search *search, const Range *range)
{
    if (range->query)
        return in_rows(search, range->query);
    const char *reason = in_span(search, range->kind == RANGE_FUNCTION ? &range->text : &range->on);
    for (int i = 0; i < range->using.count && !reason; i++) {
        const JoinColumn *pair = range->using.items[i];
        reason = in_column(search, pair->first);
        reason = reason ? reason : in_column(search, pair->second);
    }
    return reason;
}

static bool
compares_arms(const Query *query)
{
    return query->arms.count && !(query->kind == QUERY_UNION && query->all);
}

/* Nondeterminism in the rows before LIMIT, OFFSET and DISTINCT ON choose among them. */
static const char *
in_input(Search *search, const Query *query)
{
    if (!is_new(search, query))
        return NULL;
    for (int i = 0; i < query->calls.count; i++)
        if (ties_absent_from_call(search->arena, query, query->calls.items[i]))
            list_add(search->arena, &search->untied, query->calls.items[i]);
    const char *reason = in_span(search, &query->where);
    for (int i = 0; i < query->ranges.count && !reason; i++)
        reason = in_range(search, query->ranges.items[i]);
    for (int i = 0; i < query->arms.count && !reason; i++)
        reason = compares_arms(query) ? in_query(search, query->arms.items[i], -1)
                                      : in_rows(search, query->arms.items[i]);
    reason = reason ? reason : in_spans(search, &query->group);
    reason = reason ? reason : in_spans(search, &query->distinct_on);
    if (!reason && ((query->distinct && !query->distinct_on.count) ||
                    query_has_call(query, HOLE_SET_FUNCTION)))
        reason = in_spans(search, &query->targets);
    if (!reason && query->with_ties)
        reason = in_order(search, &query->order);
    return reason ? reason : in_span(search, &query->having);
}

static bool
is_limited(const Query *query)
{
    return (query->limit.count && !query->with_ties) || query->offset.count;
}

/* Nondeterminism in which rows there are concerns every column. */
static const char *
in_rows(Search *search, const Query *query)
{
    bool is_cut = query->distinct_on.count || is_limited(query);
    if (is_cut && !ties_absent_from_rows(search->arena, query))
        return "the order that LIMIT, OFFSET or DISTINCT ON cuts may have ties";
    const char *reason = in_input(search, query);
    return reason || !is_cut ? reason : in_order(search, &query->order);
}

/* A column of -1 stands for all. */
static const char *
in_query(Search *search, const Query *query, int column)
{
    const char *reason = in_rows(search, query);
    for (int i = 0; i < query->arms.count && !reason; i++)
        reason = in_query(search, query->arms.items[i], column);
    for (int i = 0; i < query->targets.count && !reason; i++)
        if (column < 0 || i == column || query->kind == QUERY_VALUES)
            reason = in_span(search, query->targets.items[i]);
    return reason;
}

/* Whichever rows win a tie, they have the same sort keys. */
const char *
nondeterminism_reason(Arena *arena, const Inventory *inventory, const Query *query, int column)
{
    Search search = {arena, .inventory = inventory};
    if (query->kind == QUERY_SELECT && is_sort_key(query, column) && !in_input(&search, query) &&
        !in_order(&search, &query->order))
        return NULL;
    return in_query(&(Search){arena, .inventory = inventory}, query, column);
}

/* Whether a condition is on nothing but one row_number() of a subquery. */
static bool
tests_row_number(Arena *arena, const Inventory *inventory, Span condition, const Range *range)
{
    List holes = {0};
    span_holes(arena, condition, &holes);
    for (int i = 0; i < holes.count; i++) {
        const Hole *hole = holes.items[i];
        if (hole->kind != HOLE_COLUMN || hole->column.range != range ||
            hole->column.index != ((Hole *)holes.items[0])->column.index ||
            range->query->kind != QUERY_SELECT || range->query->with_ties ||
            range->query->distinct || range->query->distinct_on.count || is_limited(range->query))
            return false;
        const Hole *call =
            span_hole(span_at(&range->query->targets, hole->column.index), HOLE_WINDOW);
        if (!call || !name_among(call->name, "row_number") ||
            in_spans(&(Search){arena, .inventory = inventory}, &call->window->partition))
            return false;
    }
    return true;
}

bool
nondeterminism_spares_count(Arena *arena, const Inventory *inventory, const Query *query)
{
    if (!in_input(&(Search){arena, .inventory = inventory}, query))
        return true;
    const Range *range = query->ranges.count == 1 ? query->ranges.items[0] : NULL;
    return range && range->query && !query->calls.count && !query_is_grouped(query) &&
           !query->distinct && !query->distinct_on.count && !query->with_ties &&
           tests_row_number(arena, inventory, query->where, range) &&
           nondeterminism_spares_count(arena, inventory, range->query);
}

static bool
names_loose_type(Span span)
{
    for (int i = 0; i < span.count; i++)
        if (span_is(span, i, "numeric") || span_is(span, i, "real") || span_is(span, i, "double") ||
            span_is(span, i, "interval") || span_is(span, i, "jsonb") ||
            span_is(span, i, "EXTRACT") || names_loose_type(span.nodes[i]->inside))
            return true;
    return false;
}

/* The OIDs are of booleans, strings, integers, dates, times and UUIDs. */
static bool
has_loose_type(const Search *search, ColumnRef column)
{
    return search->inventory->inexact_text ||
           !name_among(type_of(column), "16 17 19 20 21 23 25 26 1043 1082 1083 1114 1184 2950");
}

/* `kept` says that something further out keeps one of several equal values. */
static bool
shows_spelling(Search search[2], const Query *query, int column, bool kept)
{
    kept |= query->sets.count || query->calls.count || query->distinct || compares_arms(query);
    List holes = {0};
    for (int i = 0; i < query->arms.count; i++)
        if (shows_spelling(search, query->arms.items[i], column, kept))
            return true;
    for (int i = 0; i < query->targets.count; i++) {
        const Span *target = query->targets.items[i];
        if ((column >= 0 && i != column && query->kind != QUERY_VALUES) ||
            !is_new(&search[kept], target))
            continue;
        if (kept && names_loose_type(*target))
            return true;
        span_holes(search->arena, *target, &holes);
    }
    for (int i = 0; i < holes.count; i++) {
        const Hole *hole = holes.items[i];
        bool is_column = hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW;
        const Query *inner = is_column ? hole->column.range->query : hole->query;
        if (inner ? shows_spelling(search, inner, is_column ? inner_column(hole->column) : -1, kept)
                  : is_column && kept && has_loose_type(search, hole->column))
            return true;
    }
    return false;
}

bool
nondeterminism_in_spelling(Arena *arena, const Inventory *inventory, const Query *query, int column)
{
    Search searches[] = {{arena, .inventory = inventory}, {arena, .inventory = inventory}};
    return shows_spelling(searches, query, column, false);
}
