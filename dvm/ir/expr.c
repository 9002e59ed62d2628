#include "dvm/ir/expr.h"

#include <string.h>

enum {
    LARGEST_SIZE = 1000000,
    LONGEST_NAME = 60
};

void
builder_add_text(Arena *arena, ExprBuilder *builder, const char *text)
{
    list_add(arena, &builder->pending, text);
}

static void
end_text(Arena *arena, ExprBuilder *builder)
{
    list_add(arena, &builder->texts, list_join(arena, &builder->pending, ""));
    builder->pending.count = 0;
}

void
builder_add_expr(Arena *arena, ExprBuilder *builder, const Expr *expr)
{
    end_text(arena, builder);
    list_add(arena, &builder->arguments, expr);
}

static void
add_formatted(Arena *arena, ExprBuilder *builder, const char *format, va_list arguments)
{
    for (;;) {
        size_t length = strcspn(format, "%");
        builder_add_text(arena, builder, arena_strndup(arena, format, length));
        if (!format[length])
            return;
        char code = format[length + 1];
        if (code == 's') {
            builder_add_text(arena, builder, va_arg(arguments, const char *));
        } else if (code == 'C') {
            builder_add_expr(arena, builder, expr_column(arena, va_arg(arguments, const Column *)));
        } else {
            const Expr *expr = va_arg(arguments, const Expr *);
            builder_add_expr(arena, builder, code == 'E' ? expr_parenthesize(arena, expr) : expr);
        }
        format += length + 2;
    }
}

void
builder_format(Arena *arena, ExprBuilder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(arena, builder, format, arguments);
    va_end(arguments);
}

const Expr *
builder_finish(Arena *arena, ExprBuilder *builder)
{
    end_text(arena, builder);
    return expr_make(arena, (Expr){.kind = EXPR_OPAQUE,
                                   .arguments = builder->arguments,
                                   .texts = builder->texts,
                                   .is_fallible = true});
}

const Expr *
expr_make(Arena *arena, Expr draft)
{
    Expr *expr = arena_make(arena, Expr);
    *expr = draft;
    expr->has_columns = expr->kind == EXPR_COLUMN;
    expr->may_fail = expr->is_fallible;
    expr->size = 1;
    for (int i = 0; i < expr->arguments.count; i++) {
        const Expr *argument = expr->arguments.items[i];
        expr->has_columns |= argument->has_columns;
        expr->may_fail |= argument->may_fail;
        expr->size += expr->size < LARGEST_SIZE ? argument->size : 0;
    }
    expr->may_fail &= expr->has_columns;
    return expr;
}

Column *
column_new(Arena *arena, const char *name, Type type)
{
    Column *column = arena_make(arena, Column);
    *column = (Column){.name = name, .type = type};
    return column;
}

const Expr *
expr_column(Arena *arena, const Column *column)
{
    return expr_make(arena, (Expr){.kind = EXPR_COLUMN, .type = column->type, .column = column});
}

List
expr_of_columns(Arena *arena, const List *columns)
{
    List exprs = {0};
    for (int i = 0; i < columns->count; i++)
        list_add(arena, &exprs, expr_column(arena, columns->items[i]));
    return exprs;
}

const Expr *
expr_boolean(Arena *arena, bool value)
{
    return expr_make(arena,
                     (Expr){.kind = EXPR_CONST, .texts = list_of(arena, value ? "true" : "false")});
}

const Expr *
expr_format(Arena *arena, const char *format, ...)
{
    ExprBuilder builder = {0};
    va_list arguments;
    va_start(arguments, format);
    add_formatted(arena, &builder, format, arguments);
    va_end(arguments);
    return builder_finish(arena, &builder);
}

const Expr *
expr_safe(Arena *arena, const Expr *expr, Type type)
{
    Expr draft = *expr;
    draft.type = type;
    draft.is_fallible = false;
    return expr_make(arena, draft);
}

const Expr *
expr_join(Arena *arena, const List *exprs, const char *separator)
{
    ExprBuilder builder = {0};
    for (int i = 0; i < exprs->count; i++)
        builder_format(arena, &builder, "%s%T", i ? separator : "", exprs->items[i]);
    return expr_safe(arena, builder_finish(arena, &builder), (Type){0});
}

