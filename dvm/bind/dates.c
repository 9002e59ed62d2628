/* Finds where the server may read a date from text: see schema_clock_text.sql. */
#include "dvm/bind/binder.h"

/* Whether a parenthesis is cast to a type that could be read from text such as 'now'. */
bool
dates_are_cast(const Binder *binder, Span span, int at)
{
    Arena *arena = binder->arena;
    const List *user_types = binder->options->date_types;
    if (!user_types || !span_is(span, at, "(") || !span_is(span, at + 1, "::") ||
        (span_is_keyword(span, at - 1) && span_is_arguments(span, at)))
        return false;
    const char *name = span_name(arena, span, at + 2);
    return span_is(span, at + 3, ".")
               ? list_find(user_types,
                           arena_printf(arena, "%s.%s", name, span_name(arena, span, at + 4))) >= 0
               : name_among(name, "date time timestamp daterange tsrange tstzrange datemultirange "
                                  "tsmultirange tstzmultirange");
}

/* Which of these arguments is a document from which the server may read dates; or -1. */
int
dates_find_document(const Binder *binder, Span span, int at)
{
    if (!binder->options->date_types || !at || !span_is_arguments(span, at) ||
        span_is(span, at - 2, ".") ||
        span_find(span.nodes[at]->inside, "FORMAT") < span.nodes[at]->inside.count)
        return -1;
    const char *name = span_name(binder->arena, span, at - 1);
    if (name_among(name, "json_populate_record json_populate_recordset jsonb_populate_record "
                         "jsonb_populate_recordset"))
        return 1;
    return name_among(name, "json_to_record json_to_recordset jsonb_to_record jsonb_to_recordset "
                            "json_value json_query json_table")
               ? 0
               : -1;
}

/* An expression that reads a date from text, made to refuse 'now'. NULL for any other. */
const Expr *
dates_guard(const Binder *binder, const ExprParser *parser, Span expression)
{
    Arena *arena = binder->arena;
    bool is_cast = dates_are_cast(binder, expression, 0) && span_is_one_expression(expression);
    int document = expression.count == 2 ? dates_find_document(binder, expression, 1) : -1;
    if (!is_cast && document < 0)
        return NULL;
    const Expr *expr = expr_parse_parts(parser, expression);
    List arguments = list_clone(arena, &expr->arguments);
    int index = is_cast ? 0 : document;
    if (index >= arguments.count)
        return expr;
    const Expr *text = arguments.items[index];
    Expr guarded =
        *expr_format(arena, is_cast ? "freshet.clockless(%T)" : "freshet.clockless_json(%T)", text);
    guarded.type = text->type;
    arguments.items[index] = (void *)expr_make(arena, guarded);
    return expr_with_arguments(arena, expr, arguments);
}
