/*
 * Outer, semi and anti joins, from the current rows and the deltas of their two inputs, with no
 * state.
 */
#include "dvm/codegen/rule.h"

typedef struct Join {
    Program *program;
    Arena *arena;
    Stage *stage;
    const Input *sides[2];
    const char *on;
    const char *delta;
    List statements;
} Join;

static Terms
identical_terms(const Program *program, const Stage *stage, int side)
{
    return terms_read(program, stage_input(stage, side), &stage->join.identical[side]);
}

static bool
matches_identical(const Stage *stage)
{
    return stage->join.identical[0].count > 0;
}

static const char *
condition(const Program *program, const Stage *stage)
{
    const char *given = term_condition(program, stage);
    if (!matches_identical(stage))
        return given;
    return sql_format(program->arena, "%s AND (%s)",
                      terms_match(program, identical_terms(program, stage, 0),
                                  identical_terms(program, stage, 1), NULL),
                      given);
}

/* Whether a row of the result can have columns of both sides. */
static bool
pairs_rows(const Stage *stage)
{
    return stage->join.kind == JOIN_INNER || stage->join.kind == JOIN_LEFT ||
           stage->join.kind == JOIN_FULL;
}

/* The join of some left rows, an item of FROM, with the current right ones. */
static const char *
query(const Program *program, const Stage *stage, const char *left, const char *weight)
{
    static const char *const forms[] = {[JOIN_INNER] = "${left}\nJOIN ${right} ON ${on}",
                                        [JOIN_LEFT] = "${left}\nLEFT JOIN ${right} ON ${on}",
                                        [JOIN_FULL] = "${left}\nFULL JOIN ${right} ON ${on}",
                                        [JOIN_SEMI] = "${left}\nWHERE ${exists}",
                                        [JOIN_ANTI] = "${left}\nWHERE NOT ${exists}",
                                        [JOIN_MARK] = "${left}"};
    Arena *arena = program->arena;
    const char *right = term_rows(program, stage_input(stage, 1));
    const char *on = condition(program, stage);
    const char *exists = sql_format(arena, "EXISTS (SELECT FROM %s WHERE %s)", right, on);
    return sql_format(arena, "SELECT %s%s AS w\nFROM %s", term_outputs(program, stage, exists),
                      weight,
                      sql_fill(arena, forms[stage->join.kind], {"left", left}, {"right", right},
                               {"on", on}, {"exists", exists}));
}

static const char *
define(Program *program, Stage *stage)
{
    return query(program, stage, term_rows(program, stage->input), "1");
}

static bool
preserves(const Join *join, int side)
{
    return join->stage->join.kind == JOIN_FULL || (!side && join->stage->join.kind != JOIN_INNER);
}

static const char *
weight(const Join *join, int side)
{
    return sql_format(join->arena, "%s.w", term_alias(join->program, join->sides[side]));
}

static const char *
side_variable(const Join *join, const char *name, int side)
{
    return term_variable(join->program, join->stage,
                         arena_printf(join->arena, "%s_%s", name, side ? "right" : "left"),
                         sql_format(join->arena, "%s[] := '{}'",
                                    program_view(join->program, join->sides[side]->stage)));
}

static const char *
side_array(const Join *join, const char *array, int side)
{
    return sql_format(join->arena, "unnest(%s) %s", array,
                      term_alias(join->program, join->sides[side]));
}

static const char *
add_rows(const Join *join, const char *flag, const char *w, const char *from)
{
    const Program *program = join->program;
    return sql_format(join->arena, "%s := %s || %s;\n", join->delta, join->delta,
                      delta_array(program, join->stage,
                                  sql_format(join->arena, "SELECT %s%s AS w\nFROM %s",
                                             term_outputs(program, join->stage, flag), w, from)));
}

static void
add_if(Join *join, const char *test, const char *statements)
{
    list_add(join->arena, &join->statements, term_if(join->program, test, statements));
}

/* A side's current rows, as the other's delta looks them up. No index serves a null-safe match. */
static const char *
sought_rows(Join *join, int side)
{
    Program *program = join->program;
    const char *rows = term_rows(program, join->sides[side]);
    if (side || !matches_identical(join->stage))
        return rows;
    Terms keys = identical_terms(program, join->stage, 1);
    add_if(join, delta_any(program, join->sides[1]->stage),
           selection_gather(
               program, join->stage, &keys.fields,
               sql_format(join->arena, "SELECT * FROM %s", delta_rows(program, join->sides[1]))));
    return sql_format(
        join->arena, "(SELECT * FROM %s WHERE %s OFFSET 0) %s", rows,
        selection_test(program, join->stage, identical_terms(program, join->stage, 0), SELECT_ANY),
        term_alias(program, join->sides[0]));
}

/*
 * Each row that a changed partner matches, once, with weight 0. The server finds a semi join's rows
 * by index only through equalities. Otherwise each row is taken with the first partner it matches.
 */
