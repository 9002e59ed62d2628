/* Reads FROM: tables, views, CTEs, subqueries, functions and joins. */
#include <string.h>

#include "dvm/sql/reading.h"

static Range *read_range(Reader *reader, Query *query, Span span);

static void
add_column(Reader *reader, Range *range, const char *name, const char *type)
{
    list_add(reader->arena, &range->names, name);
    list_add(reader->arena, &range->types, type);
    list_add(reader->arena, &range->used, NULL);
}

static const char *
column_type(ColumnRef column)
{
    return column.range->types.items[column.index];
}

/* Columns that are plain references keep their type. */
static void
add_query_columns(Reader *reader, Range *range, const List *names)
{
    const Query *query = range->query;
    for (int i = 0; i < names->count; i++) {
        bool listed = query && query->kind == QUERY_SELECT && i < query->targets.count;
        Hole *hole = listed ? span_hole(span_at(&query->targets, i), HOLE_COLUMN) : NULL;
        add_column(reader, range, names->items[i], hole ? column_type(hole->column) : "");
    }
}

/* `span` is empty, or an alias with any new names for the columns. */
static void
read_alias(Reader *reader, Range *range, Span span)
{
    if (!span.count)
        return;
    range->alias = span_name(reader->arena, span, 0);
    if (!span_is_name(span, 0) || span.count != 1 + span_is(span, 1, "(")) {
        reader_fail(reader, "an item of FROM of unknown form");
        return;
    }
    List names = span.count > 1 ? reader_names(reader, span.nodes[1]->inside) : (List){0};
    for (int i = 0; i < names.count; i++) {
        if (i < range->names.count)
            range->names.items[i] = names.items[i];
        else
            add_column(reader, range, names.items[i], "");
    }
}

static Cte *
find_cte(const Query *query, const char *name)
{
    for (; query; query = query->parent)
        for (int i = 0; i < query->ctes.count; i++)
            if (strcmp(((Cte *)query->ctes.items[i])->name, name) == 0)
                return query->ctes.items[i];
    return NULL;
}

static void
read_cte_reference(Reader *reader, Range *range, Cte *cte)
{
    Hole *hole = expression_add_hole(reader, HOLE_CTE, span_slice(range->text, 0, 1));
    hole->column.range = range;
    range->kind = RANGE_QUERY;
    range->cte = cte;
    range->query = cte->query;
    if (cte->query) {
        add_query_columns(reader, range, &cte->names);
        cte->query->references++;
        expression_inherit(reader, range->owner, cte->query, cte->holder);
        return;
    }
    range->is_self = cte->recursive = true;
    for (Query *query = range->owner; query; query = query->parent)
        query->recurses = true;
    Query *inner = range->owner;
    for (; inner->parent && inner->parent != cte->holder; inner = inner->parent)
        list_add(reader->arena, &inner->outer, hole);
    List names = reader_cte_names(reader, cte, inner);
    add_query_columns(reader, range, &names);
}

/* Each view is read once. Returns NULL for a relation that is being read. */
static Query *
read_definition(Reader *reader, Relation *relation)
{
    int index = list_add_once(reader->arena, &reader->views, relation);
    if (index == reader->view_texts.count) {
        list_add(reader->arena, &reader->view_texts, NULL);
        Query *query = reader_wrapped(reader, relation->definition);
        reader->view_texts.items[index] = query;
    }
    return reader->view_texts.items[index];
}

static void
read_relation(Reader *reader, Range *range, const char *schema, const char *name)
{
    const List *relations = &reader->glossary->relations;
    for (int i = 0; i < relations->count && !range->relation; i++) {
        Relation *relation = relations->items[i];
        if (strcmp(relation->schema, schema) == 0 && strcmp(relation->name, name) == 0)
            range->relation = relation;
    }
    Relation *relation = range->relation;
    if (!relation) {
        reader_fail(reader, "a table that is not in the catalog");
        return;
    }
    for (int i = 0; i < relation->columns.count; i++) {
        const Attribute *attribute = relation->columns.items[i];
        add_column(reader, range, attribute->name, attribute->type);
    }

    range->query = relation->definition ? read_definition(reader, relation) : NULL;
    if (range->query) {
        if (range->query->names.count != range->names.count)
            reader_fail(reader, "a view of unknown form");
        if (range->only && !relation->is_view)
            reader_fail(reader, "ONLY on a table with virtual columns");
        range->kind = RANGE_QUERY;
        range->query->references++;
        expression_inherit(reader, range->owner, range->query, NULL);
    } else if (relation->is_view) {
        reader_fail(reader, "a view that reads itself");
    } else {
        for (Query *query = range->owner; query; query = query->parent)
            list_add(reader->arena, &query->tables, range);
    }
}

static void
read_named(Reader *reader, Range *range, Span span)
{
    bool qualified = span_is(span, 1, ".");
    range->alias = span_name(reader->arena, span, qualified ? 2 : 0);
    Cte *cte = qualified ? NULL : find_cte(range->owner, range->alias);
    if (cte)
        read_cte_reference(reader, range, cte);
    else
        read_relation(reader, range, qualified ? span_name(reader->arena, span, 0) : "pg_catalog",
                      range->alias);
    if (range->relation && range->query && range->query->recurses)
        expression_add_hole(reader, HOLE_RECURSIVE_VIEW, span_slice(span, 0, qualified ? 3 : 1))
            ->column.range = range;
    read_alias(reader, range, span_from(span, qualified ? 3 : 1));
}

