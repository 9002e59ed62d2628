/* Reads the clauses of a query. */

#include "dvm/sql/reading.h"

enum {
    DEEPEST_QUERY = 200
};

static const char QUERIES_TOO_DEEP[] = "subqueries and views nested more than 200 deep";
static const char EXPRESSIONS_TOO_DEEP[] = "expressions nested more than 1000 deep";

bool
reader_is_too_deep(const char *problem)
{
    return problem == QUERIES_TOO_DEEP || problem == EXPRESSIONS_TOO_DEEP;
}

void
reader_fail(Reader *reader, const char *problem)
{
    if (!reader->problem)
        reader->problem = problem;
}

static QueryKind
set_operator(Span span, int index)
{
    if (span_is(span, index, "UNION"))
        return QUERY_UNION;
    if (span_is(span, index, "INTERSECT"))
        return QUERY_INTERSECT;
    return span_is(span, index, "EXCEPT") ? QUERY_EXCEPT : QUERY_SELECT;
}

bool
reader_is_query(Span inside)
{
    return span_is(inside, 0, "SELECT") || span_is(inside, 0, "WITH") ||
           span_is(inside, 0, "VALUES") || set_operator(inside, 1) != QUERY_SELECT;
}

List
reader_names(Reader *reader, Span list)
{
    List items = span_split(reader->arena, list, ",");
    List names = {0};
    for (int i = 0; i < items.count; i++)
        list_add(reader->arena, &names, span_name(reader->arena, span_at(&items, i), 0));
    return names;
}

List
reader_sort_items(Reader *reader, Query *query, Span list)
{
    List items = span_sort_items(reader->arena, list);
    for (int i = 0; i < items.count; i++)
        expression_read(reader, query, ((SortItem *)items.items[i])->expression);
    return items;
}

/* Takes the clause that starts with `keyword` off the end of `rest`, less `skip` nodes. */
static Span
cut_clause(Span *rest, const char *keyword, int skip)
{
    for (int i = 0; i < rest->count; i++) {
        if (span_is(*rest, i, keyword) && (skip < 2 || span_is(*rest, i + 1, "BY"))) {
            Span clause = span_from(*rest, i + skip);
            *rest = span_slice(*rest, 0, i);
            return clause;
        }
    }
    return (Span){0};
}

static bool
starts_cte(Span span, int index)
{
    int as = index + (span_is(span, index + 1, "(") ? 2 : 1);
    return span_is_name(span, index) && span_is(span, as, "AS");
}

/* Those that were listed, then the rest of the query's, then those of SEARCH and CYCLE. */
List
reader_cte_names(Reader *reader, const Cte *cte, const Query *query)
{
    List names = {0};
    list_extend(reader->arena, &names, &cte->names);
    for (int i = names.count; i < query->names.count; i++)
        list_add(reader->arena, &names, query->names.items[i]);
    list_extend(reader->arena, &names, &cte->added);
    return names;
}

/* Reads the CTE that starts `span`, and returns its length. */
static int
read_cte(Reader *reader, Query *holder, Span span, bool may_recurse)
{
    Cte *cte = arena_make(reader->arena, Cte);
    *cte = (Cte){.name = span_name(reader->arena, span, 0), .holder = holder};
    if (span_is(span, 1, "("))
        cte->names = reader_names(reader, span.nodes[1]->inside);
    int body = span_find(span, "AS");
    body += span_find(span_from(span, body), "(");
    if (body >= span.count) {
        reader_fail(reader, "a WITH clause of unknown form");
        return span.count;
    }

    int end = body + 1;
    while (end < span.count && !reader_is_query(span_from(span, end)) &&
           !(span_is(span, end, ",") && starts_cte(span, end + 1))) {
        if (span_is(span, end, "SET") || span_is(span, end, "USING")) {
            list_add(reader->arena, &cte->added, span_name(reader->arena, span, ++end));
        }
        end++;
    }
    cte->text = span_slice(span, 0, end);
    if (cte->added.count)
        expression_add_hole(reader, HOLE_SEARCH, cte->text)->cte = cte;

    if (may_recurse)
        list_add(reader->arena, &holder->ctes, cte);
    cte->query = reader_query(reader, span.nodes[body]->inside, holder);
    if (!may_recurse)
        list_add(reader->arena, &holder->ctes, cte);
    cte->names = reader_cte_names(reader, cte, cte->query);
    return end;
}

static Span
read_with(Reader *reader, Query *query, Span span)
{
    if (!span_is(span, 0, "WITH"))
        return span;
    bool may_recurse = span_is(span, 1, "RECURSIVE");
    span = span_from(span, may_recurse);
    do {
        span = span_from(span, 1);
        span = span_from(span, read_cte(reader, query, span, may_recurse));
    } while (span_is(span, 0, ","));
    return span;
}

static void
read_arms(Reader *reader, Query *query, Span span)
{
    int start = 0;
    for (int i = 0; i <= span.count; i++) {
        QueryKind kind = set_operator(span, i);
        if (i < span.count && kind == QUERY_SELECT)
            continue;
        Span arm = span_slice(span, start, i);
        if (arm.count == 1 && span_is(arm, 0, "("))
            arm = arm.nodes[0]->inside;
        list_add(reader->arena, &query->arms, reader_query(reader, arm, query));
        bool all = span_is(span, i + 1, "ALL");
        if (!start) {
            query->all = all;
            query->names = ((Query *)query->arms.items[0])->names;
        }
        if (i < span.count && (kind != query->kind || all != query->all))
            reader_fail(reader, "set operations that are mixed without parentheses");
        start = i + 1 + all;
    }
}

