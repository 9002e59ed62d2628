/* Binds one item of FROM, and gives its columns their values. */
#include "base/sql.h"
#include "dvm/bind/binder.h"

/* An expression this large is computed once, lest nested uses multiply it. */
enum {
    LARGEST_INLINE = 100
};

typedef struct Shared {
    const Query *query;
    const Rel *rel;
    List columns;
} Shared;

static const Expr *
whole_row(Arena *arena, const Binding *binding)
{
    const Range *range = binding->range;
    const Relation *relation = range->relation;
    List fields = {0};
    for (int i = 0; i < range->names.count; i++)
        list_add(arena, &fields,
                 expr_format(arena, "%E%s", binding->values.items[i],
                             relation ? "" : sql_format(arena, " AS %I", range->names.items[i])));
    const Expr *list = expr_join(arena, &fields, ", ");
    if (relation)
        return expr_format(arena, "ROW(%T)::%s", list,
                           relation->row_type
                               ? relation->row_type
                               : sql_format(arena, "%I.%I", relation->schema, relation->name));
    return expr_format(arena, "(SELECT r$.*::record FROM (SELECT %T) r$ WHERE %E)", list,
                       binding->present ? binding->present : expr_boolean(arena, true));
}

static Binding *
bind_values(Block *block, const Range *range, List values)
{
    Binding *binding = scope_bind(block->binder, range, values);
    if (range->whole && range->kind != RANGE_FUNCTION)
        binding->whole = whole_row(block->arena, binding);
    list_add(block->arena, &block->ranges, range);
    return binding;
}

static void
bind_item(Block *block, const Range *range, const Item *item)
{
    Binding *binding = bind_values(block, range, item->values);
    if (!range->whole)
        return;
    const Expr *last = list_at(&item->values, range->names.count);
    binding->present = range->kind == RANGE_FUNCTION ? NULL : last;
    binding->whole = binding->present ? whole_row(block->arena, binding) : last;
}

/* A constant is pinned too: in ORDER BY it could be taken for a column's number. */
static void
pin_values(Block *block, List *values)
{
    for (int i = 0; i < values->count; i++) {
        const Expr *value = values->items[i];
        if (value->size > LARGEST_INLINE || !value->has_columns ||
            expr_as_output(block->arena, value) != value)
            values->items[i] = (void *)block_pinned(block, value);
    }
}

static Rows
bind_query_rows(Binder *binder, const Range *range)
{
    return range->cte && range->cte->recursive ? recursion_bind(binder, range->cte)
                                               : binder->bind(binder, range->query, NULL);
}

static const Shared *
find_shared(Binder *binder, const Range *range)
{
    for (int i = 0; i < binder->shared.count; i++)
        if (((Shared *)binder->shared.items[i])->query == range->query)
            return binder->shared.items[i];
    Rows rows = bind_query_rows(binder, range);
    Block block = block_start(binder, rows.rel);
    Shared *shared = arena_make(binder->arena, Shared);
    shared->query = range->query;
    shared->columns = block_pin_all(&block, &rows.values);
    shared->rel = rel_narrow(binder->arena, rel_share(binder->arena, block.top), &shared->columns);
    list_add(binder->arena, &binder->shared, shared);
    return shared;
}

static Rows
bind_subquery(Binder *binder, const Range *range)
{
    Arena *arena = binder->arena;
    if (range->query->references > 1) {
        const Shared *shared = find_shared(binder, range);
        Rows rows = {.rel = rel_alias(arena, shared->rel)};
        for (int i = 0; i < shared->columns.count; i++) {
            int index = list_index(&shared->rel->columns, shared->columns.items[i]);
            /* No one else has seen the new column yet. */
            Column *column = list_at(&rows.rel->columns, index);
            column->name =
                arena_printf(arena, "%s.%s", range->alias, (const char *)list_at(&range->names, i));
            list_add(arena, &rows.values, expr_column(arena, column));
        }
        return rows;
    }
    Rows rows = bind_query_rows(binder, range);
    Block block = block_start(binder, rows.rel);
    pin_values(&block, &rows.values);
    rows.rel = block.top;
    return rows;
}

