#include "dvm/ir/reading.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_DIGITS = 9
};

void
reading_fail(Reading *reading, const char *what, Span where)
{
    if (!reading->problem)
        reading->problem =
            arena_printf(reading->arena, "%s: %s", what, span_text(reading->arena, where));
}

/* Of the name, with any dots in it, that starts a span. */
static int
name_length(Span span)
{
    int length = span_is_name(span, 0);
    while (length && span_is(span, length, ".") && span_is_name(span, length + 1))
        length += 2;
    return length;
}

static Column *
find_column(const Reading *reading, Span name)
{
    const char *text = span_text(reading->arena, name);
    for (int i = 0; i < reading->columns.count; i++)
        if (strcmp(((Column *)reading->columns.items[i])->name, text) == 0)
            return reading->columns.items[i];
    return NULL;
}

Column *
reading_define(Reading *reading, Span name, Type type)
{
    Arena *arena = reading->arena;
    if (!name.count || name_length(name) != name.count)
        reading_fail(reading, "not a name", name);
    Column *column = find_column(reading, name);
    if (!column)
        column = column_new(arena, span_text(arena, name), type);
    list_add_once(arena, &reading->columns, column);
    return column;
}

const Column *
reading_column(Reading *reading, Span name)
{
    if (!find_column(reading, name))
        reading_fail(reading, "no such column", name);
    return reading_define(reading, name, (Type){0});
}

List
reading_columns(Reading *reading, Span list)
{
    List items = span_split(reading->arena, list, ",");
    for (int i = 0; i < items.count; i++)
        items.items[i] = (void *)reading_column(reading, span_at(&items, i));
    return items;
}

/* The parser of expressions knows a column by its hole. */
static void
mark_columns(Reading *reading, Span span, bool may_be_unknown)
{
    for (int i = 0; i < span.count; i++) {
        mark_columns(reading, span.nodes[i]->inside, may_be_unknown);
        Span name = span_slice(span, i, i + name_length(span_from(span, i)));
        bool is_value = name.count && !span_is_arguments(span, i + name.count) &&
                        !span_is(span, i - 1, "::") && !span_is(span, i - 1, ".") &&
                        !span_is(span, i - 1, "COLLATE") && !span_is(span, i - 1, "AS");
        if (is_value && find_column(reading, name)) {
            span.nodes[i]->hole = arena_make(reading->arena, Hole);
            *span.nodes[i]->hole = (Hole){.kind = HOLE_COLUMN, .text = name};
        } else if (is_value && name.count > 1 && !may_be_unknown) {
            reading_fail(reading, "no such column", name);
        }
    }
}

static const Expr *
resolve(const ExprParser *parser, Span span)
{
    const Hole *hole = span.nodes[0]->hole;
    return hole && hole->text.count == span.count
               ? expr_column(parser->arena, find_column(parser->context, span))
               : NULL;
}

const Expr *
reading_expr(Reading *reading, Span span)
{
    if (!span.count)
        reading_fail(reading, "an expression is missing", span);
    mark_columns(reading, span, false);
    return expr_parse(&(ExprParser){reading->arena, reading->glossary, resolve, reading}, span);
}

List
reading_exprs(Reading *reading, Span list)
{
    List items = span_split(reading->arena, list, ",");
    for (int i = 0; i < items.count; i++)
        items.items[i] = (void *)reading_expr(reading, span_at(&items, i));
    return items;
}

const Expr *
reading_item(Reading *reading, Span span)
{
    mark_columns(reading, span, true);
    return expr_parse_text(&(ExprParser){reading->arena, reading->glossary, resolve, reading},
                           span);
}

/* Only a built-in aggregate of one column, or of none, is more than text. */
const Expr *
reading_aggregate(Reading *reading, Span span)
{
    Arena *arena = reading->arena;
    if (span.count != 2 || !span_is_arguments(span, 1))
        return reading_expr(reading, span);
    const char *name = span_name(arena, span, 0);
    Span argument = span.nodes[1]->inside;
    const Column *column = find_column(reading, argument);
    bool counts_rows =
        strcmp(name, "count") == 0 && argument.count == 1 && span_is(argument, 0, "*");
    if ((column || counts_rows) &&
        list_find(&reading->glossary->aggregates, arena_printf(arena, "pg_catalog.%s", name)) >= 0)
        return expr_aggregate(arena, reading->glossary, name, column);
    return reading_expr(reading, span);
}

int
reading_number(Reading *reading, Span span)
{
    const char *digits = span_text(reading->arena, span);
    if (*digits && strlen(digits) <= MOST_DIGITS && !digits[strspn(digits, "0123456789")])
        return (int)strtol(digits, NULL, 10);
    reading_fail(reading, "not a number", span);
    return 0;
}