static void
read_values(Reader *reader, Query *query, Span rows)
{
    query->targets = span_split(reader->arena, rows, ",");
    expression_read(reader, query, rows);
    int width = rows.count ? span_split(reader->arena, rows.nodes[0]->inside, ",").count : 0;
    for (int i = 1; i <= width; i++)
        list_add(reader->arena, &query->names, arena_printf(reader->arena, "column%d", i));
}

static void
read_targets(Reader *reader, Query *query, Span list)
{
    query->targets = span_split(reader->arena, list, ",");
    for (int i = 0; i < query->targets.count; i++) {
        Span *target = query->targets.items[i];
        int last = target->count - 1;
        list_add(reader->arena, &query->names, span_name(reader->arena, *target, last));
        bool is_named = span_is(*target, last - 1, "AS");
        target->count -= is_named ? 2 : 0;
        expression_read(reader, query, *target);
        Hole *column = span_hole(*target, HOLE_COLUMN);
        if (column)
            column->names_target = !is_named;
    }
}

static void
read_windows(Reader *reader, Query *query, Span list)
{
    List definitions = span_split(reader->arena, list, ",");
    for (int i = 0; i < definitions.count; i++) {
        Span definition = span_at(&definitions, i);
        if (!span_is(definition, 2, "(")) {
            reader_fail(reader, "a WINDOW clause of unknown form");
            return;
        }
        Window *window = expression_window(reader, query, definition.nodes[2]->inside);
        window->name = span_name(reader->arena, definition, 0);
        list_add(reader->arena, &query->windows, window);
    }
}

static void
read_select(Reader *reader, Query *query, Span span)
{
    Span windows = cut_clause(&span, "WINDOW", 1);
    query->having = cut_clause(&span, "HAVING", 1);
    Span group_by = cut_clause(&span, "GROUP", 2);
    query->where = cut_clause(&span, "WHERE", 1);
    from_read(reader, query, cut_clause(&span, "FROM", 1));
    read_windows(reader, query, windows);

    span = span_from(span, 1);
    if (span_is(span, 1, "ON") && span_is(span, 2, "(")) {
        query->distinct_on = span_split(reader->arena, span.nodes[2]->inside, ",");
        expression_read(reader, query, span.nodes[2]->inside);
        span = span_from(span, 3);
    } else if (span_is(span, 0, "DISTINCT")) {
        query->distinct = true;
        span = span_from(span, 1);
    }
    read_targets(reader, query, span);
    expression_read(reader, query, query->where);
    sets_read(reader, query, group_by);
    expression_read(reader, query, query->having);
}

static void
cut_locking(Reader *reader, Span *span)
{
    for (int i = 0; i < span->count; i++) {
        if (span_is(*span, i, "FOR") && span_is_keyword(*span, i + 1)) {
            expression_add_hole(reader, HOLE_LOCKING, span_from(*span, i));
            span->count = i;
        }
    }
}

static void
cut_limits(Query *query, Span *span)
{
    Span fetch = cut_clause(span, "FETCH", 1); /* FIRST count ROWS WITH TIES */
    query->with_ties = fetch.count > 0;
    query->limit =
        fetch.count ? span_slice(fetch, 1, fetch.count - 3) : cut_clause(span, "LIMIT", 1);
    if (span_is(query->limit, 0, "ALL"))
        query->limit = (Span){0};
    query->offset = cut_clause(span, "OFFSET", 1);
    if (span_integer(query->offset) == 0)
        query->offset = (Span){0};
}

Query *
reader_query(Reader *reader, Span text, Query *parent)
{
    Query *query = arena_make(reader->arena, Query);
    *query = (Query){.serial = reader->queries++, .text = text, .parent = parent};
    if (reader->depth >= DEEPEST_QUERY)
        reader_fail(reader, QUERIES_TOO_DEEP);
    if (reader->problem)
        return query;

    reader->depth++;
    Span span = read_with(reader, query, text);
    cut_locking(reader, &span);
    cut_limits(query, &span);
    Span order = cut_clause(&span, "ORDER", 2);
    for (int i = 0; i < span.count && query->kind == QUERY_SELECT; i++)
        query->kind = set_operator(span, i);

    if (query->kind != QUERY_SELECT) {
        read_arms(reader, query, span);
    } else if (span_is(span, 0, "VALUES")) {
        query->kind = QUERY_VALUES;
        read_values(reader, query, span_from(span, 1));
    } else if (span_is(span, 0, "SELECT")) {
        read_select(reader, query, span);
    } else {
        reader_fail(reader, "a query of unknown form");
    }
    query->order = reader_sort_items(reader, query, order);
    expression_read(reader, query, query->offset);
    expression_read(reader, query, query->limit);
    reader->depth--;
    return query;
}

Query *
reader_wrapped(Reader *reader, const char *text)
{
    Span tree = {0};
    TreeResult result = tree_read(reader->arena, text, &tree);
    if (result != TREE_READ || !span_is(tree, 1, "FROM") || !span_is(tree, 2, "("))
        reader_fail(reader,
                    result == TREE_TOO_DEEP ? EXPRESSIONS_TOO_DEEP : "text of unknown form");
    return reader_query(reader, reader->problem ? (Span){0} : tree.nodes[2]->inside, NULL);
}

Query *
reader_read(Arena *arena, const Glossary *glossary, const char *text, const char **problem)
{
    Reader reader = {.arena = arena, .glossary = glossary};
    Query *query = reader_wrapped(&reader, text);
    *problem = reader.problem;
    return reader.problem ? NULL : query;
}