Block
range_bind(Binder *binder, const Range *range)
{
    if (range->kind == RANGE_FUNCTION) {
        Item item = apply_range_item(binder, range);
        Block block = block_start(binder, apply_alone(binder, &item));
        bind_item(&block, range, &item);
        return block;
    }
    Rows rows = range->kind == RANGE_TABLE ? dependencies_scan(binder, range)
                : range->is_self           ? recursion_feedback(binder, range->cte)
                                           : bind_subquery(binder, range);
    Block block = block_start(binder, rows.rel);
    bind_values(&block, range, rows.values);
    return block;
}

/* An outer join pads rows with NULLs, so their values must be computed before it. */
void
range_prepare_padding(Block *block)
{
    for (int i = 0; i < block->ranges.count; i++) {
        const Range *range = block->ranges.items[i];
        Binding *binding = scope_binding(block->binder, range);
        for (int j = 0; j < range->names.count; j++)
            if (range->used.items[j])
                binding->values.items[j] = (void *)block_pinned(block, binding->values.items[j]);
        if (range->whole && (range->relation || range->kind == RANGE_FUNCTION)) {
            binding->whole = block_pinned(block, binding->whole);
        } else if (range->whole) {
            /* No column can hold a row that has no named type. */
            if (!binding->present)
                binding->present = block_pinned(block, scope_true(block->binder));
            binding->whole = whole_row(block->arena, binding);
        }
    }
}

static void
add_on(Block *block, Span on, List *conditions)
{
    List conjuncts = span_conjuncts(block->arena, on);
    for (int i = 0; i < conjuncts.count; i++)
        list_add(block->arena, conditions, text_value(block->binder, span_at(&conjuncts, i)));
}

static bool
join_decorrelated(Block *block, const Range *range, JoinKind kind, Span on)
{
    Binder *binder = block->binder;
    Correlation correlation;
    if (range->kind != RANGE_QUERY || range->cte || !query_varies(range->query) ||
        !correlation_read(binder, range->query, false, &correlation))
        return false;
    if (correlation.is_total) {
        if (on.count && !span_is(span_bare(on), 0, "true"))
            return false;
        List values = correlation_join_total(block, range->query, &correlation);
        pin_values(block, &values);
        bind_values(block, range, values);
        return true;
    }
    Rows rows = binder->bind(binder, range->query, &correlation);
    List conditions = correlation_conditions(binder, &correlation, &rows.keys);
    Block right = block_start(binder, rows.rel);
    pin_values(&right, &rows.values);
    bind_values(&right, range, rows.values);
    if (kind == JOIN_LEFT)
        range_prepare_padding(&right);
    add_on(block, on, &conditions);
    block_join(block, right.top, kind, conditions);
    list_add(block->arena, &block->ranges, range);
    return true;
}

/* Joins an item that reads the block's columns. `on` is the condition of a left join. */
void
range_join_lateral(Block *block, const Range *range, JoinKind kind, Span on)
{
    Binder *binder = block->binder;
    if (join_decorrelated(block, range, kind, on))
        return;
    for (int i = 0; range->query && i < range->query->outer.count; i++)
        if (((Hole *)range->query->outer.items[i])->kind == HOLE_CTE)
            scope_abandon(binder, binder->query, "a lateral subquery in it reads a recursion");
    Item item = apply_range_item(binder, range);
    bind_item(block, range, &item);
    List conditions = {0};
    add_on(block, on, &conditions);
    apply_join(block, &item, kind, conditions);
}

void
range_bind_join(Block *block, const Range *join)
{
    Arena *arena = block->arena;
    List values = {0};
    for (int i = 0; i < join->columns.count; i++) {
        const JoinColumn *column = join->columns.items[i];
        const Expr *value = join->used.items[i] ? scope_column(block->binder, column->first) : NULL;
        const Expr *second =
            value && column->second.range ? scope_column(block->binder, column->second) : NULL;
        /* Either form has the type that the two columns have in common. */
        if (second)
            value = expr_safe(
                arena,
                join->join == WRITTEN_FULL
                    ? expr_format(arena, "COALESCE(%E, %E)", value, second)
                    : expr_format(arena, "CASE WHEN false THEN %E ELSE %E END", second, value),
                type_common(value->type, second->type));
        list_add(arena, &values, value);
    }
    bind_values(block, join, values);
}
