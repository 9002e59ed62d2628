/* Writes changes to a table. Most functions return the WITH list of one statement. */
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
 * before it, so that a unique index sees rows leave first. Only if it `compares` does it read
 * "before", to skip the rows that stay the same.
 */
static const char *
write_pairs(const Program *program, Target target, const char *in_place, bool compares)
{
    Arena *arena = program->arena;
    List assignments = {0};
    for (int i = 0; i < target.columns.count; i++) {
        const char *column = target.columns.items[i];
        const char *value = i < target.updates.count ? target.updates.items[i] : NULL;
        list_add(arena, &assignments,
                 sql_format(arena, "%s = %s", column,
                            value ? value : sql_format(arena, "(p$.after).%s", column)));
    }
    const char *update = sql_format(arena,
                                    "UPDATE ONLY %s x$ SET %s FROM pairs p$\n"
                                    "    WHERE x$.ctid = p$.t AND %s%s\n"
                                    "        AND (SELECT count(*) FROM deleted) >= 0 RETURNING 1",
                                    target.name, list_join(arena, &assignments, ", "), in_place,
                                    compares ? " AND record_image_ne(p$.before, p$.after)" : "");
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
    return write_pairs(program, target, "p$.stays", true);
}

/* The same for pairs that have no "before". */
const char *
store_merges(const Program *program, Target target)
{
    return write_pairs(program, target, "p$.stays", false);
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

/* The columns of c$ that store_key() names. */
static List
key_values(const Program *program, const List *key)
{
    List values = {0};
    for (int i = 0; i < key->count; i++)
        list_add(program->arena, &values, sql_format(program->arena, "c$.k%d", i + 1));
    return values;
}

/* Reads "pairs", all of which differ, and which say whether each "is_updated". */
static const char *
write_differing(const Program *program, Target target)
{
    return target.checked ? replace_rows(program, target, "SELECT t FROM pairs WHERE t IS NOT NULL",
                                         "SELECT after FROM pairs WHERE stays")
                          : write_pairs(program, target, "p$.is_updated", false);
}

/*
 * Gives each key of `query` the row that some of its upserts have, or else none. They are looked up
 * in the order of the index.
 */
const char *
store_upserts(const Program *program, Target target, const List *key, const char *query)
{
    Arena *arena = program->arena;
    List values = key_values(program, key);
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
        {"writes", write_differing(program, target)}, {"in_place", target.in_place});
}

/* True only if two values differ. It reads neither. Their headers take from 0 to 4 bytes. */
static const char *
sizes_differ(const Program *program, const char *one, const char *other)
{
    return sql_fill(
        program->arena,
        "(abs(pg_column_size(${one}) - pg_column_size(${other})) > 4"
        " AND num_nonnulls(pg_column_compression(${one}), pg_column_compression(${other})) = 0) IS TRUE",
        {"one", one}, {"other", other});
}

/*
 * Gives each key c$ of `keys`, which are distinct, the `row` that the query `lookup` finds as r$,
 * or else none. It suits long values: forming a row would read and copy them, whereas a column
 * holds only their address. The planner reduces a field of "after" to its column.
 */
const char *
store_lookups(const Program *program, Target target, const List *key, const char *keys, Terms row,
              const char *lookup)
{
    Arena *arena = program->arena;
    List values = key_values(program, key);
    List tests = {0};
    for (int i = 0; i < row.texts.count; i++)
        if (!((Field *)row.fields.items[i])->type.most_bytes)
            list_add(arena, &tests,
                     sql_format(arena, "%s\n            OR ",
                                sizes_differ(program,
                                             sql_format(arena, "x$.%s", target.columns.items[i]),
                                             row.texts.items[i])));
    return sql_fill(
        arena,
        "WITH changed AS MATERIALIZED (\n"
        "    SELECT t, r$.* FROM (${keys}) c$\n"
        "    LEFT JOIN LATERAL (${lookup} LIMIT 1) r$ ON true\n"
        "    LEFT JOIN LATERAL (\n"
        "        SELECT x$.ctid AS t, CASE WHEN r$.w IS NULL THEN true ELSE\n"
        "            ${tests}record_image_ne((x$.*)::${table}, ROW(${row})::${table}) END AS differs\n"
        "        FROM ONLY ${table} x$ WHERE ${match} LIMIT 1) x$ ON true\n"
        "    WHERE COALESCE(differs, r$.w IS NOT NULL)),\n"
        "pairs AS NOT MATERIALIZED (\n"
        "    SELECT t, ROW(${row})::${table} AS after, w IS NOT NULL AS stays,\n"
        "        w IS NOT NULL AND ${in_place} AS is_updated FROM changed r$),\n"
        "${writes}",
        {"keys", keys}, {"lookup", lookup}, {"tests", list_join(arena, &tests, "")},
        {"table", target.name}, {"row", terms_list(program, row)},
        {"match", store_match(program, target, key, &values)}, {"in_place", target.in_place},
        {"writes", write_differing(program, target)});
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
