/* The steps that every kind of query takes: computing a value, filtering and joining. */
#include "dvm/bind/binder.h"

/* With no `top`, the block starts from one row of no columns. */
Block
block_start(Binder *binder, const Rel *top)
{
    Arena *arena = binder->arena;
    return (Block){
        .binder = binder,
        .arena = arena,
        .top = top ? top : rel_join(arena, scope_origin(binder), JOIN_INNER, (List){0}, (List){0})};
}

/* The block's top comes before any inputs that the draft has. */
void
block_push(Block *block, Rel draft)
{
    List inputs = list_of(block->arena, block->top);
    list_extend(block->arena, &inputs, &draft.inputs);
    draft.inputs = inputs;
    draft.origin = scope_origin(block->binder);
    block->top = rel_make(block->arena, draft);
}

/* A column that holds a value, computed from the rows as they are now. */
const Column *
block_pin(Block *block, const Expr *value)
{
    if (value->kind == EXPR_COLUMN)
        return value->column;
    const Rel *top = block->top;
    for (int i = 0; top->kind == REL_PROJECT && i < top->assignments.count; i++) {
        const Assignment *assignment = top->assignments.items[i];
        if (expr_equal(assignment->value, value))
            return assignment->column;
    }
    const Assignment *assignment = assignment_named(block->arena, value);
    block->top = rel_project(block->arena, scope_origin(block->binder), top,
                             list_of(block->arena, assignment));
    return assignment->column;
}

/* The same as a value. NULL stays NULL. */
const Expr *
block_pinned(Block *block, const Expr *value)
{
    return value ? expr_column(block->arena, block_pin(block, value)) : NULL;
}

List
block_pin_all(Block *block, const List *values)
{
    List columns = {0};
    for (int i = 0; i < values->count; i++)
        list_add(block->arena, &columns, block_pin(block, values->items[i]));
    return columns;
}

void
block_filter(Block *block, List conditions)
{
    block->top = rel_filter(block->arena, scope_origin(block->binder), block->top, conditions);
}

/* Returns the column of a mark join. */
const Column *
block_join(Block *block, const Rel *right, JoinKind kind, List conditions)
{
    Arena *arena = block->arena;
    Rel draft = {.kind = REL_JOIN,
                 .inputs = list_of(arena, right),
                 .conditions = conditions,
                 .join.kind = kind};
    const Column *mark = column_new(arena, "found", scope_type(block->binder, "boolean"));
    if (kind == JOIN_MARK)
        draft.assignments = list_of(arena, assignment_new(arena, mark, NULL));
    block_push(block, draft);
    return mark;
}

/* Gives every row the columns of a relation of one row. */
void
block_cross(Block *block, const Rel *row)
{
    if (block->top->kind == REL_JOIN && !block->top->inputs.count)
        block->top = row;
    else
        block_join(block, row, JOIN_INNER, (List){0});
}

/* `arms` is a list of Rows with equally many values. */
Rows
block_union(Binder *binder, const List *arms, const char *label)
{
    Arena *arena = binder->arena;
    if (arms->count == 1)
        return *(Rows *)arms->items[0];
    List inputs = {0};
    List values = {0};
    for (int i = 0; i < arms->count; i++) {
        list_add(arena, &inputs, ((Rows *)arms->items[i])->rel);
        list_add(arena, &values, &((Rows *)arms->items[i])->values);
    }
    Rows rows = {.rel = rel_union(arena, scope_origin(binder), label, inputs, &values)};
    rows.values = expr_of_columns(arena, &rows.rel->columns);
    return rows;
}
