/* Finds the holes in an expression, and resolves its names. */
#include <string.h>

#include "dvm/sql/reading.h"

Hole *
expression_add_hole(Reader *reader, HoleKind kind, Span text)
{
    Hole *hole = arena_make(reader->arena, Hole);
    *hole = (Hole){.kind = kind, .text = text, .name = ""};
    if (text.count)
        text.nodes[0]->hole = hole;
    return hole;
}

void
expression_inherit(Reader *reader, Query *query, const Query *on, const Query *limit)
{
    for (bool inside = true; query; query = query->parent) {
        inside = inside && query != limit;
        query->recurses |= on->recurses;
        for (int i = 0; inside && i < on->outer.count; i++)
            list_add_once(reader->arena, &query->outer, on->outer.items[i]);
        for (int i = 0; i < on->tables.count; i++)
            list_add_once(reader->arena, &query->tables, on->tables.items[i]);
        for (int i = 0; i < on->clocks.count; i++)
            list_add_once(reader->arena, &query->clocks, on->clocks.items[i]);
    }
}

void
expression_use(ColumnRef column)
{
    Range *range = column.range;
    if (range->used.items[column.index])
        return;
    range->used.items[column.index] = range;
    if (range->kind == RANGE_JOIN && column.index < range->columns.count) {
        const JoinColumn *parts = range->columns.items[column.index];
        expression_use(parts->first);
        if (parts->second.range)
            expression_use(parts->second);
    }
}

static int
add_reference(Reader *reader, Query *query, Span text, ColumnRef column)
{
    Range *range = column.range;
    if (column.index < 0) {
        range->whole = true;
        for (int i = 0; i < range->names.count; i++)
            expression_use((ColumnRef){range, i});
    } else {
        if (range->kind == RANGE_JOIN && column.index < range->columns.count) {
            const JoinColumn *parts = range->columns.items[column.index];
            column = parts->second.range ? column : parts->first;
        }
        expression_use(column);
    }
    Hole *hole = expression_add_hole(reader, column.index < 0 ? HOLE_ROW : HOLE_COLUMN, text);
    hole->column = column;
    for (; query != range->owner; query = query->parent)
        list_add(reader->arena, &query->outer, hole);
    return text.count;
}

static Range *
find_range(const Query *query, const char *alias)
{
    for (; query; query = query->parent) {
        for (int i = query->ranges.count - 1; i >= 0; i--) {
            Range *range = query->ranges.items[i];
            if (range->alias && strcmp(range->alias, alias) == 0)
                return range;
        }
    }
    return NULL;
}

/* Reads "alias.column" or "alias.*" at the start of `span`, and returns its length or 0. */
static int
read_qualified(Reader *reader, Query *query, Span span)
{
    Range *range = find_range(query, span_name(reader->arena, span, 0));
    Span text = span_slice(span, 0, 3);
    if (range && span_is(span, 2, "*"))
        return add_reference(reader, query, text, (ColumnRef){range, -1});
    if (!range || !span_is_name(span, 2))
        return 0;

    const char *name = span_name(reader->arena, span, 2);
    int index = list_find(&range->names, name);
    if (index < 0 && range->kind == RANGE_FUNCTION) {
        index = list_add(reader->arena, &range->names, name);
        list_add(reader->arena, &range->types, "");
        list_add(reader->arena, &range->used, NULL);
    }
    if (index >= 0)
        return add_reference(reader, query, text, (ColumnRef){range, index});
    reader_fail(reader, arena_printf(reader->arena, "system column \"%s\"", name));
    return 0;
}

/* Only a column that USING merges is ever printed with no table. */
static int
read_bare(Reader *reader, Query *query, Span span)
{
    const char *name = span_name(reader->arena, span, 0);
    for (const Query *scope = query; scope; scope = scope->parent) {
        for (int i = scope->ranges.count - 1; i >= 0; i--) {
            Range *range = scope->ranges.items[i];
            int index = range->using.count ? list_find(&range->names, name) : -1;
            if (index >= 0 && index < range->using.count)
                return add_reference(reader, query, span_slice(span, 0, 1),
                                     (ColumnRef){range, index});
        }
    }
    return 0;
}

/* Whether a name here is that of a type, collation, field or label. */
static bool
follows_introducer(Span span, int index)
{
    static const char *const introducers[] = {"::", ".", "AS", "COLLATE", "NAME", "RETURNING"};
    for (size_t i = 0; i < sizeof introducers / sizeof *introducers; i++)
        if (span_is(span, index - 1, introducers[i]))
            return true;
    return span_is_name(span, index - 1);
}