static const char *
touched_rows(const Join *join, int side, const char *rows)
{
    const Program *program = join->program;
    const char *prefix = sql_format(join->arena, "%s.", term_alias(program, join->sides[side]));
    return sql_fill(
        join->arena,
        join->stage->join.only_equalities
            ? "SELECT ${names}0 FROM ${rows}\nWHERE EXISTS (SELECT FROM unnest(${delta}) ${other} WHERE ${on})"
            : "SELECT ${names}0 FROM ${rows}\n"
              "JOIN unnest(${delta}) WITH ORDINALITY ${other} ON ${on},\n"
              "LATERAL (SELECT ${other}.ordinality) first$\n"
              "WHERE NOT EXISTS (SELECT FROM unnest(${delta}) WITH ORDINALITY ${other}\n"
              "    WHERE ${on} AND ${other}.ordinality < first$.ordinality)",
        {"names", term_names(program, &join->sides[side]->stage->fields, prefix)}, {"rows", rows},
        {"delta", delta_name(program, join->sides[!side]->stage)},
        {"other", term_alias(program, join->sides[!side])}, {"on", join->on});
}

/* The terms in which the other side has changed. A preserved side keeps the rows that it met. */
static void
add_changed_partners(Join *join, int side)
{
    Program *program = join->program;
    Arena *arena = join->arena;
    const char *changed = delta_any(program, join->sides[!side]->stage);
    const char *changes = delta_rows(program, join->sides[!side]);
    if (preserves(join, side))
        list_add(arena, &join->statements,
                 sql_format(arena, "%s := '{}';\n", side_variable(join, "near", side)));
    if (!join->sides[!side]->stage->varies)
        return;
    const char *rows = sought_rows(join, side);
    if (preserves(join, side)) {
        const char *near = side_variable(join, "near", side);
        add_if(join, changed,
               sql_format(
                   arena, "%s := %s;\n", near,
                   delta_array(program, join->sides[side]->stage, touched_rows(join, side, rows))));
        rows = side_array(join, near, side);
    }
    if (pairs_rows(join->stage))
        add_if(join, changed,
               add_rows(join, NULL, weight(join, !side),
                        sql_format(arena, "%s\nJOIN %s ON %s", rows, changes, join->on)));
}

/*
 * The change in the rows that have no partner. A changed row (weight not 0) counts if it had none
 * before. A row that a changed partner touched (weight 0) counts if it lost or gained its last.
 * Partners are counted only for rows that have none but those that may be new. Those are found by a
 * binary search, since the server would charge each index probe for building a hash table.
 */
static void
add_unmatched(Join *join, int side)
{
    static const char *const flags[] = {[JOIN_SEMI] = "(VALUES (false, -1)) mark$ (flag, w)",
                                        [JOIN_ANTI] = "(VALUES (false, 1)) mark$ (flag, w)",
                                        [JOIN_MARK] =
                                            "(VALUES (false, 1), (true, -1)) mark$ (flag, w)"};
    Program *program = join->program;
    Arena *arena = join->arena;
    const Input *other = join->sides[!side];
    const char *own_alias = term_alias(program, join->sides[side]);
    const char *prefix = sql_format(arena, "%s.", term_alias(program, other));
    const char *alone = side_variable(join, "alone", side);
    const char *probes =
        sql_format(arena, "%s || %s", delta_name(program, join->sides[side]->stage),
                   side_variable(join, "near", side));
    const SqlPart parts[] = {
        {"alone", alone},
        {"arrived", term_variable(program, join->stage, "arrived", "record")},
        {"probes", probes},
        {"own", own_alias},
        {"type", program_view(program, join->sides[side]->stage)},
        {"rows", term_rows(program, other)},
        {"changes", delta_rows(program, other)},
        {"changed", delta_any(program, other->stage)},
        {"hash", terms_hash(program, terms_own(program, &other->stage->fields, prefix))},
        {"weight", weight(join, !side)},
        {"on", join->on},
        {"padding",
         pairs_rows(join->stage)
             ? sql_format(arena, "LEFT JOIN unnest(NULL::%s[]) %s ON false",
                          program_view(program, other->stage), term_alias(program, other))
             : sql_format(arena, "CROSS JOIN %s", flags[join->stage->join.kind])},
        {NULL, NULL}};
    const char *first = sql_fill_parts(
        arena,
        "SELECT array_agg(h ORDER BY h) AS hashes INTO ${arrived}\n"
        "FROM (SELECT ${hash} AS h FROM ${changes} WHERE w > 0) x$;\n"
        "${alone} := ARRAY(SELECT ROW(${own}.*)::${type} FROM unnest(${probes}) ${own}\n"
        "    WHERE NOT EXISTS (SELECT FROM ${rows} WHERE ${on}\n"
        "        AND (${arrived}.hashes IS NULL\n"
        "            OR ${arrived}.hashes[width_bucket(${hash}, ${arrived}.hashes)] IS DISTINCT FROM ${hash})));\n",
        parts);
    const char *from = sql_fill_parts(
        arena,
        "unnest(${alone}) WITH ORDINALITY ${own}\n"
        "LEFT JOIN (\n"
        "    SELECT ordinality, sum(present) AS present, sum(present - arrived) AS past FROM (\n"
        "        SELECT ${own}.ordinality, 1 AS present, 0 AS arrived\n"
        "        FROM unnest(${alone}) WITH ORDINALITY ${own} JOIN ${rows} ON ${on} WHERE ${changed}\n"
        "        UNION ALL SELECT ${own}.ordinality, 0, ${weight}\n"
        "        FROM unnest(${alone}) WITH ORDINALITY ${own} JOIN ${changes} ON ${on}) x$\n"
        "    GROUP BY 1) partners$ USING (ordinality)\n"
        "CROSS JOIN LATERAL (SELECT CASE ${own}.w\n"
        "    WHEN 0 THEN (COALESCE(present, 0) = 0)::integer - (COALESCE(past, 0) = 0)::integer\n"
        "    ELSE ${own}.w * (COALESCE(past, 0) = 0)::integer END AS w) lone$\n"
        "${padding}\nWHERE lone$.w <> 0",
        parts);
    const char *second = add_rows(join, "mark$.flag",
                                  pairs_rows(join->stage) ? "lone$.w" : "lone$.w * mark$.w", from);
    add_if(join, sql_format(arena, "cardinality(%s) > 0", probes),
           sql_format(arena, "%s%s", first,
                      term_if(program, sql_format(arena, "cardinality(%s) > 0", alone), second)));
}