static const Expr *
with_parentheses(Arena *arena, const Expr *expr)
{
    if (expr->is_parenthesized)
        return expr;
    Expr draft = *expr;
    draft.is_parenthesized = true;
    return expr_make(arena, draft);
}

const Expr *
expr_parenthesize(Arena *arena, const Expr *expr)
{
    return expr->kind == EXPR_COLUMN ? expr : with_parentheses(arena, expr);
}

static const Expr *
predicate(Arena *arena, ExprKind kind, const Expr *text)
{
    Expr draft = *text;
    draft.kind = kind;
    draft.is_fallible = false;
    draft.is_parenthesized = true;
    return expr_make(arena, draft);
}

const Expr *
expr_connect(Arena *arena, ExprKind kind, const List *operands)
{
    if (operands->count < 2)
        return operands->count ? expr_parenthesize(arena, operands->items[0])
                               : expr_boolean(arena, kind == EXPR_AND);
    List parts = {0};
    for (int i = 0; i < operands->count; i++)
        list_add(arena, &parts, expr_parenthesize(arena, operands->items[i]));
    return predicate(arena, kind, expr_join(arena, &parts, kind == EXPR_AND ? " AND " : " OR "));
}

const Expr *
expr_not(Arena *arena, const Expr *operand)
{
    return predicate(arena, EXPR_NOT, expr_format(arena, "NOT %E", operand));
}

/* IS NULL would look at the fields of a row. */
const Expr *
expr_is_null(Arena *arena, const Expr *operand)
{
    bool is_scalar = operand->type.data && !operand->type.data->is_row;
    return predicate(arena, EXPR_IS_NULL,
                     expr_format(arena, is_scalar ? "%E IS NULL" : "num_nulls(%E) = 1", operand));
}

const Expr *
expr_operator(Arena *arena, const Expr *left, const char *symbol, const Expr *right,
              const Routine *routine)
{
    Expr draft = *expr_format(arena, "%E %s %E", left, symbol, right);
    draft.kind = EXPR_CALL;
    draft.routine = routine;
    draft.is_fallible = !routine->is_safe;
    draft.is_parenthesized = true;
    return expr_make(arena, draft);
}

static Type
aggregate_type(const Glossary *glossary, const char *name, Type argument)
{
    bool is_sum = strcmp(name, "sum") == 0;
    if (strcmp(name, "count") == 0 || (is_sum && type_is(argument, "int2 int4")))
        return type_named(glossary, "bigint");
    if (strcmp(name, "min") == 0 || strcmp(name, "max") == 0) {
        Type type = type_of(argument.data);
        type.collation = argument.collation;
        return type;
    }
    if (type_is(argument, "int2 int4 int8 numeric"))
        return type_named(glossary, "numeric");
    return type_is(argument, "bool interval money") ? type_of(argument.data) : (Type){0};
}

const Expr *
expr_aggregate(Arena *arena, const Glossary *glossary, const char *name, const Column *argument)
{
    Expr draft =
        *(argument ? expr_format(arena, "%s(%C)", name, argument) : expr_format(arena, "count(*)"));
    draft.kind = EXPR_AGGREGATE;
    draft.aggregate = name;
    draft.type = aggregate_type(glossary, name, argument ? argument->type : (Type){0});
    return expr_make(arena, draft);
}

const Expr *
expr_with_arguments(Arena *arena, const Expr *expr, List arguments)
{
    Expr draft = *expr;
    draft.arguments = arguments;
    return expr_make(arena, draft);
}

Assignment *
assignment_new(Arena *arena, const Column *column, const Expr *value)
{
    Assignment *assignment = arena_make(arena, Assignment);
    *assignment = (Assignment){column, value};
    return assignment;
}

const Expr *
assignment_find(const List *assignments, const Column *column)
{
    for (int i = 0; i < assignments->count; i++)
        if (((Assignment *)assignments->items[i])->column == column)
            return ((Assignment *)assignments->items[i])->value;
    return NULL;
}

