/*
 * A selection is a test on keys that passes all the affected ones. It may pass a few more, which
 * does no harm while old and new rows are chosen by the same test. It is a list of values for each
 * key column, since the server takes such a test into any subquery, and on to any index.
 */
#include "dvm/codegen/rule.h"

static const char *
variable(Program *program, const Stage *stage)
{
    return term_variable(program, stage, "keys", "record");
}

/* `query` gives the affected keys, as the columns `keys` under their own names. */
const char *
selection_gather(Program *program, const Stage *stage, const List *keys, const char *query)
{
    Arena *arena = program->arena;
    Terms terms = terms_own(program, keys, "");
    List lists = {0};
    for (int i = 0; i < keys->count; i++)
        if (((Field *)terms.fields.items[i])->type.equals)
            list_add(arena, &lists,
                     sql_format(arena,
                                ",\n    array_agg(DISTINCT %s) AS values%d,"
                                " bool_or(%s IS NULL) AS null%d",
                                terms.texts.items[i], i, terms.texts.items[i], i));
    return sql_format(arena,
                      "SELECT count(*) > 0 AS found, array_agg(DISTINCT %s) AS hashes%s\n"
                      "INTO %s FROM (\n%s) x$;\n",
                      terms_hash(program, terms), list_join(arena, &lists, ""),
                      variable(program, stage), term_indent(program, query));
}

const char *
selection_found(Program *program, const Stage *stage)
{
    return sql_format(program->arena, "%s.found", variable(program, stage));
}

/* Whether the keys are few, and none has a NULL. */
const char *
selection_is_plain(Program *program, const Stage *stage, Terms terms)
{
    Arena *arena = program->arena;
    const char *keys = variable(program, stage);
    List tests = {0};
    list_add(arena, &tests, term_few(program, sql_format(arena, "cardinality(%s.hashes)", keys)));
    for (int i = 0; i < terms.texts.count; i++)
        if (((Field *)terms.fields.items[i])->type.equals)
            list_add(arena, &tests, sql_format(arena, "NOT %s.null%d", keys, i));
    return list_join(arena, &tests, " AND ");
}

const char *
selection_test(Program *program, const Stage *stage, Terms terms, SelectionForm form)
{
    static const char *const forms[] = {
        [SELECT_ANY] =
            "(${x} ${equals} ANY (${keys}.values${n}) OR ${keys}.null${n} AND ${x} IS NULL)",
        [SELECT_BY_HASH] = ("(${x} ${equals} ANY (SELECT unnest(${keys}.values${n}))"
                            " OR ${keys}.null${n} AND ${x} IS NULL)"),
        [SELECT_PLAIN] = "${x} ${equals} ANY (${keys}.values${n})"};
    Arena *arena = program->arena;
    const char *keys = variable(program, stage);
    List tests = {0};
    for (int i = 0; i < terms.texts.count; i++) {
        const char *equals = ((Field *)terms.fields.items[i])->type.equals;
        if (equals)
            list_add(arena, &tests,
                     sql_fill(arena, forms[form], {"x", terms.texts.items[i]}, {"equals", equals},
                              {"keys", keys}, {"n", sql_format(arena, "%d", i)}));
    }
    if (form == SELECT_BY_HASH || terms.texts.count > 1 || !tests.count)
        list_add(arena, &tests,
                 sql_format(arena, "%s = ANY (%s.hashes)", terms_hash(program, terms), keys));
    return list_join(arena, &tests, "\n    AND ");
}
