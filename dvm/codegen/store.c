/* Writes changes to a table. Each function returns the WITH list of one statement. */
#include "dvm/codegen/rule.h"

static List
prefixed(const Program *program, const List *columns, const char *prefix)
{
    List fields = {0};
    for (int i = 0; i < columns->count; i++)
        list_add(program->arena, &fields,
                 sql_format(program->arena, "%s%s", prefix, columns->items[i]));
    return fields;
}

static const char *
hash(const Program *program, const List *columns, const char *prefix)
{
    List fields = prefixed(program, columns, prefix);
    return term_hash(program, &fields);
}

/* What follows WHERE to look up the rows x$ that have these values and pass a test. */
static const char *
indexed(const Program *program, Target target, const List *values, const char *test)
{
    Arena *arena = program->arena;
    if (!target.hashed.count)
        return test;
    if (!target.is_unique)
        return term_newest(program, hash(program, &target.hashed, "x$."),
                           term_hash(program, values), test);
    if (target.hashed.count == 1)
        return term_newest(program, sql_format(arena, "x$.%s", target.hashed.items[0]),
                           values->items[0], test);
    List tests = {0};
    for (int i = 0; i < target.hashed.count; i++)
        list_add(arena, &tests,
                 sql_format(arena, "x$.%s OPERATOR(pg_catalog.=) %s", target.hashed.items[i],
                            list_at(values, i)));
    list_add(arena, &tests, test);
    return list_join(arena, &tests, " AND ");
}

/*
 * Reads "pairs": the row "before" at address t, if any, becomes the row "after", if it stays. It is
 * updated if the pair p$ satisfies `in_place`, and otherwise replaced. Each write waits for those
 * before it, so that a unique index sees rows leave first.
 */
static const char *
write_pairs(const Program *program, Target target, const char *in_place)
{
    Arena *arena = program->arena;
    List assignments = {0};
    for (int i = 0; i < target.columns.count; i++)
        list_add(arena, &assignments,
                 sql_format(arena, "%s = (p$.after).%s", target.columns.items[i],
                            target.columns.items[i]));
    const char *update =
        sql_format(arena,
                   "UPDATE ONLY %s x$ SET %s FROM pairs p$\n"
                   "    WHERE x$.ctid = p$.t AND %s AND record_image_ne(p$.before, p$.after)\n"
                   "        AND (SELECT count(*) FROM deleted) >= 0 RETURNING 1",
                   target.name, list_join(arena, &assignments, ", "), in_place);
    return sql_fill(
        arena,
        "deleted AS (DELETE FROM ONLY ${table} x$ USING pairs p$\n"
        "    WHERE x$.ctid = p$.t AND NOT ${in_place} RETURNING 1),\n"
        "updated AS (${update}),\n"
        "inserted AS (INSERT INTO ${table} SELECT (after).* FROM pairs p$\n"
        "    WHERE stays AND (t IS NULL OR NOT ${in_place}) AND (SELECT count(*) FROM updated) >= 0)",
        {"in_place", in_place}, {"table", target.name},
        {"update", assignments.count ? update : "TABLE deleted"});
}

const char *
store_pairs(const Program *program, Target target)
{
    return write_pairs(program, target, "p$.stays");
}

static const char *
replace_rows(const Program *program, Target target, const char *leaving, const char *arriving)
{
    return sql_format(program->arena,
                      "replaced AS MATERIALIZED (SELECT freshet.replace_rows(%L, ARRAY(%s),\n"
                      "    ARRAY(%s), %s))",
                      target.name, leaving, arriving, target.in_place);
}

/* Reads "gone" and "change". A row that leaves is updated into one that arrives with its key. */
static const char *
store_gone(const Program *program, Target target)
{
    if (target.checked)
        return replace_rows(program, target, "SELECT t FROM gone",
                            "SELECT r FROM change, generate_series(1, w)");
    return sql_fill(
        program->arena,
        "pairs AS MATERIALIZED (\n"
        "    SELECT g.t, g.r AS before, f.r AS after, f.n IS NOT NULL AS stays\n"
        "    FROM (SELECT *, row_number() OVER (PARTITION BY h) * (2 * (${in_place})::integer - 1)"
        " AS n\n"
        "          FROM (SELECT t, r, ${hash} AS h FROM gone) g) g\n"
        "    FULL JOIN (SELECT *, row_number() OVER (PARTITION BY h) AS n\n"
        "          FROM (SELECT r, ${hash} AS h, generate_series(1, w) FROM change WHERE w > 0) f) f"
        " USING (h, n)),\n"
        "${writes}",
        {"hash", hash(program, &target.hashed, "(r).")}, {"in_place", target.in_place},
        {"writes", store_pairs(program, target)});
}

/* A call in a WITH list is made only if something reads it. */
const char *
store_reader(Target target)
{
    return target.checked ? "(SELECT count(*) FROM replaced) = 1" : "true";
}

/* Whether rows can be sorted, and found in an index, by these fields. */
bool
store_can_upsert(const List *key)
{
    for (int i = 0; i < key->count; i++) {
        const ColumnType *type = &((Field *)key->items[i])->type;
        if (!type->equals || !type->hashable)
            return false;
    }
    return key->count;
}

/* The select list of an upsert: the columns of the target's index, and the row "after" or NULL for
 * none. */