Window *
expression_window(Reader *reader, Query *query, Span specification)
{
    Window *window = arena_make(reader->arena, Window);
    Span span = specification;
    if (span_is_name(span, 0)) {
        const char *name = span_name(reader->arena, span, 0);
        for (int i = 0; i < query->windows.count; i++)
            if (strcmp(((Window *)query->windows.items[i])->name, name) == 0)
                *window = *(Window *)query->windows.items[i];
    }
    int frame = 0;
    while (frame < span.count && !span_is(span, frame, "ROWS") && !span_is(span, frame, "RANGE") &&
           !span_is(span, frame, "GROUPS"))
        frame++;
    int order = span_find(span, "ORDER");
    if (span_is(span, 0, "PARTITION")) {
        Span partition = span_slice(span, 2, order < frame ? order : frame);
        window->partition = span_split(reader->arena, partition, ",");
        expression_read(reader, query, partition);
    }
    if (order < frame)
        window->order = reader_sort_items(reader, query, span_slice(span, order + 2, frame));
    if (frame < span.count)
        window->frame = span_from(span, frame);

    List holes = {0};
    expression_read(reader, query, span_from(span, frame));
    span_holes(reader->arena, window->frame, &holes);
    if (holes.count)
        query->irregular = "a window frame that is not constant";
    return window;
}

/* An aggregate of nothing but an enclosing query's columns belongs to that query. */
static void
check_aggregate_level(Reader *reader, Query *query, const Hole *call)
{
    List holes = {0};
    span_holes(reader->arena, span_from(call->text, 1), &holes);
    List owners = {0};
    for (int i = 0; i < holes.count; i++) {
        const Hole *hole = holes.items[i];
        if (hole->kind == HOLE_SUBQUERY)
            list_extend(reader->arena, &holes, &hole->query->outer);
        else if (hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW)
            list_add_once(reader->arena, &owners, hole->column.range->owner);
    }
    if (!owners.count || list_index(&owners, query) >= 0)
        return;
    for (; query; query = query->parent) {
        query->irregular = "an aggregate of an outer query's columns";
        if (list_index(&owners, query) >= 0)
            return;
    }
}

/* Reads what may follow a call's arguments, and returns where the call ends. */
static int
read_call_clauses(Reader *reader, Query *query, Span span, int end, Hole *call)
{
    if (span_is(span, end, "WITHIN") && span_is(span, end + 2, "(")) {
        expression_read(reader, query, span.nodes[end + 2]->inside);
        call->within = span_from(span.nodes[end + 2]->inside, 2);
        call->ordered = true;
        end += 3;
    }
    if (span_is(span, end, "FILTER") && span_is(span, end + 1, "(")) {
        call->filter = span_from(span.nodes[end + 1]->inside, 1);
        expression_read(reader, query, call->filter);
        end += 2;
    }
    call->head = span_slice(span, 0, end);
    if (span_is(span, end, "OVER") && end + 1 < span.count) {
        Span over = span_slice(span, end + 1, end + 2);
        call->window =
            expression_window(reader, query, span_is(over, 0, "(") ? over.nodes[0]->inside : over);
        end += 2;
    }
    return end;
}

static int
add_clock(Reader *reader, Query *query, Span text)
{
    Hole *hole = expression_add_hole(reader, HOLE_CLOCK, text);
    for (; query; query = query->parent)
        list_add(reader->arena, &query->clocks, hole);
    return text.count;
}

/* With one argument, age() counts from today's midnight. */
static void
spell_out_age(Reader *reader, Node *arguments)
{
    Span today = {0};
    if (span_find(arguments->inside, ",") < arguments->inside.count ||
        tree_read(reader->arena, "CURRENT_DATE,", &today) != TREE_READ)
        return;
    List nodes = {0};
    list_extend(reader->arena, &nodes,
                &(List){.items = (void **)today.nodes, .count = today.count});
    list_extend(
        reader->arena, &nodes,
        &(List){.items = (void **)arguments->inside.nodes, .count = arguments->inside.count});
    arguments->inside = (Span){(Node **)nodes.items, nodes.count};
}

