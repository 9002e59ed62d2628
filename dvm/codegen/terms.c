/* The names and small pieces of SQL that rules are written in. */
#include <string.h>

#include "dvm/codegen/rule.h"

const char *
term_alias(const Program *program, const Input *input)
{
    return sql_format(program->arena, input->use ? "s%d_%d$" : "s%d$", input->stage->number,
                      input->use + 1);
}

const char *
term_rows(const Program *program, const Input *input)
{
    return sql_format(program->arena, "%s %s", program_view(program, input->stage),
                      term_alias(program, input));
}

/* A NULL of a field's very type. */
const char *
term_null(const Program *program, const Field *field)
{
    return sql_format(program->arena, "(NULL::%s).c%d", program_view(program, field->stage),
                      field->number);
}

const char *
term_variable_name(const Program *program, const Stage *stage, const char *name)
{
    return sql_format(program->arena, "%s_%d", name, stage->number);
}

/* Declares a variable of a stage, if that is not yet done, and returns its name. */
const char *
term_variable(Program *program, const Stage *stage, const char *name, const char *type)
{
    name = term_variable_name(program, stage, name);
    const char *declaration = sql_format(program->arena, "%s %s;", name, type);
    if (list_find(&program->variables, declaration) < 0)
        list_add(program->arena, &program->variables, declaration);
    return name;
}

typedef struct Scope {
    const Program *program;
    const Stage *stage;
    const Input *input; /* if only one is meant */
} Scope;

static const char *
name_column(const void *context, const Column *column)
{
    const Scope *scope = context;
    const Input *input = scope->input ? scope->input : stage_input_with(scope->stage, column);
    return sql_format(scope->program->arena, "%s.c%d", term_alias(scope->program, input),
                      input_field(input, column)->number);
}

const char *
term_value(const Program *program, const Stage *stage, const Expr *expr)
{
    return expr_print(program->arena, expr, name_column, &(Scope){program, stage, NULL});
}

const char *
term_value_over(const Program *program, const Input *input, const Expr *expr)
{
    return expr_print(program->arena, expr, name_column, &(Scope){program, NULL, input});
}

/* All of a stage's conditions. */
const char *
term_condition(const Program *program, const Stage *stage)
{
    return term_value(program, stage, expr_connect(program->arena, EXPR_AND, &stage->conditions));
}

/* A stage's select list, with a comma after each item. `computed` is a field with no value. */
const char *
term_outputs(const Program *program, const Stage *stage, const char *computed)
{
    List items = {0};
    for (int i = 0; i < stage->fields.count; i++) {
        const Field *column = stage->fields.items[i];
        list_add(program->arena, &items,
                 sql_format(program->arena, "%s AS c%d, ",
                            column->value ? term_value(program, stage, column->value) : computed,
                            column->number));
    }
    return list_join(program->arena, &items, "");
}

Terms
terms_own(const Program *program, const List *columns, const char *prefix)
{
    Terms terms = {0};
    for (int i = 0; i < columns->count; i++) {
        const Field *column = columns->items[i];
        list_add(program->arena, &terms.fields, column);
        list_add(program->arena, &terms.texts,
                 sql_format(program->arena, "%sc%d", prefix, column->number));
    }
    return terms;
}

/* The names of columns, with a comma after each. */
const char *
term_names(const Program *program, const List *columns, const char *prefix)
{
    List names = terms_own(program, columns, prefix).texts;
    list_add(program->arena, &names, "");
    return list_join(program->arena, &names, ", ");
}

/* Fields of an input, as its reader names them. */
Terms
terms_read(const Program *program, const Input *input, const List *fields)
{
    return terms_own(program, fields,
                     sql_format(program->arena, "%s.", term_alias(program, input)));
}

Terms
terms_of_columns(const Program *program, const Input *input, const List *columns)
{
    List fields = {0};
    for (int i = 0; i < columns->count; i++)
        list_add(program->arena, &fields, input_field(input, columns->items[i]));
    return terms_read(program, input, &fields);
}

Terms
terms_input_keys(const Program *program, const Stage *stage)
{
    List columns = {0};
    for (int i = 0; i < stage->keys.count; i++)
        list_add(program->arena, &columns, ((Field *)stage->keys.items[i])->value->column);
    return columns.count ? terms_of_columns(program, stage->input, &columns) : (Terms){0};
}

const char *
terms_list(const Program *program, Terms terms)
{
    return list_join(program->arena, &terms.texts, ", ");
}

List
terms_hashable(const Program *program, Terms terms)
{
    List hashable = {0};
    for (int i = 0; i < terms.texts.count; i++)
        if (((Field *)terms.fields.items[i])->type.hashable)
            list_add(program->arena, &hashable, terms.texts.items[i]);
    return hashable;
}

/* Equal values have the same hash, and NULLs do. An index serves only this very expression. */
const char *
term_hash(const Program *program, const List *values)
{
    return values->count ? sql_format(program->arena, "hash_record_extended(ROW(%s), 0)",
                                      list_join(program->arena, values, ", "))
                         : "0::bigint";
}

/* Types with no hash are left out. */
const char *
terms_hash(const Program *program, Terms terms)
{
    List hashable = terms_hashable(program, terms);
    return term_hash(program, &hashable);
}

const char *
terms_spelling(const Program *program, const char *values)
{
    return sql_format(program->arena, "(ROW(%s)::text COLLATE \"C\")", values);
}

