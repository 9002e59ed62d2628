/*
 * A source with no triggers is read through a copy of the columns in use. Its delta is how it
 * differs from that copy: under the keys that the proxy logged, or everywhere.
 */
#include "dvm/codegen/rule.h"

static const char *
define(Program *program, Stage *stage)
{
    return source_rows(program, stage, "n");
}

/* Logged keys are text, and are read as rows of this view. */
static const char *
key_type(const Program *program, const Stage *stage)
{
    return program_relation(program, sql_format(program->arena, "%d_keys", stage->number));
}

const char *
source_copy_define_keys(const Program *program, const Stage *stage)
{
    return sql_format(
        program->arena, "CREATE VIEW %s AS SELECT %s FROM %s", key_type(program, stage),
        terms_list(program, terms_own(program, &stage->keys, "")), state_name(program, stage));
}

static const char *
compare(Program *program, Stage *stage, const char *from, const char *among)
{
    Arena *arena = program->arena;
    Target target = state_target(program, stage);
    const char *rows = sql_format(arena, "SELECT ROW(x$.*)::%s AS r FROM %s", target.name, from);
    return sql_format(arena, "%s\nSELECT %s, (SELECT count(*) FROM pairs)\nINTO %s, differing;\n",
                      store_difference(program, target, rows, among), state_delta(program, stage),
                      delta_name(program, stage));
}

/* NULL if some key's type has no operator by which the source's index would find it. */
static const char *
key_test(const Program *program, const Stage *stage)
{
    List tests = {0};
    for (int i = 0; i < stage->keys.count; i++) {
        const Field *key = stage->keys.items[i];
        if (!key->type.equals)
            return NULL;
        list_add(program->arena, &tests,
                 sql_format(program->arena, "x$.c%d %s key$.c%d", key->number, key->type.equals,
                            key->number));
    }
    return list_join(program->arena, &tests, " AND ");
}

static const char *
compare_keys(Program *program, Stage *stage, const char *keys, const char *test)
{
    Arena *arena = program->arena;
    const char *from =
        sql_format(arena, "unnest(%s) key$, LATERAL (SELECT * FROM (%s) x$ WHERE %s OFFSET 0) x$",
                   keys, define(program, stage), test);
    const char *among =
        sql_format(arena,
                   "state$.ctid = ANY (ARRAY(SELECT x$.t FROM unnest(%s) key$, LATERAL (\n"
                   "                SELECT x$.ctid AS t FROM %s x$ WHERE %s OFFSET 0) x$))",
                   keys, state_name(program, stage),
                   terms_match(program, terms_own(program, &stage->keys, "x$."),
                               terms_own(program, &stage->keys, "key$."), &stage->keys));
    return compare(program, stage, from, among);
}

/* A key with a NULL in it stands for rows that could not be named. */
static const char *
follow_keys(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const char *test = key_test(program, stage);
    const char *type = key_type(program, stage);
    const char *keys = term_variable(program, stage, "keys", sql_format(arena, "%s[]", type));
    return sql_fill(
        arena,
        "SELECT consumed + count(*), count(*) > budget OR COALESCE(bool_or(${unnamed}), false),\n"
        "    array_agg(DISTINCT k)\n"
        "INTO consumed, astray, ${keys}\n"
        "FROM (SELECT key::${type} AS k FROM ${owner_schema:I}.${read:I}(since, own_xid, own_step,"
        " budget + 1) OFFSET 0) x$;\n"
        "${comparison}",
        {"unnamed", test ? "NOT (k IS NOT NULL)" : "true"}, {"keys", keys}, {"type", type},
        {"owner_schema", program->owner_schema},
        {"read", arena_printf(arena, "%s#read", stage->source.log)},
        {"comparison",
         test ? term_if(program, sql_format(arena, "%s IS NOT NULL AND NOT astray", keys),
                        compare_keys(program, stage, keys, test))
              : ""});
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const Relation *relation = stage->source.relation;
    const char *name = sql_format(arena, "%I.%I", relation->schema, relation->name);
    const char *everything = sql_format(
        arena,
        "%sreread := true;\nIF differing > budget THEN PERFORM freshet.too_large(); END IF;\n"
        "IF NOT astray THEN unlogged := unlogged + differing; END IF;\n",
        term_scanning(
            program, NULL,
            compare(program, stage, sql_format(arena, "(%s) x$", define(program, stage)), "true")));
    return sql_format(
        arena, "%s%s", stage->keys.count ? follow_keys(program, stage) : "astray := false;\n",
        term_if(program, sql_format(arena, "astray OR %L::regclass = ANY (uncaptured)", name),
                everything));
}

const Rule source_copy_rule = {"source copy", "its whole input", .define = define, .apply = apply};
const Rule keyed_source_copy_rule = {"source copy and key log", "the change", .define = define,
                                     .apply = apply};
