/*
 * f(c) over Scan(c) = d over Scan(d), where the scan itself computes d = f(c).
 *
 * If a query reads only small parts of a column that may be wide, those are logged in its place.
 * The source's writers then compute f. So it must be built in, unable to fail, and free of all
 * settings. It must also give NULL for NULL, as an outer join may lie in between.
 */
#include <string.h>

#include "dvm/optimize/pass.h"

static const struct {
    const char *types;
    const char *routines;
} EXTRACTORS[] = {
    {"jsonb", "-> #> ? ?| ?& @> jsonb_typeof"},
    {"text", "length char_length character_length octet_length left right"},
    {"bytea", "octet_length"},
};

typedef struct Rewrite {
    Arena *arena;
    const Column *wide;
    List parts; /* of Assignment */
} Rewrite;

static bool
is_plain_constant(const Expr *expr)
{
    return expr->kind == EXPR_CONST && type_is(expr->type, "int4 text _text jsonb") &&
           !strstr(expr->texts.items[0], "NULL");
}

static bool
extracts(const Expr *expr, const Column *wide)
{
    if (expr->kind != EXPR_CALL || !expr->arguments.count || !expr->type.data ||
        expr->type.collation || !name_among(expr->routine->schema, "pg_catalog"))
        return false;
    const Expr *first = expr->arguments.items[0];
    bool is_listed = false;
    for (size_t i = 0; i < sizeof EXTRACTORS / sizeof *EXTRACTORS; i++)
        is_listed |= type_is(first->type, EXTRACTORS[i].types) &&
                     name_among(expr->routine->name, EXTRACTORS[i].routines);
    for (int i = 1; i < expr->arguments.count; i++)
        is_listed &= is_plain_constant(expr->arguments.items[i]);
    return is_listed && (first->column == wide || extracts(first, wide));
}

/* The text of an expression before its one column, or after it. */
static const char *
text_around(Arena *arena, const Expr *expr, bool is_after)
{
    const char *bracket = !expr->is_parenthesized ? "" : is_after ? ")" : "(";
    if (expr->kind == EXPR_COLUMN)
        return bracket;
    const char *inner = text_around(arena, expr->arguments.items[0], is_after);
    if (!is_after)
        return arena_printf(arena, "%s%s%s", bracket, (const char *)expr->texts.items[0], inner);
    Expr rest = *expr;
    rest.is_parenthesized = false;
    rest.texts = (List){.items = expr->texts.items + 1, .count = expr->texts.count - 1};
    rest.arguments = (List){.items = expr->arguments.items + 1, .count = expr->arguments.count - 1};
    return arena_printf(arena, "%s%s%s", inner, expr_print(arena, &rest, NULL, NULL), bracket);
}

static const Expr *
part_for(Rewrite *rewrite, const Expr *value)
{
    Arena *arena = rewrite->arena;
    value = expr_parenthesize(arena, value);
    for (int i = 0; i < rewrite->parts.count; i++) {
        const Assignment *part = rewrite->parts.items[i];
        if (expr_equal(part->value, value))
            return expr_column(arena, part->column);
    }
    Attribute *attribute = arena_make(arena, Attribute);
    *attribute = *rewrite->wide->attribute;
    attribute->before = text_around(arena, value, false);
    attribute->after = text_around(arena, value, true);
    attribute->argument_type = rewrite->wide->type.data->base;
    attribute->result_type = value->type.data->base;
    Column *column = column_new(arena, expr_print(arena, value, NULL, NULL), value->type);
    column->attribute = attribute;
    list_add(arena, &rewrite->parts, assignment_new(arena, column, value));
    return expr_column(arena, column);
}

/*
 * Printing a jsonb can fail, as its text may be far larger than itself. So for ->> and #>>, this
 * gives the call of -> or #> that finds the same part. For anything else, it gives NULL.
 */
static const Expr *
before_printing(Arena *arena, const Expr *expr)
{
    if (expr->kind != EXPR_CALL || expr->arguments.count != 2 ||
        !name_among(expr->routine->name, "->> #>>"))
        return NULL;
    Routine *routine = arena_make(arena, Routine);
    *routine = *expr->routine;
    routine->name = arena_strndup(arena, routine->name, 2);
    Expr draft = *expr;
    draft.routine = routine;
    draft.type = ((Expr *)expr->arguments.items[0])->type;
    draft.texts = list_clone(arena, &expr->texts);
    draft.texts.items[1] = arena_printf(arena, " %s ", routine->name);
    return expr_make(arena, draft);
}

