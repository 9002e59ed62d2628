/* The names and small pieces of SQL that rules are written in. */
#include <string.h>

#include "dvm/codegen/rule.h"

const char *
term_alias(const Program *program, const Stage *stage)
{
    return sql_format(program->arena, "s%d$", stage->number);
}

const char *
term_rows(const Program *program, Stage *stage)
{
    return sql_format(program->arena, "%s %s", program_view(program, stage),
                      term_alias(program, stage));
}

/* Declares a variable of a stage, if that is not yet done, and returns its name. */
const char *
term_variable(Program *program, const Stage *stage, const char *name, const char *type)
{
    name = sql_format(program->arena, "%s_%d", name, stage->number);
    const char *declaration = sql_format(program->arena, "%s %s;", name, type);
    if (list_find(&program->variables, declaration) < 0)
        list_add(program->arena, &program->variables, declaration);
    return name;
}

const char *
term_value(const Program *program, const Stage *stage, const Fragment *fragment)
{
    Arena *arena = program->arena;
    List texts = {0};
    for (int i = 0; i < fragment->pieces.count; i++) {
        const Piece *piece = fragment->pieces.items[i];
        const char *text = piece->text;
        if (piece->as_null) {
            const Column *column = column_real(arena, piece->column);
            text = sql_format(arena, "(NULL::%s).c%d", program_view(program, column->stage),
                              column->number);
        } else if (piece->column) {
            Column *column = stage_read(arena, stage, piece->column);
            text = sql_format(arena, "%s.c%d", term_alias(program, column->stage),
                              column_real(arena, column)->number);
        }
        list_add(arena, &texts, text);
    }
    return list_join(arena, &texts, "");
}

/* A stage's select list, with a comma after each item. `computed` is a column with no value. */
const char *
term_outputs(const Program *program, const Stage *stage, const char *computed)
{
    List items = {0};
    for (int i = 0; i < stage->kept.count; i++) {
        const Column *column = stage->kept.items[i];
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
        Column *column = column_real(program->arena, columns->items[i]);
        list_add(program->arena, &terms.columns, column);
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

/* Each of the fragments must be a column. */
Terms
terms_read(const Program *program, const Stage *stage, const List *fragments)
{
    Arena *arena = program->arena;
    Terms terms = {0};
    for (int i = 0; i < fragments->count; i++) {
        Column *column = stage_read(arena, stage, fragment_column(fragments->items[i]));
        list_add(arena, &terms.columns, column_real(arena, column));
        list_add(arena, &terms.texts, term_value(program, stage, fragments->items[i]));
    }
    return terms;
}

Terms
terms_input_keys(const Program *program, const Stage *stage)
{
    List values = stage_key_values(program->arena, stage);
    return terms_read(program, stage, &values);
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
        if (((Column *)terms.columns.items[i])->type.hashable)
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
        const ColumnType *type = &((Column *)terms.columns.items[i])->type;
        if (type->comparable)
            list_add(program->arena, &identity, terms.texts.items[i]);
        if (type->loose && (!keys || ((Column *)keys->items[i])->exact))
            list_add(program->arena, &identity, terms_spelling(program, terms.texts.items[i]));
    }
    return identity;
}

/* Comparing records uses each type's own equality, and takes two NULLs for equal. */
const char *
terms_match(const Program *program, Terms a, Terms b, const List *keys)
{
    if (!a.texts.count)
        return "true";
    List identities[] = {terms_identity(program, a, keys), terms_identity(program, b, keys)};
    return sql_format(program->arena, "%s = %s AND record_eq(ROW(%s), ROW(%s))",
                      terms_hash(program, a), terms_hash(program, b),
                      list_join(program->arena, &identities[0], ", "),
                      list_join(program->arena, &identities[1], ", "));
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

/*
 * Most statements only pass arrays along and probe our own indexes, and keep one plan for good.
 * Those that read the user's tables do so only while `few` holds. Otherwise, and if it is NULL,
 * they are planned for the sizes at hand.
 */
const char *
term_scanning(const Program *program, const char *few, const char *statements)
{
    static const char custom[] = "SET LOCAL plan_cache_mode = force_custom_plan;\n";
    Arena *arena = program->arena;
    return sql_format(arena,
                      "%sSET LOCAL enable_seqscan = on; SET LOCAL enable_bitmapscan = on;\n%s"
                      "SET LOCAL plan_cache_mode = force_generic_plan;"
                      " SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;\n",
                      few ? term_if(program, sql_format(arena, "NOT (cached AND %s)", few), custom)
                          : custom,
                      statements);
}

/* A test that a count is low enough for planning to cost more than a good plan would save. */
const char *
term_few(const Program *program, const char *count)
{
    return sql_format(program->arena, "%s <= 500", count);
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
