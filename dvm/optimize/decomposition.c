#include "dvm/optimize/decomposition.h"

static const Expr *
call_at(const List *calls, int index)
{
    return ((Assignment *)list_at(calls, index))->value;
}

static const Column *
argument_of(const Expr *call)
{
    return call->arguments.count ? predicate_side(call, 0)->column : NULL;
}

bool
decomposition_is_possible(const Rel *aggregate)
{
    for (int i = 0; i < aggregate->assignments.count; i++) {
        const Expr *call = call_at(&aggregate->assignments, i);
        if (call->kind != EXPR_AGGREGATE)
            return false;
        Type type = argument_of(call) ? argument_of(call)->type : (Type){0};
        bool is_ordered = type.data && type.data->family && *type.data->base;
        if (!(name_among(call->aggregate, "count bool_and bool_or every") ||
              (name_among(call->aggregate, "min max") && is_ordered) ||
              (name_among(call->aggregate, "sum avg") && type_is(type, "int2 int4 int8 numeric"))))
            return false;
    }
    return !aggregate->origin.is_plain && !aggregate->aggregate.is_scalar;
}

/* The index of a call among those of the first step, to which it is added if it is new. */
static int
add_partial(const Optimizer *optimizer, List *partial, const char *name, const Column *argument)
{
    const Expr *call = expr_aggregate(optimizer->arena, optimizer->glossary, name, argument);
    for (int i = 0; i < partial->count; i++)
        if (expr_equal(call_at(partial, i), call))
            return i;
    return list_add(optimizer->arena, partial, assignment_named(optimizer->arena, call));
}

/* Sets the indexes of the calls that give one of the aggregate's; an average has two. */
static void
add_parts(const Optimizer *optimizer, List *partial, const Expr *call, int parts[2])
{
    bool is_average = name_among(call->aggregate, "avg");
    parts[0] =
        add_partial(optimizer, partial, is_average ? "sum" : call->aggregate, argument_of(call));
    parts[1] = is_average ? add_partial(optimizer, partial, "count", argument_of(call)) : -1;
}

List
decomposition_partial(const Optimizer *optimizer, const Rel *aggregate)
{
    List partial = {0};
    int parts[2];
    for (int i = 0; i < aggregate->assignments.count; i++)
        add_parts(optimizer, &partial, call_at(&aggregate->assignments, i), parts);
    return partial;
}

List
decomposition_combine(const Optimizer *optimizer, const List *calls)
{
    Arena *arena = optimizer->arena;
    List combined = {0};
    for (int i = 0; i < calls->count; i++) {
        const Assignment *given = calls->items[i];
        const char *name =
            name_among(given->value->aggregate, "count") ? "sum" : given->value->aggregate;
        const Expr *call = expr_aggregate(arena, optimizer->glossary, name, given->column);
        list_add(arena, &combined,
                 assignment_new(arena, column_new(arena, given->column->name, call->type), call));
    }
    return combined;
}

List
decomposition_finish(const Optimizer *optimizer, const Rel *aggregate, const List *calls)
{
    Arena *arena = optimizer->arena;
    List columns = assigned_columns(arena, calls);
    List partial = {0};
    List results = {0};
    for (int i = 0; i < aggregate->assignments.count; i++) {
        const Assignment *wanted = aggregate->assignments.items[i];
        int parts[2];
        add_parts(optimizer, &partial, wanted->value, parts);
        const Column *column = list_at(&columns, parts[0]);
        const Expr *value = expr_column(arena, column);
        /* A sum of no values is NULL, so no count of zero divides anything. */
        if (parts[1] >= 0)
            value = expr_format(arena, "%C::numeric / %C::numeric", column,
                                list_at(&columns, parts[1]));
        else if (column->type.data != wanted->column->type.data)
            value = expr_format(arena,
                                name_among(wanted->value->aggregate, "count")
                                    ? "COALESCE(%C, 0)::bigint"
                                    : "%C::bigint",
                                column);
        list_add(
            arena, &results,
            assignment_new(arena, wanted->column, expr_safe(arena, value, wanted->column->type)));
    }
    return results;
}
