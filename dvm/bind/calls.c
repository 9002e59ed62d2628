/* Binds aggregate calls, in forms that can keep running state if all of them have one. */
#include <stdlib.h>
#include <string.h>

#include "dvm/bind/binder.h"

static const char OF_ONE_VALUE[] = "count sum avg min max bool_and bool_or every variance var_pop "
                                   "var_samp stddev stddev_pop stddev_samp";
static const char WITH_MIN_AND_MAX[] =
    "int2 int4 int8 numeric float4 float8 date time timestamp timestamptz text varchar";

enum {
    MOST_FRACTIONS = 20 /* each has a band of its own */
};

static bool
is_descending(const SortItem *item)
{
    return span_is(item->direction, 0, "DESC");
}

/* A value without the parentheses and casts around it. */
static Span
uncast(Span span)
{
    span = span_bare(span);
    bool is_cast = span_is(span, 1, "::");
    for (int i = 2; i < span.count; i++)
        is_cast &= !span_is(span, i, "::") && !span_is_operator(span, i);
    return is_cast ? uncast(span_slice(span, 0, 1)) : span;
}

static const Node *
literal_of(Span span)
{
    span = uncast(span);
    return span.count == 1 ? span.nodes[0] : NULL;
}

static bool
is_fraction(Arena *arena, Span span)
{
    const Node *literal = literal_of(span);
    if (!literal || literal->token.kind != TOKEN_NUMBER)
        return false;
    return strtod(arena_strndup(arena, literal->token.start, literal->token.length), NULL) <= 1;
}

/* The elements of ARRAY[...], or of a string that the server wrote for such an array. */
static List
array_elements(Arena *arena, Span span)
{
    span = uncast(span);
    if (span.count == 2 && span_is(span, 0, "ARRAY") && span_is(span, 1, "["))
        return span_split(arena, span.nodes[1]->inside, ",");
    const char *text = span.count == 1 ? span_text(arena, span) : "";
    size_t length = strlen(text);
    Span elements;
    if (length < 4 || strncmp(text, "'{", 2) != 0 || strcmp(text + length - 2, "}'") != 0 ||
        tree_read(arena, arena_strndup(arena, text + 2, length - 4), &elements) != TREE_READ)
        return (List){0};
    return span_split(arena, elements, ",");
}

/* As in Ordering.fractions. It is empty unless all are fractions or NULL, and not all NULL. */
static List
array_fractions(Arena *arena, Span span)
{
    List elements = array_elements(arena, span);
    List fractions = {0};
    bool has_fraction = false;
    for (int i = 0; i < elements.count; i++) {
        Span element = span_at(&elements, i);
        bool is_null = literal_of(element) && span_is(uncast(element), 0, "NULL");
        if (!is_null && !is_fraction(arena, element))
            return (List){0};
        has_fraction |= !is_null;
        /* The array's casts may round an element, so the server takes it from there. */
        list_add(arena, &fractions,
                 is_null ? NULL : arena_printf(arena, "(%s)[%d]", span_text(arena, span), i + 1));
    }
    return has_fraction && fractions.count <= MOST_FRACTIONS ? fractions : (List){0};
}

/* The one item that a percentile or mode() sorts by, or NULL for any other call. */
static const SortItem *
sorted_item(Arena *arena, const Hole *hole)
{
    List order = span_sort_items(arena, hole->within);
    const SortItem *item = order.count == 1 ? order.items[0] : NULL;
    if (!item || span_is(item->direction, 0, "USING"))
        return NULL;
    bool is_percentile =
        name_among(hole->name, "percentile_cont percentile_disc") && !is_descending(item) &&
        (is_fraction(arena, hole->arguments) || array_fractions(arena, hole->arguments).count);
    return is_percentile || name_among(hole->name, "mode") ? item : NULL;
}

/* Whether it is an ordered aggregate whose results for two runs of rows can be joined. */
static bool
concatenates(Arena *arena, const Hole *hole)
{
    int order = span_find(hole->arguments, "ORDER");
    if (!name_among(hole->name, "string_agg array_agg json_agg jsonb_agg") || hole->distinct ||
        order == hole->arguments.count ||
        span_find(hole->arguments, "USING") < hole->arguments.count)
        return false;
    List arguments = span_split(arena, span_slice(hole->arguments, 0, order), ",");
    const Node *separator = arguments.count > 1 ? literal_of(span_at(&arguments, 1)) : NULL;
    return arguments.count == 1 || (separator && separator->token.kind == TOKEN_STRING);
}

