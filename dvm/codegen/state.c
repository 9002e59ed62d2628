/* A stage's state table: its columns, its indexes, and the rows that it shows to other stages. */
#include "dvm/codegen/rule.h"

/* A buffer hides its spare rows, and a recursion with UNION those that may have no derivation. */
static bool
hides_rows(const Stage *stage)
{
    return stage->kind == STAGE_TOP_K_BUFFER ||
           (stage->kind == STAGE_FEEDBACK && stage->recursion->recursion.is_distinct);
}

const char *
state_name(const Program *program, const Stage *stage)
{
    return program_relation(program, sql_format(program->arena, "%d_rows", stage->number));
}

Target
state_target(const Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    Target target = {.name = state_name(program, stage), .in_place = "true"};
    target.columns = terms_own(program, stage->running ? &stage->keys : &stage->fields, "").texts;
    List accumulators = stage->running ? measures_accumulators(program, stage, false) : (List){0};
    for (int i = 0; i < accumulators.count; i++)
        list_add(arena, &target.columns, ((Accumulator *)accumulators.items[i])->name);
    if (!stage->running)
        list_add(arena, &target.columns, stage->kind == STAGE_TOP_K_BUFFER ? "more" : "n");
    if (hides_rows(stage))
        list_add(arena, &target.columns, "shown");

    const List *key = stage->kind == STAGE_COPY ? &stage->fields
                      : stage->is_found_by_row  ? &stage->row_key
                                                : &stage->keys;
    target.hashed = terms_hashable(program, terms_own(program, key, ""));
    target.hashable = terms_hashable(
        program, terms_own(program, stage->running ? &stage->keys : &stage->fields, ""));
    return target;
}

static const char *
outputs(const Program *program, const Stage *stage, const char *weight, const char *from)
{
    Arena *arena = program->arena;
    List items = {0};
    for (int i = 0; i < stage->fields.count; i++) {
        const Field *column = stage->fields.items[i];
        list_add(arena, &items,
                 stage->running && !list_has(&stage->keys, column)
                     ? sql_format(arena, "%s AS c%d, ", measures_result(program, stage, column),
                                  column->number)
                     : sql_format(arena, "state$.c%d, ", column->number));
    }
    return sql_format(arena, "SELECT %s%s AS w FROM %s state$%s", list_join(arena, &items, ""),
                      weight, from, hides_rows(stage) ? " WHERE shown" : "");
}

static const char *
written_rows(const Program *program, const Stage *stage)
{
    return outputs(program, stage, "w$",
                   "(\n    SELECT (before).*, -1 AS w$ FROM pairs WHERE t IS NOT NULL\n"
                   "    UNION ALL SELECT (after).*, 1 FROM pairs WHERE stays)");
}

/* The stage's delta with what "pairs" changes added to it. */
const char *
state_delta(const Program *program, Stage *stage)
{
    return delta_net_array(program, stage,
                           sql_format(program->arena, "%s\nUNION ALL SELECT * FROM unnest(%s)",
                                      written_rows(program, stage), delta_name(program, stage)));
}

/* Puts the rows in the stage's variable "fresh" in place of the selected ones, or of all. */
const char *
state_replace(Program *program, Stage *stage, const char *among)
{
    Arena *arena = program->arena;
    Target target = state_target(program, stage);
    const char *fresh =
        term_variable(program, stage, "fresh", sql_format(arena, "%s[]", target.name));
    return sql_format(arena, "%s\nSELECT %s\nINTO %s;\n",
                      store_difference(program, target,
                                       sql_format(arena, "SELECT unnest(%s) AS r", fresh), among),
                      stage->upserts ? delta_name(program, stage) : state_delta(program, stage),
                      delta_name(program, stage));
}

/* A query of the delta of an upserting stage, which has only the keys of the rows in change$. */
static const char *
changed_keys(const Program *program, const Stage *stage)
{
    List items = terms_own(program, &stage->keys, "").texts;
    for (int i = stage->keys.count; i < stage->fields.count; i++)
        list_add(program->arena, &items, term_null(program, stage->fields.items[i]));
    return sql_format(program->arena, "SELECT %s, 1 FROM change$",
                      list_join(program->arena, &items, ", "));
}