/* What must be equal for keys to be the same. With `keys` NULL, all are exact. */
List
terms_identity(const Program *program, Terms terms, const List *keys)
{
    List identity = {0};
    for (int i = 0; i < terms.texts.count; i++) {
        const ColumnType *type = &((Field *)terms.fields.items[i])->type;
        if (type->comparable)
            list_add(program->arena, &identity, terms.texts.items[i]);
        if (type->equal_may_differ && (!keys || ((Field *)keys->items[i])->is_exact_key))
            list_add(program->arena, &identity, terms_spelling(program, terms.texts.items[i]));
    }
    return identity;
}

/* Comparing records uses each type's own equality, and takes two NULLs for equal. */
static const char *
are_identical(const Program *program, Terms a, Terms b, const List *keys)
{
    List identities[] = {terms_identity(program, a, keys), terms_identity(program, b, keys)};
    return sql_format(program->arena, "record_eq(ROW(%s), ROW(%s))",
                      list_join(program->arena, &identities[0], ", "),
                      list_join(program->arena, &identities[1], ", "));
}

const char *
terms_match(const Program *program, Terms a, Terms b, const List *keys)
{
    return a.texts.count ? sql_format(program->arena, "%s = %s AND %s", terms_hash(program, a),
                                      terms_hash(program, b), are_identical(program, a, b, keys))
                         : "true";
}

/*
 * While an old snapshot is open, an index keeps every version of a row, oldest first. This
 * condition and order read it backwards, and so find the present one at once. With = there would be
 * no order.
 */
const char *
term_newest(const Program *program, const char *stored, const char *value, const char *test)
{
    return sql_fill(
        program->arena,
        "${stored} OPERATOR(pg_catalog.>=) ${value} AND ${stored} OPERATOR(pg_catalog.<=) ${value}\n"
        "        AND ${test} ORDER BY ${stored} DESC",
        {"stored", stored}, {"value", value}, {"test", test});
}

/* As terms_match, but all that follows WHERE, to find one row of a state table. */
const char *
terms_find(const Program *program, Terms stored, Terms wanted, const List *keys)
{
    return terms_hashable(program, stored).count
               ? term_newest(program, terms_hash(program, stored), terms_hash(program, wanted),
                             are_identical(program, stored, wanted, keys))
               : terms_match(program, stored, wanted, keys);
}

/* Line breaks inside quotes are the user's, and stay as they are. */
const char *
term_indent(const Program *program, const char *text)
{
    Arena *arena = program->arena;
    List lines = {0};
    const char *line = text;
    Lexer lexer = lexer_start(text, strlen(text));
    for (;;) {
        const char *gap = lexer.next;
        Token token = lexer_next(&lexer);
        for (; token.kind != TOKEN_END && gap < token.start; gap++) {
            if (*gap == '\n') {
                list_add(arena, &lines, arena_strndup(arena, line, (size_t)(gap - line)));
                line = gap + 1;
            }
        }
        if (token.kind == TOKEN_END)
            break;
    }
    list_add(arena, &lines, line);
    return sql_format(arena, "    %s", list_join(arena, &lines, "\n    "));
}

const char *
term_if(const Program *program, const char *condition, const char *statements)
{
    return sql_format(program->arena, "IF %s THEN\n%sEND IF;\n", condition,
                      term_indent(program, statements));
}

static const char CUSTOM_PLANS[] = "SET LOCAL plan_cache_mode = force_custom_plan;\n";
static const char ANY_METHOD[] =
    "SET LOCAL enable_seqscan = on; SET LOCAL enable_bitmapscan = on; SET LOCAL enable_sort = on;\n";
static const char ANY_SCAN[] = "SET LOCAL enable_seqscan = on; SET LOCAL enable_bitmapscan = on;\n";
static const char AS_BEFORE[] =
    "SET LOCAL plan_cache_mode = force_generic_plan;\n"
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;\n";

/*
 * Most statements only pass arrays along and probe our own indexes, and keep one plan for good.
 * Those that read the user's tables do so only while `few` holds. Otherwise, and if it is NULL,
 * they are planned for the sizes at hand.
 */
const char *
term_scanning(const Program *program, const char *few, const char *statements)
{
    Arena *arena = program->arena;
    return sql_format(arena, "%s%s%s%s",
                      few ? term_if(program, sql_format(arena, "NOT (%s)", few), CUSTOM_PLANS)
                          : CUSTOM_PLANS,
                      ANY_METHOD, statements, AS_BEFORE);
}

/*
 * The same for a term of a join. Where an index serves every lookup, the cached plan uses those,
 * whatever it expects. It never sorts, which is cheap only for as few rows as it may expect.
 */
const char *
term_joining(const Program *program, const char *few, bool may_scan, const char *statements)
{
    Arena *arena = program->arena;
    const char *many = sql_format(arena, "NOT (%s)", few);
    return sql_format(arena, "%s%s%s%s",
                      term_if(program, many, sql_format(arena, "%s%s", CUSTOM_PLANS, ANY_METHOD)),
                      may_scan ? ANY_SCAN : "", statements,
                      may_scan ? AS_BEFORE : term_if(program, many, AS_BEFORE));
}

/* A test that a count is low enough for planning to cost more than a good plan would save. */
const char *
term_few(const Program *program, const char *count)
{
    return sql_format(program->arena, "%s <= 2000", count);
}

const char *
term_if_else(const Program *program, const char *condition, const char *statements,
             const char *otherwise)
{
    return sql_format(program->arena, "IF %s THEN\n%sELSE\n%sEND IF;\n", condition,
                      term_indent(program, statements), term_indent(program, otherwise));
}

/* An item of FROM with the rows of a query, which the server may then run in parallel. */
const char *
term_in_parallel(const Program *program, const char *type, const char *query)
{
    return sql_format(program->arena, "freshet.in_parallel(NULL::%s, %B)", type, query);
}
