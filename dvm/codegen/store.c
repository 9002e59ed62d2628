/* Writes changes to a table. Each function returns the WITH list of one statement. */
#include "dvm/codegen/rule.h"

static const char *
hash(const Program *program, const List *columns, const char *prefix)
{
    List fields = {0};
    for (int i = 0; i < columns->count; i++)
        list_add(program->arena, &fields,
                 sql_format(program->arena, "%s%s", prefix, columns->items[i]));
    return term_hash(program, &fields);
}

static const char *
same_key(const Program *program, Target target, const char *one, const char *other)
{
    List tests = {0};
    for (int i = 0; i < target.hashed.count; i++)
        list_add(program->arena, &tests,
                 sql_format(program->arena, "%s%s OPERATOR(pg_catalog.=) %s%s", one,
                            target.hashed.items[i], other, target.hashed.items[i]));
    return list_join(program->arena, &tests, " AND ");
}

/* The condition by which the table's index finds the stored row x$ for a row c$.r. */
static const char *
lookup(const Program *program, Target target)
{
    const char *indexed = target.is_unique ? same_key(program, target, "x$.", "(c$.r).")
                                           : sql_format(program->arena, "%s = %s",
                                                        hash(program, &target.hashed, "x$."),
                                                        hash(program, &target.hashed, "(c$.r)."));
    return sql_format(program->arena, "%s AND record_image_eq(x$.*, c$.r)", indexed);
}

/*
 * Reads "pairs": the row "before" at address t, if any, becomes the row "after", if it stays.
 * Each write waits for the one before it, so that a unique index sees rows leave first.
 */
const char *
store_pairs(const Program *program, Target target)
{
    Arena *arena = program->arena;
    List assignments = {0};
    for (int i = 0; i < target.columns.count; i++)
        list_add(arena, &assignments,
                 sql_format(arena, "%s = (p$.after).%s", target.columns.items[i],
                            target.columns.items[i]));
    const char *update = sql_format(
        arena,
        "UPDATE ONLY %s x$ SET %s FROM pairs p$\n"
        "    WHERE x$.ctid = p$.t AND p$.stays AND record_image_ne(p$.before, p$.after)\n"
        "        AND (SELECT count(*) FROM deleted) >= 0 RETURNING 1",
        target.name, list_join(arena, &assignments, ", "));
    return sql_fill(arena,
                    "deleted AS (DELETE FROM ONLY ${table} x$ USING pairs p$\n"
                    "    WHERE x$.ctid = p$.t AND NOT p$.stays RETURNING 1),\n"
                    "updated AS (${update}),\n"
                    "inserted AS (INSERT INTO ${table} SELECT (after).* FROM pairs\n"
                    "    WHERE t IS NULL AND stays AND (SELECT count(*) FROM updated) >= 0)",
                    {"table", target.name},
                    {"update", assignments.count ? update : "TABLE deleted"});
}

/* Reads "gone" and "change". A row that leaves is updated into one that arrives with its key. */
static const char *
store_gone(const Program *program, Target target)
{
    if (target.checked)
        return sql_format(
            program->arena,
            "replaced AS MATERIALIZED (SELECT freshet.replace_rows(%L, ARRAY(SELECT t FROM gone),\n"
            "    ARRAY(SELECT r FROM change, generate_series(1, w)), %s))",
            target.name, target.in_place);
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

/*
 * A key has at most one row that leaves and one that arrives, so a join pairs them. The stored rows
 * are then looked up in the order of the index.
 */
static const char *
store_changes_by_key(const Program *program, Target target, const char *query)
{
    List order = {0};
    for (int i = 0; i < target.hashed.count; i++)
        list_add(program->arena, &order,
                 sql_format(program->arena, "(o$.r).%s", target.hashed.items[i]));
    return sql_fill(
        program->arena,
        "WITH change AS MATERIALIZED (\n${query}),\n"
        "pairs AS MATERIALIZED (\n"
        "    SELECT (SELECT x$.ctid FROM ONLY ${table} x$\n"
        "            WHERE ${lookup} LIMIT 1) AS t,\n"
        "        r AS before, after, stays\n"
        "    FROM (SELECT o$.r, n$.r AS after, n$.w IS NOT NULL AS stays\n"
        "          FROM (SELECT * FROM change WHERE w < 0) o$\n"
        "          FULL JOIN (SELECT * FROM change WHERE w > 0) n$ ON ${same_key} AND ${in_place}\n"
        "          ORDER BY ${order}) c$),\n"
        "${writes}\n"
        "SELECT EXISTS (SELECT FROM change WHERE abs(w) > 1)\n"
        "    OR count(t) <> (SELECT count(*) FROM change WHERE w < 0) INTO astray FROM pairs;\n"
        "IF astray THEN RAISE 'a stored row is missing'; END IF;\n",
        {"query", term_indent(program, query)}, {"table", target.name},
        {"lookup", lookup(program, target)}, {"in_place", target.in_place},
        {"same_key", same_key(program, target, "(o$.r).", "(n$.r).")},
        {"order", list_join(program->arena, &order, ", ")},
        {"writes", store_pairs(program, target)});
}

/*
 * Applies weighted rows: `query` gives distinct rows r of the table's type, each with a weight w.
 */
const char *
store_changes(const Program *program, Target target, const char *query)
{
    if (target.is_unique && !target.checked)
        return store_changes_by_key(program, target, query);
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
        {"done", store_reader(target)}, {"lookup", lookup(program, target)},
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