/* Merges changes into the state, and sets the stage's delta. */
const char *
state_merge(Program *program, Stage *stage, Merge merge)
{
    Arena *arena = program->arena;
    Target target = state_target(program, stage);
    target.updates = merge.updates;
    /* A stage that shows only its keys seldom changes when its counts do. */
    stage->consolidates |= stage->fields.count == stage->keys.count;
    List from = list_of(arena, "ON true");
    list_extend(arena, &from, &merge.items);
    bool defers = merge.lost && merge.defers_lost;
    return sql_fill(
        arena,
        "WITH change$ AS (\n${changes}),\n"
        "${all} AS MATERIALIZED (\n"
        "    SELECT *, ${stays} AS stays, ${stays} AND (${lost}) IS TRUE AS is_lost FROM (\n"
        "        SELECT old$.t$ AS t, ${before}, ROW(\n${merged})::${state} AS after\n"
        "        FROM change$ LEFT JOIN LATERAL (\n"
        "            SELECT state$.ctid AS t$, (state$.*)::${state} AS r$, * FROM ${state} state$\n"
        "            WHERE ${match} LIMIT 1) old$ ${items} OFFSET 0) x$),\n"
        "${kept}${writes}\n"
        "SELECT bool_or((after).n < 0), array_agg(after) FILTER (WHERE is_lost),\n"
        "    ${written}\nINTO astray, ${variable}, ${delta} FROM ${all};\n"
        "IF astray THEN RAISE 'a group lost more rows than it had'; END IF;\n",
        {"changes", term_indent(program, merge.changes)}, {"all", defers ? "merged" : "pairs"},
        {"kept",
         defers ? "pairs AS NOT MATERIALIZED (SELECT * FROM merged WHERE NOT is_lost),\n" : ""},
        {"stays", stage->keys.count ? "(after).n > 0" : "true"},
        {"merged", term_indent(program, term_indent(program, term_indent(program, merge.merged)))},
        {"state", target.name}, {"items", list_join(arena, &from, ",\n        ")},
        {"match", terms_find(program, terms_own(program, &stage->keys, "state$."),
                             terms_own(program, &stage->keys, "change$."), &stage->keys)},
        {"before", stage->upserts ? "change$.*" : "old$.r$ AS before"},
        {"writes", (stage->upserts ? store_merges : store_pairs)(program, target)},
        {"lost", merge.lost ? merge.lost : "false"},
        {"written", delta_value(program, stage,
                                (stage->upserts ? changed_keys : written_rows)(program, stage))},
        {"delta", delta_name(program, stage)},
        {"variable",
         term_variable(program, stage, "lost", sql_format(arena, "%s[]", target.name))});
}

/* Room on each page lets most updates leave the indexes alone. */
const char *
state_define(const Program *program, Stage *stage, const char *query)
{
    Arena *arena = program->arena;
    List accumulators = stage->running ? measures_accumulators(program, stage, false) : (List){0};
    List changes = list_of(arena, "REPLICA IDENTITY FULL");
    for (int i = 0; i < accumulators.count; i++) {
        const Accumulator *accumulator = accumulators.items[i];
        if (accumulator->is_large)
            list_add(arena, &changes,
                     sql_format(arena, "ALTER %s SET STORAGE EXTERNAL", accumulator->name));
    }
    return sql_fill(arena,
                    "CREATE TABLE ${state} WITH (fillfactor = 85, vacuum_truncate = off) AS\n"
                    "${query}\nWITH NO DATA;\n"
                    "ALTER TABLE ${state} ${changes};\n"
                    "SELECT freshet.protect_state(${state:L});\n"
                    "CREATE VIEW ${view} AS ${rows};\n",
                    {"state", state_name(program, stage)}, {"query", query},
                    {"changes", list_join(arena, &changes, ", ")},
                    {"view", program_view(program, stage)},
                    {"rows", outputs(program, stage, "1", state_name(program, stage))});
}

static const char *
create_index(const Program *program, const Stage *stage, const char *part, const char *definition)
{
    Arena *arena = program->arena;
    const char *name = program_name(program, arena_printf(arena, "%d_%s", stage->number, part));
    return term_if(
        program,
        sql_format(arena, "freshet.relation_in(%L, %L) IS NULL", program->owner_schema, name),
        sql_format(arena, "CREATE INDEX %I ON %s %s;\n", name, state_name(program, stage),
                   definition));
}

/* Statements that compute the state afresh. Indexes are built after the first fill. */
const char *
state_fill(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    Target target = state_target(program, stage);
    List statements = {0};
    list_add(
        arena, &statements,
        sql_format(arena, "DELETE FROM %s;\nINSERT INTO %s SELECT * FROM %s;\n", target.name,
                   target.name,
                   term_in_parallel(program, target.name,
                                    (stage->rule->fill ? stage->rule->fill
                                                       : stage->rule->define)(program, stage))));
    if (target.hashed.count)
        list_add(arena, &statements,
                 create_index(program, stage, "key",
                              sql_format(arena, "(%s)", term_hash(program, &target.hashed))));
    for (int i = 0; i < stage->indexes.count; i++) {
        const List *fields = stage->indexes.items[i];
        List names = terms_own(program, fields, "").texts;
        list_add(arena, &statements,
                 create_index(program, stage, list_join(arena, &names, ""),
                              sql_format(arena, "USING %s (%s)",
                                         ((Field *)fields->items[0])->type.index_method,
                                         list_join(arena, &names, ", "))));
    }
    list_add(arena, &statements, sql_format(arena, "ANALYZE (SKIP_LOCKED) %s;\n", target.name));
    return list_join(arena, &statements, "");
}