static const Expr *
replace(Rewrite *rewrite, const Expr *expr)
{
    if (!expr || !expr->has_columns || expr->kind == EXPR_COLUMN)
        return expr;
    if (extracts(expr, rewrite->wide))
        return part_for(rewrite, expr);
    const Expr *found = before_printing(rewrite->arena, expr);
    if (found && extracts(found, rewrite->wide)) {
        Expr printed =
            *expr_format(rewrite->arena, "(%E #>> '{}'::text[])", part_for(rewrite, found));
        printed.type = expr->type;
        return expr_make(rewrite->arena, printed);
    }
    List arguments = list_clone(rewrite->arena, &expr->arguments);
    bool same = true;
    for (int i = 0; i < arguments.count; i++) {
        arguments.items[i] = (void *)replace(rewrite, arguments.items[i]);
        same &= arguments.items[i] == expr->arguments.items[i];
    }
    return same ? expr : expr_with_arguments(rewrite->arena, expr, arguments);
}

static Rel
with_parts(Rewrite *rewrite, const Rel *rel)
{
    Arena *arena = rewrite->arena;
    Rel draft = *rel;
    draft.conditions = list_clone(arena, &rel->conditions);
    for (int i = 0; i < rel->conditions.count; i++)
        draft.conditions.items[i] = (void *)replace(rewrite, rel->conditions.items[i]);
    draft.assignments = list_clone(arena, &rel->assignments);
    for (int i = 0; i < rel->assignments.count; i++) {
        const Assignment *given = rel->assignments.items[i];
        draft.assignments.items[i] =
            assignment_new(arena, given->column, replace(rewrite, given->value));
    }
    return draft;
}

/* Finds the parts, and says whether nothing else of the column is read. */
static bool
find_parts(Rewrite *rewrite, const List *nodes)
{
    for (int i = 0; i < nodes->count; i++) {
        Rel draft = with_parts(rewrite, nodes->items[i]);
        List reads = rel_reads(rewrite->arena, &draft);
        if (list_has(&reads, rewrite->wide))
            return false;
    }
    return rewrite->parts.count;
}

/* The parts go wherever the column did. */
static const Rel *
step(void *context, const Rel *rel, const Rel *was)
{
    Rewrite *rewrite = context;
    Arena *arena = rewrite->arena;
    Rel draft = with_parts(rewrite, rel);
    List parts = assigned_columns(arena, &rewrite->parts);
    List columns = list_clone(arena, &was->columns);
    if (list_has(&columns, rewrite->wide))
        list_extend(arena, &columns, &parts);
    else if (rel_input_with(rel, rewrite->wide) < 0)
        return rel;
    draft.columns = columns;
    return rel_narrow(arena, rel_make(arena, draft), &columns);
}

/* A domain has an OID of its own, and could be dropped under the writers. */
static bool
may_be_wide(const Column *column)
{
    const DataType *type = column->type.data;
    return type && type->operand && strcmp(type->operand, type->oid) == 0 &&
           !column->type.collation && type_is(column->type, "jsonb text bytea");
}

const Rel *
log_expressions(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    List nodes = rel_nodes(arena, rel);
    List columns = {0};
    for (int i = 0; i < nodes.count; i++) {
        const Rel *node = nodes.items[i];
        for (int j = 0; node->kind == REL_SCAN && j < node->columns.count; j++)
            if (may_be_wide(node->columns.items[j]) &&
                !list_has(optimizer->outputs, node->columns.items[j]))
                list_add_once(arena, &columns, node->columns.items[j]);
    }
    for (int i = 0; i < columns.count; i++) {
        Rewrite rewrite = {arena, columns.items[i], {0}};
        if (!find_parts(&rewrite, &nodes))
            continue;
        rel = rel_rewrite(arena, rel, step, &rewrite);
        nodes = rel_nodes(arena, rel);
    }
    return rel;
}
