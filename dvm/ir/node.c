#include "dvm/ir/node.h"

const Rel *
rel_input(const Rel *rel, int index)
{
    return list_at(&rel->inputs, index);
}

bool
rel_passes_columns(const Rel *rel, int input)
{
    switch (rel->kind) {
    case REL_JOIN:
        return !input || rel->join.kind == JOIN_INNER || rel->join.kind == JOIN_LEFT ||
               rel->join.kind == JOIN_FULL;
    case REL_FILTER:
    case REL_PROJECT:
    case REL_PROJECT_SET:
    case REL_REPEAT:
    case REL_COMPARE:
    case REL_WINDOW:
    case REL_TOP_K:
    case REL_APPLY:
    case REL_STORE:
        return !input;
    default:
        return false;
    }
}

int
rel_input_with(const Rel *rel, const Column *column)
{
    for (int i = 0; i < rel->inputs.count; i++)
        if (list_has(&rel_input(rel, i)->columns, column))
            return i;
    return -1;
}

bool
rel_is_join(const Rel *rel, JoinKind kind)
{
    return rel->kind == REL_JOIN && rel->join.kind == kind;
}

bool
rel_is_stored(const Rel *rel)
{
    switch (rel->kind) {
    case REL_CLOCK:
    case REL_AGGREGATE:
    case REL_WINDOW:
    case REL_TOP_K:
    case REL_OPAQUE:
    case REL_FIXPOINT:
    case REL_FEEDBACK:
    case REL_STORE:
        return true;
    default:
        return rel->kind == REL_SCAN && rel->scan.relation->capture != CAPTURE_TRIGGERS;
    }
}

static void
add_columns(Arena *arena, const List *exprs, List *columns)
{
    for (int i = 0; i < exprs->count; i++)
        if (exprs->items[i])
            expr_add_columns(arena, exprs->items[i], columns);
}

static void
add_item_reads(Arena *arena, const Rel *rel, List *columns)
{
    expr_add_columns(arena, rel->apply.item, columns);
    for (int i = 0; i < rel->apply.dependencies.count; i++) {
        const Dependency *dependency = rel->apply.dependencies.items[i];
        list_merge(arena, columns, &rel_input(rel, dependency->changed)->columns);
        if (dependency->predicate)
            expr_add_columns(arena, dependency->predicate, columns);
        add_columns(arena, &dependency->lookups, columns);
    }
}

List
rel_reads(Arena *arena, const Rel *rel)
{
    List columns = list_clone(arena, &rel->keys);
    add_columns(arena, &rel->conditions, &columns);
    for (int i = 0; i < rel->assignments.count; i++) {
        const Assignment *assignment = rel->assignments.items[i];
        if (assignment->value)
            expr_add_columns(arena, assignment->value, &columns);
        if (rel->kind == REL_UNION)
            add_columns(arena, rel->arms.items[i], &columns);
    }
    if (rel->kind == REL_REPEAT)
        expr_add_columns(arena, rel->copies, &columns);
    if (rel->kind == REL_APPLY || rel->kind == REL_OPAQUE)
        add_item_reads(arena, rel, &columns);
    for (int i = 0;
         (rel->kind == REL_TOP_K || rel->kind == REL_WINDOW) && i < rel->ranking.order.count; i++)
        list_add_once(arena, &columns, ((SortKey *)rel->ranking.order.items[i])->column);
    if (rel->kind == REL_FIXPOINT) {
        list_merge(arena, &columns, &rel->recursion.seeds);
        list_merge(arena, &columns, &rel->recursion.derived);
        list_merge(arena, &columns, &rel->recursion.parents);
    }
    if (rel->kind != REL_APPLY)
        return columns;
    List own = assigned_columns(arena, &rel->assignments);
    List read = {0};
    for (int i = 0; i < columns.count; i++)
        if (!list_has(&own, columns.items[i]))
            list_add(arena, &read, columns.items[i]);
    return read;
}

const ColumnFacts *
rel_facts(const Rel *rel, const Column *column)
{
    static const ColumnFacts none = {.distinct = 1, .fetched = 1};
    for (int i = 0; i < rel->properties.facts.count; i++)
        if (((ColumnFacts *)rel->properties.facts.items[i])->column == column)
            return rel->properties.facts.items[i];
    return &none;
}

List
assigned_columns(Arena *arena, const List *assignments)
{
    List columns = {0};
    for (int i = 0; i < assignments->count; i++)
        list_add(arena, &columns, ((Assignment *)assignments->items[i])->column);
    return columns;
}

const Expr *
sort_keys_text(Arena *arena, const List *order)
{
    List items = {0};
    for (int i = 0; i < order->count; i++) {
        const SortKey *key = order->items[i];
        list_add(
            arena, &items,
            expr_format(arena, "%C%s%s", key->column, *key->direction ? " " : "", key->direction));
    }
    return expr_join(arena, &items, ", ");
}

List
sort_keys_of_window(Arena *arena, const Expr *call)
{
    List order = {0};
    const Expr *list = list_at(&call->arguments, call->arguments.count - 1);
    for (int i = 0; call->frame->is_ordered && i < list->arguments.count; i++) {
        const Expr *item = list->arguments.items[i];
        const char *direction = item->texts.items[1];
        SortKey *key = arena_make(arena, SortKey);
        *key =
            (SortKey){((Expr *)item->arguments.items[0])->column, direction + (*direction == ' ')};
        if (!key->column)
            return (List){0};
        list_add(arena, &order, key);
    }
    return order;
}

bool
rel_is_numbering(const Rel *rel)
{
    if (rel->kind != REL_WINDOW || rel->keys.count || rel->assignments.count != 1)
        return false;
    const Frame *frame = ((Assignment *)rel->assignments.items[0])->value->frame;
    return frame && !frame->partition_keys && !frame->is_ordered &&
           name_among(frame->function, "row_number");
}