const char *
store_key(const Program *program, Terms key, const char *after)
{
    List items = {0};
    for (int i = 0; i < key.texts.count; i++)
        list_add(program->arena, &items,
                 sql_format(program->arena, "%s AS k%d", key.texts.items[i], i + 1));
    return sql_format(program->arena, "%s, %s AS after", list_join(program->arena, &items, ", "),
                      after ? after : "NULL");
}

/* What follows WHERE to find the row x$ with these `values` of a key with the types of `key`. */
const char *
store_match(const Program *program, Target target, const List *key, const List *values)
{
    Arena *arena = program->arena;
    if (target.is_unique)
        return indexed(program, target, values, "true");
    bool is_exact = true;
    for (int i = 0; i < key->count; i++)
        is_exact &= !((Field *)key->items[i])->type.equal_may_differ;
    List stored = prefixed(program, &target.hashed, "x$.");
    return indexed(program, target, values,
                   sql_format(arena, "%s(ROW(%s), ROW(%s))",
                              is_exact ? "record_image_eq" : "record_eq",
                              list_join(arena, &stored, ", "), list_join(arena, values, ", ")));
}

/*
 * Gives each key of `query` the row that some of its upserts have, or else none. They are looked up
 * in the order of the index.
 */
const char *
store_upserts(const Program *program, Target target, const List *key, const char *query)
{
    Arena *arena = program->arena;
    List values = {0};
    for (int i = 0; i < key->count; i++)
        list_add(arena, &values, sql_format(arena, "c$.k%d", i + 1));
    const char *order = list_join(arena, &values, ", ");
    return sql_fill(
        arena,
        "WITH pairs AS MATERIALIZED (\n"
        "    SELECT t, before, after, stays, stays AND ${in_place} AS is_updated FROM (\n"
        "        SELECT DISTINCT ON (${order}) *, num_nulls(after) = 0 AS stays FROM (\n${query}) c$\n"
        "        ORDER BY ${order}, stays DESC) c$\n"
        "    LEFT JOIN LATERAL (SELECT x$.ctid AS t, (x$.*)::${table} AS before FROM ONLY ${table} x$\n"
        "        WHERE ${match} LIMIT 1) x$ ON true\n"
        "    WHERE COALESCE(record_image_ne(before, after), stays OR t IS NOT NULL)),\n"
        "${writes}",
        {"order", target.is_unique
                      ? order
                      : sql_format(arena, "%s, %s", term_hash(program, &values), order)},
        {"query", term_indent(program, term_indent(program, term_indent(program, query)))},
        {"table", target.name}, {"match", store_match(program, target, key, &values)},
        {"writes", target.checked
                       ? replace_rows(program, target, "SELECT t FROM pairs WHERE t IS NOT NULL",
                                      "SELECT after FROM pairs WHERE stays")
                       : write_pairs(program, target, "p$.is_updated")},
        {"in_place", target.in_place});
}

/*
 * Applies weighted rows: `query` gives distinct rows r of the table's type, each with a weight w.
 */
const char *
store_changes(const Program *program, Target target, const char *query)
{
    List values = prefixed(program, &target.hashed, "(c$.r).");
    return sql_fill(
        program->arena,
        "WITH change AS MATERIALIZED (\n${query}),\n"
        "gone AS MATERIALIZED (\n"
        "    SELECT x$.t, c$.r FROM change c$, LATERAL (\n"
        "        SELECT x$.ctid AS t FROM ONLY ${table} x$\n"
        "        WHERE ${lookup}\n"
        "        LIMIT greatest(-c$.w, 0)) x$\n"
        "    WHERE c$.w < 0),\n"
        "${writes}\n"
        "SELECT ${done} AND (SELECT count(*) FROM gone) <> COALESCE(-sum(w)::bigint, 0) INTO astray"
        " FROM change WHERE w < 0;\n"
        "IF astray THEN RAISE 'a stored row is missing'; END IF;\n",
        {"query", term_indent(program, query)}, {"table", target.name},
        {"done", store_reader(target)},
        {"lookup", indexed(program, target, &values, "record_image_eq(x$.*, c$.r)")},
        {"writes", store_gone(program, target)});
}

/*
 * Makes the rows that satisfy `among` equal to those of `query`, which gives rows r of that type.
 */
const char *
store_difference(const Program *program, Target target, const char *query, const char *among)
{
    return sql_fill(
        program->arena,
        "WITH change AS MATERIALIZED (\n"
        "    SELECT r, sum(w) AS w, array_agg(t) FILTER (WHERE w < 0) AS places FROM (\n"
        "        SELECT ${hash} AS h, * FROM (\n"
        "            SELECT r, 1 AS w, NULL::tid AS t FROM (${query}) x$\n"
        "            UNION ALL\n"
        "            SELECT (state$.*)::${table}, -1, state$.ctid FROM ONLY ${table} state$\n"
        "            WHERE ${among} OFFSET 0) x$) x$\n"
        "    GROUP BY h, r HAVING sum(w) <> 0 ORDER BY h, r USING *<),\n"
        "gone AS (SELECT unnest(places[1:-w]) AS t, r FROM change WHERE w < 0),\n"
        "${writes}",
        {"query", query}, {"among", among}, {"table", target.name},
        {"hash", hash(program, &target.hashable, "(r).")}, {"writes", store_gone(program, target)});
}