/* The call as it is written. It is an EXPR_AGGREGATE if its types are known to allow appending. */
static const Expr *
bind_concatenation(Block *block, const Hole *hole)
{
    Arena *arena = block->arena;
    ExprParser parser = value_parser(block);
    int order = span_find(hole->arguments, "ORDER");
    List arguments = span_split(arena, span_slice(hole->arguments, 0, order), ",");
    Span sort_list = span_from(hole->arguments, order + 2);
    List items = span_sort_items(arena, sort_list);
    const SortItem *first = list_at(&items, 0);
    const Expr *value = value_bind(block, span_at(&arguments, 0));
    const Expr *key = value_bind(block, first->expression);
    const DataType *type = value->type.data;

    Ordering *ordering = arena_make(arena, Ordering);
    *ordering =
        (Ordering){arguments.count > 1 ? span_text(arena, span_at(&arguments, 1)) : NULL,
                   is_descending(first), .nests = type && (type->is_row || *type->base == '_')};
    ExprBuilder builder = {0};
    builder_format(arena, &builder, "%s(%T%s%s ORDER BY %T %T)", hole->name, value,
                   ordering->constant ? ", " : "", ordering->constant ? ordering->constant : "",
                   key, expr_parse_text(&parser, span_from(sort_list, first->expression.count)));
    if (hole->filter.count)
        builder_format(arena, &builder, " FILTER (WHERE %T)", value_bind(block, hole->filter));
    Expr draft = *builder_finish(arena, &builder);
    /* json_agg puts a line break before an array or a row. */
    bool knows_separator =
        !name_among(hole->name, "json_agg") || (type && (*type->base || type->is_row));
    if (knows_separator && type_is(key->type, WITH_MIN_AND_MAX)) {
        draft.kind = EXPR_AGGREGATE;
        draft.aggregate = hole->name;
        draft.ordering = ordering;
    }
    return expr_make(arena, draft);
}

/* These aggregates skip NULLs, so a FILTER can become part of the argument. */
static Call
bind_one_value(Block *block, const Hole *hole)
{
    Arena *arena = block->arena;
    const SortItem *sorted = sorted_item(arena, hole);
    Call call = {hole->name, .distinct = hole->distinct &&
                                         !name_among(hole->name, "min max bool_and bool_or every")};
    const Expr *argument = sorted ? value_bind(block, sorted->expression)
                           : span_is(hole->arguments, 0, "*") ? NULL
                                                              : value_bind(block, hole->arguments);
    if (sorted) {
        Ordering *ordering = arena_make(arena, Ordering);
        *ordering =
            (Ordering){span_text(arena, hole->arguments), .is_descending = is_descending(sorted),
                       .fractions = array_fractions(arena, hole->arguments)};
        call.ordering = ordering;
    }
    /* A count need not carry a wide value. */
    if (argument && !call.distinct && name_among(hole->name, "count"))
        argument =
            expr_safe(arena, expr_format(arena, "NULLIF(%E, true)", expr_is_null(arena, argument)),
                      scope_type(block->binder, "boolean"));
    if (hole->filter.count) {
        const Expr *filter = value_bind(block, hole->filter);
        argument = argument ? argument : scope_true(block->binder);
        Type type = type_of(argument->type.data);
        type.collation = argument->type.collation;
        argument = expr_safe(
            arena, expr_format(arena, "CASE WHEN %E THEN %E END", filter, argument), type);
    }
    call.argument = argument;
    return call;
}

/* DISTINCT and mode() give other calls rows that are all NULL, which a concatenation would keep. */
static bool
can_all_run(Arena *arena, const List *holes)
{
    bool has_concatenation = false;
    bool adds_rows = false;
    for (int i = 0; i < holes->count; i++) {
        const Hole *hole = holes->items[i];
        if (concatenates(arena, hole))
            has_concatenation = true;
        else if (!sorted_item(arena, hole) &&
                 (!name_among(hole->name, OF_ONE_VALUE) || hole->ordered))
            return false;
        adds_rows |= hole->distinct || name_among(hole->name, "mode");
    }
    return !has_concatenation || !adds_rows;
}

List
calls_bind(Block *block, const List *holes, bool may_run)
{
    Arena *arena = block->arena;
    bool runs = may_run && can_all_run(arena, holes);
    List calls = {0};
    for (int i = 0; i < holes->count; i++) {
        const Hole *hole = holes->items[i];
        Call *call = arena_make(arena, Call);
        if (!runs)
            call->argument = order_call(block, hole);
        else if (concatenates(arena, hole))
            call->argument = bind_concatenation(block, hole);
        else
            *call = bind_one_value(block, hole);
        list_add(arena, &calls, call);
    }
    for (int i = 0; i < calls.count; i++) {
        Call *call = calls.items[i];
        if (call->name)
            call->argument = block_pinned(block, call->argument);
    }
    return calls;
}