static Join
join_of(Program *program, Stage *stage)
{
    return (Join){program,
                  program->arena,
                  stage,
                  {stage_input(stage, 0), stage_input(stage, 1)},
                  condition(program, stage),
                  delta_name(program, stage),
                  {0}};
}

static const char *
has_few_changes(const Join *join)
{
    const Program *program = join->program;
    return term_few(program,
                    sql_format(join->arena, "%s + %s", delta_size(program, join->sides[0]->stage),
                               delta_size(program, join->sides[1]->stage)));
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    Join join = join_of(program, stage);
    const char *left = delta_rows(program, join.sides[0]);
    const char *both = sql_format(arena, "%s AND %s", delta_any(program, join.sides[0]->stage),
                                  delta_any(program, join.sides[1]->stage));
    add_changed_partners(&join, 0);
    if (pairs_rows(stage)) {
        add_changed_partners(&join, 1);
        add_if(&join, both,
               add_rows(&join, NULL,
                        sql_format(arena, "-%s * %s", weight(&join, 0), weight(&join, 1)),
                        sql_format(arena, "%s\nJOIN %s ON %s", left,
                                   delta_rows(program, join.sides[1]), join.on)));
    } else if (stage->join.kind != JOIN_ANTI) {
        add_if(&join, delta_any(program, join.sides[0]->stage),
               add_rows(&join, "true", weight(&join, 0), left));
    }
    for (int side = 0; side < 2; side++)
        if (preserves(&join, side))
            add_unmatched(&join, side);

    /* With one side changed, an inner join pairs only rows that coexisted. */
    const char *consolidation = delta_consolidate(program, stage);
    const char *few = has_few_changes(&join);
    if (matches_identical(stage))
        few = sql_format(arena, "%s AND NOT %s", few, delta_any(program, join.sides[1]->stage));
    const char *general = sql_format(arena, "%s%s", list_join(arena, &join.statements, ""),
                                     stage->join.kind == JOIN_INNER && !stage->consolidates
                                         ? term_if(program, both, consolidation)
                                         : consolidation);
    /* The server may make a semi join's partners distinct under the wrong collation. */
    if (stage->join.kind == JOIN_FULL || stage->join.kind == JOIN_SEMI)
        return term_scanning(program, few, general);
    /* While the right side stands still, each left row is treated by itself. */
    const char *linear =
        sql_format(arena, "%s := %s;\n", join.delta,
                   delta_value(program, stage, query(program, stage, left, weight(&join, 0))));
    return term_scanning(
        program, few,
        term_if_else(program, delta_any(program, join.sides[1]->stage), general, linear));
}

const char *
join_reached(Program *program, Stage *stage)
{
    Join join = join_of(program, stage);
    return side_variable(&join, "near", 0);
}

/* The left rows that are new or that a changed partner matches, joined as they are now. */
static const char *
apply_upserts(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    Join join = join_of(program, stage);
    const Input *left = join.sides[0];
    const char *near = side_variable(&join, "near", 0);
    const char *find = sql_format(
        arena, "%s := %s;\n", near,
        delta_array(program, left->stage, touched_rows(&join, 0, term_rows(program, left))));
    const char *rows =
        sql_format(arena, "(SELECT * FROM unnest(%s || %s) WHERE w >= 0) %s",
                   delta_name(program, left->stage), near, term_alias(program, left));
    return term_scanning(
        program, has_few_changes(&join),
        sql_format(arena, "%s%s := %s;\n",
                   term_if(program, delta_any(program, join.sides[1]->stage), find), join.delta,
                   delta_array(program, stage, query(program, stage, rows, "1"))));
}

const Rule join_rule = {"join", "the change times its partners", .define = define, .apply = apply};
const Rule upserting_join_rule = {"join by row key", "the change times its partners",
                                  .define = define, .apply = apply_upserts};