static bool
names_collation(const Expr *expr)
{
    for (int i = 0; i < expr->texts.count; i++)
        if (strstr(expr->texts.items[i], " COLLATE ") ||
            (i < expr->arguments.count && names_collation(expr->arguments.items[i])))
            return true;
    return false;
}

const Expr *
expr_as_output(Arena *arena, const Expr *value)
{
    return names_collation(value) ? expr_format(arena, "(SELECT %T)", value) : value;
}

const Expr *
expr_substitute(Arena *arena, const Expr *expr, const List *assignments)
{
    if (expr->kind == EXPR_COLUMN) {
        const Expr *value = assignment_find(assignments, expr->column);
        if (!value)
            return expr;
        value = expr_as_output(arena, value);
        return (expr->is_parenthesized ? with_parentheses : expr_parenthesize)(arena, value);
    }
    if (!expr->has_columns)
        return expr;
    return expr_with_arguments(arena, expr,
                               expr_substitute_all(arena, &expr->arguments, assignments));
}

List
expr_substitute_all(Arena *arena, const List *exprs, const List *assignments)
{
    List results = {0};
    for (int i = 0; i < exprs->count; i++)
        list_add(arena, &results, expr_substitute(arena, exprs->items[i], assignments));
    return results;
}

void
expr_add_columns(Arena *arena, const Expr *expr, List *columns)
{
    if (expr->kind == EXPR_COLUMN)
        list_add_once(arena, columns, expr->column);
    for (int i = 0; expr->has_columns && i < expr->arguments.count; i++)
        expr_add_columns(arena, expr->arguments.items[i], columns);
}

List
expr_columns(Arena *arena, const Expr *expr)
{
    List columns = {0};
    expr_add_columns(arena, expr, &columns);
    return columns;
}

bool
expr_is_over(const Expr *expr, const List *columns)
{
    for (int i = 0; expr->has_columns && i < expr->arguments.count; i++)
        if (!expr_is_over(expr->arguments.items[i], columns))
            return false;
    return expr->kind != EXPR_COLUMN || list_has(columns, expr->column);
}

bool
expr_equal(const Expr *a, const Expr *b)
{
    if (a->kind != b->kind || a->column != b->column || a->size != b->size ||
        a->texts.count != b->texts.count)
        return false;
    for (int i = 0; i < a->texts.count; i++)
        if (strcmp(a->texts.items[i], b->texts.items[i]) != 0)
            return false;
    for (int i = 0; i < a->arguments.count; i++)
        if (!expr_equal(a->arguments.items[i], b->arguments.items[i]))
            return false;
    return true;
}

int
expr_find(const List *exprs, const Expr *expr)
{
    for (int i = 0; i < exprs->count; i++)
        if (expr_equal(exprs->items[i], expr))
            return i;
    return -1;
}

static void
print(Arena *arena, const Expr *expr, ColumnNamer *namer, const void *context, List *pieces)
{
    if (expr->is_parenthesized)
        list_add(arena, pieces, "(");
    if (expr->kind == EXPR_COLUMN)
        list_add(arena, pieces, namer ? namer(context, expr->column) : expr->column->name);
    for (int i = 0; i < expr->texts.count; i++) {
        list_add(arena, pieces, expr->texts.items[i]);
        if (i < expr->arguments.count)
            print(arena, expr->arguments.items[i], namer, context, pieces);
    }
    if (expr->is_parenthesized)
        list_add(arena, pieces, ")");
}

const char *
expr_print(Arena *arena, const Expr *expr, ColumnNamer *namer, const void *context)
{
    List pieces = {0};
    print(arena, expr, namer, context, &pieces);
    return list_join(arena, &pieces, "");
}

Assignment *
assignment_named(Arena *arena, const Expr *value)
{
    const char *name = expr_print(arena, value, NULL, NULL);
    if (strlen(name) > LONGEST_NAME)
        name = arena_printf(arena, "%.*s...", (int)strcspn(name + 1, " '\"") + 1, name);
    return assignment_new(arena, column_new(arena, name, value->type), value);
}