/* Reads the call that starts `span`, whose arguments are node `at`, and returns its length. */
static int
read_call(Reader *reader, Query *query, Span span, int at)
{
    const char *name = span_name(reader->arena, span, at - 1);
    const char *full = arena_printf(
        reader->arena, "%s.%s", at == 1 ? "pg_catalog" : span_name(reader->arena, span, 0), name);
    if (at == 1 && name_among(name, "age"))
        spell_out_age(reader, span.nodes[at]);
    Span inside = span.nodes[at]->inside;
    Hole call = {.name = at == 1 ? name : "", .distinct = span_is(inside, 0, "DISTINCT")};
    call.arguments = span_from(inside, call.distinct);
    call.ordered = span_find(inside, "ORDER") < inside.count;
    expression_read(reader, query, span_is(span, 0, "EXTRACT") ? span_from(inside, 1) : inside);
    call.text = span_slice(span, 0, read_call_clauses(reader, query, span, at + 1, &call));

    if (call.window)
        call.kind = HOLE_WINDOW;
    else if (list_find(&reader->glossary->aggregates, full) >= 0 ||
             span_is(span, 0, "JSON_ARRAYAGG") || span_is(span, 0, "JSON_OBJECTAGG"))
        call.kind = HOLE_AGGREGATE;
    else if (span_is(span, 0, "GROUPING"))
        call.kind = HOLE_GROUPING;
    else if (list_find(&reader->glossary->set_functions, full) >= 0)
        call.kind = HOLE_SET_FUNCTION;
    else if (name_among(call.name, "now transaction_timestamp statement_timestamp"))
        return add_clock(reader, query, call.text);
    else
        return call.text.count;

    Hole *hole = expression_add_hole(reader, call.kind, call.text);
    *hole = call;
    list_add(reader->arena, &query->calls, hole);
    if (hole->kind == HOLE_AGGREGATE || hole->kind == HOLE_GROUPING)
        check_aggregate_level(reader, query, hole);
    return call.text.count;
}

static Hole *
add_subquery(Reader *reader, Query *query, Span text, Node *bracket, SubqueryTest test)
{
    Hole *hole = expression_add_hole(reader, HOLE_SUBQUERY, text);
    hole->query = reader_query(reader, bracket->inside, query);
    hole->test = test;
    return hole;
}

/* A parenthesis is a scalar subquery, a test of a subquery, or just a parenthesis. */
static void
read_bracket(Reader *reader, Query *query, Span self)
{
    Span inside = self.nodes[0]->inside;
    int last = inside.count - 1;
    if (reader_is_query(inside)) {
        add_subquery(reader, query, self, self.nodes[0], TEST_SCALAR);
        return;
    }
    if (last < 1 || !span_is(inside, last, "(") || !reader_is_query(inside.nodes[last]->inside) ||
        !name_among(span_name(reader->arena, inside, last - 1), "exists in any all") ||
        !span_is_keyword(inside, last - 1)) {
        expression_read(reader, query, inside);
        /* A subquery of several columns is no value: it is compared with a row. */
        Hole *row = last >= 0 ? inside.nodes[last]->hole : NULL;
        if (row && row->kind == HOLE_SUBQUERY && row->test == TEST_SCALAR &&
            row->query->names.count > 1) {
            *row = (Hole){.kind = HOLE_SUBQUERY,
                          .text = self,
                          .name = "",
                          .query = row->query,
                          .test = TEST_OTHER,
                          .left = span_slice(inside, 0, last)};
            inside.nodes[last]->hole = NULL;
            self.nodes[0]->hole = row;
        }
        return;
    }
    SubqueryTest test = span_is(inside, last - 1, "EXISTS") ? TEST_EXISTS
                        : span_is(inside, last - 1, "IN")   ? TEST_IN
                                                            : TEST_OTHER;
    Span left = span_slice(inside, 0, last - 1);
    expression_read(reader, query, left);
    add_subquery(reader, query, self, inside.nodes[last], test)->left = left;
}

/* Reads whatever starts at a node, and returns how many nodes that was, or 0. */
static int
read_at(Reader *reader, Query *query, Span whole, int index)
{
    Span span = span_from(whole, index);
    if (span_is(span, 0, "(") || span_is(span, 0, "[")) {
        read_bracket(reader, query, span_slice(span, 0, 1));
        return 1;
    }
    if (span_is(span, 0, "ARRAY") && span_is(span, 1, "("))
        return add_subquery(reader, query, span_slice(span, 0, 2), span.nodes[1], TEST_OTHER)
            ->text.count;
    if (span_is_keyword(span, 0)) {
        if (name_among(span_name(reader->arena, span, 0),
                       "current_date current_time current_timestamp localtime localtimestamp"))
            return add_clock(reader, query, span_slice(span, 0, 1 + span_is_arguments(span, 1)));
        return span_is_arguments(span, 1) && !span_is(span, 0, "OPERATOR")
                   ? read_call(reader, query, span, 1)
                   : span_is(span, 0, "OPERATOR") * 2;
    }
    if (!span_is_name(span, 0) || follows_introducer(whole, index) || span_is(span, 1, "=>"))
        return 0;
    int length = span_is(span, 1, ".") ? 3 : 1;
    if (span_is_arguments(span, length))
        return read_call(reader, query, span, length);
    return length == 3 ? read_qualified(reader, query, span) : read_bare(reader, query, span);
}

void
expression_read(Reader *reader, Query *query, Span span)
{
    for (int i = 0; i < span.count && !reader->problem;) {
        int length = read_at(reader, query, span, i);
        i += length ? length : 1;
    }
}
