/* What no sharper rule covers stays an item of FROM, which the server evaluates as written. */
#include "base/sql.h"
#include "dvm/bind/binder.h"

static void
add_column(Binder *binder, Item *item, const char *text, const char *type)
{
    Arena *arena = binder->arena;
    Type known = type_of(glossary_type(binder->options->glossary, type));
    known.collation = known.data && known.data->is_collatable ? "" : NULL;
    const Column *column = column_new(arena, text, known);
    list_add(arena, &item->draft.assignments,
             assignment_new(arena, column, expr_format(arena, "%s", text)));
    list_add(arena, &item->values, expr_column(arena, column));
}

static void
add_varying(Binder *binder, Item *item, Span span)
{
    List varying = scope_mentions(binder, span).varying;
    List clocks = {0};
    for (int i = 0; i < varying.count; i++) {
        const Hole *hole = varying.items[i];
        if (hole->kind == HOLE_CLOCK)
            list_add(binder->arena, &clocks, hole);
        else
            dependencies_add(binder, &item->draft, hole->query);
    }
    dependencies_add_clocks(binder, &item->draft, &clocks);
}

/* `types` has an OID, or NULL, for each column of the query `text`. */
static Item
query_item(Binder *binder, const Expr *text, const List *types)
{
    Arena *arena = binder->arena;
    Item item = {0};
    List names = {0};
    for (int i = 0; i < types->count; i++) {
        list_add(arena, &names, sql_format(arena, "c%d", i + 1));
        add_column(binder, &item, sql_format(arena, "q$.c%d", i + 1), types->items[i]);
    }
    item.draft.apply.item = expr_format(arena, names.count ? "(%T) q$ (%s)" : "(%T) q$", text,
                                        list_join(arena, &names, ", "));
    return item;
}

static Item
function_item(Binder *binder, const Range *range)
{
    Arena *arena = binder->arena;
    Item item = {.draft.apply.item = text_tokens(binder, range->text)};
    for (int i = 0; i < range->names.count; i++) {
        if (range->used.items[i])
            add_column(binder, &item,
                       sql_format(arena, "%I.%I", range->alias, range->names.items[i]), NULL);
        else
            list_add(arena, &item.values, NULL);
    }
    if (range->whole)
        add_column(binder, &item, sql_format(arena, "COALESCE(%I.*)", range->alias), NULL);
    add_varying(binder, &item, range->text);
    return item;
}

/*
 * If the query uses the whole row, a last value gives that of a function, or is true of any other.
 */
Item
apply_range_item(Binder *binder, const Range *range)
{
    if (range->kind == RANGE_FUNCTION)
        return function_item(binder, range);
    const Expr *text = text_query(binder, range->query);
    List types = list_clone(binder->arena, &range->types);
    if (range->whole) {
        text = expr_format(binder->arena, "SELECT *, true FROM (%T) q$", text);
        list_add(binder->arena, &types, NULL);
    }
    Item item = query_item(binder, text, &types);
    dependencies_add(binder, &item.draft, range->query);
    return item;
}

const Rel *
apply_alone(Binder *binder, const Item *item)
{
    Rel draft = item->draft;
    draft.kind = REL_OPAQUE;
    draft.origin = scope_origin(binder);
    return rel_make(binder->arena, draft);
}

void
apply_join(Block *block, const Item *item, JoinKind kind, List conditions)
{
    if (!item->draft.apply.item->has_columns) {
        block_join(block, apply_alone(block->binder, item), kind, conditions);
        return;
    }
    Rel draft = item->draft;
    draft.kind = REL_APPLY;
    draft.conditions = conditions;
    draft.apply.is_left_join = kind == JOIN_LEFT;
    for (int i = 0; i < draft.apply.dependencies.count; i++)
        ((Dependency *)draft.apply.dependencies.items[i])->changed++;
    block_push(block, draft);
}

/* An uncorrelated query, given as `text`. */
Rows
apply_as_written(Binder *binder, const Expr *text, const Query *query, int width)
{
    List types = {0};
    for (int i = 0; i < width; i++)
        list_add(binder->arena, &types, NULL);
    Item item = query_item(binder, text, &types);
    dependencies_add(binder, &item.draft, query);
    return (Rows){.rel = apply_alone(binder, &item), .values = item.values};
}

/* An expression with subqueries in it. */
const Expr *
apply_value(Block *block, Span span)
{
    Arena *arena = block->arena;
    List types = list_of(arena, NULL);
    Item item = query_item(
        block->binder, expr_format(arena, "SELECT %T", text_value(block->binder, span)), &types);
    add_varying(block->binder, &item, span);
    item.draft.apply.is_one_row = true;
    if (item.draft.apply.item->has_columns)
        apply_join(block, &item, JOIN_INNER, (List){0});
    else
        block_cross(block, apply_alone(block->binder, &item));
    return item.values.items[0];
}