static void
read_function(Reader *reader, Range *range, Span span)
{
    int alias = span.count - 1 - span_is(span, span.count - 1, "(");
    if (alias < 1 || !span_is_name(span, alias) || !span.nodes[alias]->spaced)
        alias = span.count;
    range->kind = RANGE_FUNCTION;
    range->alias = span_name(reader->arena, span, 0); /* of XMLTABLE and JSON_TABLE, if unnamed */

    /* Its set functions make the range's rows, and are no calls of the select list. */
    int calls = range->owner->calls.count;
    expression_read(reader, range->owner, span_slice(span, 0, alias));
    range->owner->calls.count = calls;
    read_alias(reader, range, span_from(span, alias));
}

/* A join's column that is just one side's stands for that side's. */
static ColumnRef
column_of(Range *range, int index)
{
    const JoinColumn *column = range->kind == RANGE_JOIN && index < range->columns.count
                                   ? range->columns.items[index]
                                   : NULL;
    return column && !column->second.range ? column->first : (ColumnRef){range, index};
}

static void
add_join_column(Reader *reader, Range *join, const char *name, JoinColumn column)
{
    JoinColumn *copy = arena_make(reader->arena, JoinColumn);
    *copy = column;
    list_add(reader->arena, &join->columns, copy);
    add_column(reader, join, name, column.second.range ? "" : column_type(column.first));
}

static void
add_using_column(Reader *reader, Range *join, const char *name)
{
    int left = list_find(&join->left->names, name);
    int right = list_find(&join->right->names, name);
    if (left < 0 || right < 0) {
        reader_fail(reader, "USING on a column that a table function does not list");
        return;
    }
    JoinColumn *pair = arena_make(reader->arena, JoinColumn);
    *pair = (JoinColumn){column_of(join->left, left), column_of(join->right, right)};
    list_add(reader->arena, &join->using, pair);
    expression_use(pair->first);
    expression_use(pair->second);

    JoinColumn merged =
        join->join == WRITTEN_RIGHT ? (JoinColumn){pair->second, pair->first} : *pair;
    const char *type = column_type(merged.first);
    if (join->join != WRITTEN_FULL && *type && strcmp(type, column_type(merged.second)) == 0)
        merged.second.range = NULL;
    add_join_column(reader, join, name, merged);
}

static void
add_join_columns(Reader *reader, Range *join, const List *using)
{
    for (int i = 0; i < using->count; i++)
        add_using_column(reader, join, using->items[i]);
    Range *sides[] = {join->left, join->right};
    for (int side = 0; side < 2; side++) {
        const List *names = &sides[side]->names;
        for (int i = 0; i < names->count; i++)
            if (list_find(using, names->items[i]) < 0)
                add_join_column(reader, join, names->items[i],
                                (JoinColumn){.first = column_of(sides[side], i)});
    }
}

static void
read_join(Reader *reader, Range *join, Span span)
{
    static const char *const kinds[] = {"CROSS", "LEFT", "RIGHT", "FULL"};
    int keyword = span_find(span, "JOIN");
    int left_end = keyword;
    for (int kind = 0; kind < 4; kind++) {
        if (span_is(span, keyword - 1, kinds[kind])) {
            join->join = (WrittenJoin)kind;
            left_end--;
        }
    }
    int on = span_find(span, "ON");
    int using = span_find(span, "USING");
    join->kind = RANGE_JOIN;
    join->left = read_range(reader, join->owner, span_slice(span, 0, left_end));
    join->right =
        read_range(reader, join->owner, span_slice(span, keyword + 1, on < using ? on : using));
    join->on = span_from(span, on + 1);
    expression_read(reader, join->owner, join->on);

    List names = {0};
    if (span_is(span, using + 1, "("))
        names = reader_names(reader, span.nodes[using + 1]->inside);
    if (span_is(span, using + 2, "AS"))
        join->alias = span_name(reader->arena, span, using + 3);
    add_join_columns(reader, join, &names);
}

static Range *
read_range(Reader *reader, Query *query, Span span)
{
    Range *range = arena_make(reader->arena, Range);
    range->only = span_is(span, 0, "ONLY");
    span = span_from(span, range->only || span_is(span, 0, "LATERAL"));
    range->owner = query;
    range->text = span;
    if (!span.count)
        reader_fail(reader, "an item of FROM of unknown form");
    if (reader->problem)
        return range;

    if (span_is(span, 0, "(")) {
        Span inside = span.nodes[0]->inside;
        if (reader_is_query(inside)) {
            range->kind = RANGE_QUERY;
            range->query = reader_query(reader, inside, query);
            add_query_columns(reader, range, &range->query->names);
        } else {
            read_join(reader, range, span_bare(inside));
        }
        read_alias(reader, range, span_from(span, 1));
    } else if (span_is_name(span, 0) && !span_is_arguments(span, span_is(span, 1, ".") ? 3 : 1)) {
        read_named(reader, range, span);
    } else {
        read_function(reader, range, span);
    }
    /* The compiler's own aliases end this way. */
    if (range->alias && *range->alias && range->alias[strlen(range->alias) - 1] == '$')
        reader_fail(reader, "a table name or alias that ends in a dollar sign");
    list_add(reader->arena, &query->ranges, range);
    return range;
}

void
from_read(Reader *reader, Query *query, Span list)
{
    List items = span_split(reader->arena, list, ",");
    for (int i = 0; i < items.count; i++)
        list_add(reader->arena, &query->from, read_range(reader, query, span_at(&items, i)));
}
