/* What the query's names, and the expressions that are already computed, stand for. */
#include "dvm/bind/binder.h"

typedef struct Computed {
    const Query *query;
    Span text;
    const Expr *value; /* NULL once it is forgotten */
} Computed;

FallbackLevel
scope_level(const Binder *binder, const Query *query)
{
    return query ? fallbacks_level(binder->fallbacks, query->serial) : FALLBACK_NONE;
}

Origin
scope_origin(const Binder *binder)
{
    return (Origin){binder->query ? binder->query->serial : -1,
                    scope_level(binder, binder->query) != FALLBACK_NONE};
}

_Noreturn void
scope_abandon(Binder *binder, const Query *query, const char *reason)
{
    fallbacks_keep_as_written(binder->arena, binder->fallbacks, query ? query->serial : -1, reason);
    longjmp(binder->abandoned, 1);
}

Type
scope_type(const Binder *binder, const char *name)
{
    return type_named(binder->options->glossary, name);
}

/* It hides any earlier binding of the range. */
Binding *
scope_bind(Binder *binder, const Range *range, List values)
{
    Binding *binding = arena_make(binder->arena, Binding);
    *binding = (Binding){.range = range, .values = list_clone(binder->arena, &values)};
    list_add(binder->arena, &binder->bindings, binding);
    return binding;
}

Binding *
scope_binding(const Binder *binder, const Range *range)
{
    for (int i = binder->bindings.count - 1; i >= 0; i--)
        if (((Binding *)binder->bindings.items[i])->range == range)
            return binder->bindings.items[i];
    return NULL;
}

const Expr *
scope_column(Binder *binder, ColumnRef column)
{
    const Binding *binding = scope_binding(binder, column.range);
    const Expr *value = !binding           ? NULL
                        : column.index < 0 ? binding->whole
                                           : list_at(&binding->values, column.index);
    if (!value)
        scope_abandon(binder, binder->query, "it names a column that is not yet joined");
    return expr_parenthesize(binder->arena, value);
}

/* From now on, these tokens stand for the value wherever the present query has them. */
void
scope_define(Binder *binder, Span text, const Expr *value)
{
    Computed *computed = arena_make(binder->arena, Computed);
    *computed = (Computed){binder->query, span_bare(text), expr_parenthesize(binder->arena, value)};
    list_add(binder->arena, &binder->computed, computed);
}

/* Undoes what the present query has defined since there were `count` definitions. */
void
scope_forget(Binder *binder, int count)
{
    for (int i = count; i < binder->computed.count; i++)
        if (((Computed *)binder->computed.items[i])->query == binder->query)
            ((Computed *)binder->computed.items[i])->value = NULL;
}

static const Computed *
find_computed(const Binder *binder, Span span, bool as_prefix)
{
    for (int i = binder->computed.count - 1; i >= 0; i--) {
        const Computed *computed = binder->computed.items[i];
        if (computed->value && computed->query == binder->query &&
            span_equal(computed->text,
                       as_prefix ? span_slice(span, 0, computed->text.count) : span))
            return computed;
    }
    return NULL;
}

const Expr *
scope_find(const Binder *binder, Span text)
{
    const Computed *computed = find_computed(binder, span_bare(text), false);
    return computed ? computed->value : NULL;
}

static void
add_reference(Arena *arena, Mentions *mentions, const Hole *hole)
{
    if (hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW) {
        list_add_once(arena, &mentions->ranges, hole->column.range);
        mentions->values = true;
    }
}

static void
add_mentions(const Binder *binder, Span span, Mentions *mentions)
{
    Arena *arena = binder->arena;
    for (int i = 0; i < span.count; i++) {
        const Computed *computed = find_computed(binder, span_from(span, i), true);
        const Hole *hole = span.nodes[i]->hole;
        if (computed) {
            mentions->values = true;
            i += computed->text.count - 1;
        } else if (hole && hole->kind == HOLE_SUBQUERY) {
            for (int j = 0; j < hole->query->outer.count; j++)
                add_reference(arena, mentions, hole->query->outer.items[j]);
            add_mentions(binder, hole->left, mentions);
            if (query_varies(hole->query))
                list_add(arena, &mentions->varying, hole);
            i += hole->text.count - 1;
        } else {
            if (hole && hole->kind == HOLE_CLOCK)
                list_add(arena, &mentions->varying, hole);
            else if (hole)
                add_reference(arena, mentions, hole);
            mentions->sets |= hole && hole->kind == HOLE_SET_FUNCTION;
            /* None of these has one value that could be computed apart from the rows. */
            mentions->values |= hole && (hole->kind == HOLE_SET_FUNCTION ||
                                         hole->kind == HOLE_AGGREGATE || hole->kind == HOLE_WINDOW);
            add_mentions(binder, span.nodes[i]->inside, mentions);
        }
    }
}

Mentions
scope_mentions(const Binder *binder, Span span)
{
    Mentions mentions = {0};
    add_mentions(binder, span, &mentions);
    return mentions;
}

const Expr *
scope_true(const Binder *binder)
{
    return expr_safe(binder->arena, expr_boolean(binder->arena, true),
                     scope_type(binder, "boolean"));
}
