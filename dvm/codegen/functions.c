/* Puts the rules' statements together into a stream table's functions. */
#include "dvm/codegen/rule.h"

static const char BY_INDEX[] = "SET plan_cache_mode = force_generic_plan SET jit = off"
                               " SET enable_seqscan = off SET enable_bitmapscan = off";

static const char *
function(Program *program, const char *name, const char *signature, const char *settings,
         const char *statements)
{
    Arena *arena = program->arena;
    list_add(arena, &program->variables, "");
    const char *body =
        sql_format(arena, "\n#variable_conflict use_column\nDECLARE\n%sBEGIN\n%sEND\n",
                   term_indent(program, list_join(arena, &program->variables, "\n")),
                   term_indent(program, statements));
    program->variables = (List){0};
    return sql_format(
        arena,
        "CREATE OR REPLACE FUNCTION %s%s LANGUAGE plpgsql\n"
        "SET search_path = %s %s %s AS %B;\n",
        program_object(program, name), signature, program->path,
        /* Without stages it has none of the query's text, and the creator's values can stay. */
        program->plan
            ? "SET standard_conforming_strings = on SET array_nulls = on\nSET transform_null_equals = off"
            : "",
        settings, body);
}

/* A function that reads the sources. Its SET clause undoes the guard's setting on return. */
static const char *
reading_function(Program *program, const char *name, const char *signature, const char *settings,
                 const char *statements)
{
    Arena *arena = program->arena;
    const char *guard = program->plan ? pruning_guard(program) : "";
    return function(
        program, name, signature,
        sql_format(arena, "%s%s", settings, *guard ? " SET enable_partition_pruning = on" : ""),
        sql_format(arena, "%s%s", guard, statements));
}

static const char *
apply_function(Program *program)
{
    Arena *arena = program->arena;
    const Plan *plan = program->plan;
    List counts = {0};
    List steps = {0};
    List sizes = {0};
    delta_choose_streams(program);
    list_add(
        arena, &program->variables,
        "reread boolean := false; astray boolean; differing bigint;\nno_rows boolean[] := '{}';\n"
        "is_held_back boolean := age(pg_snapshot_xmin(since)::xid) > age(pg_snapshot_xmax(since)::xid) + 100;");
    for (int i = 0; i < plan->stages.count; i++) {
        Stage *stage = plan->stages.items[i];
        term_variable(program, stage, "delta",
                      sql_format(arena, "%s[] := '{}'", program_view(program, stage)));
        list_add(arena, &sizes, delta_size(program, stage));
        if (stage->kind == STAGE_SOURCE && stage->varies)
            list_add(arena, &counts, source_count(program, stage));
        if (!stage->loop)
            list_add(arena, &steps, step_statements(program, stage));
    }
    const char *write = table_apply(program);
    const char *statements = sql_format(
        arena,
        "-- This locks the sources, and checks the right to read them.\nPERFORM FROM %s WHERE false LIMIT 0;\n"
        "consumed := 0;\nunlogged := 0;\n%smost := greatest(most, 4 * consumed);\n%s"
        "IF probe THEN RETURN; END IF;\n-- The stream table\n%s"
        "sizes := ARRAY[%s];\n"
        "action := CASE WHEN reread THEN 'partial' WHEN consumed > 0 OR %s THEN 'differential' ELSE 'none' END;\n",
        program_object(program, "query"), list_join(arena, &counts, ""),
        list_join(arena, &steps, ""), write, list_join(arena, &sizes, ", "),
        delta_any(program, plan->root.stage));
    return reading_function(
        program, "apply",
        "(since pg_snapshot, own_xid xid8, own_step bigint, budget bigint, most bigint,\n"
        "    in_place boolean, consolidate boolean, probe boolean, uncaptured oid[], checked boolean,\n"
        "    OUT action text, OUT sizes integer[], OUT consumed bigint, OUT unlogged bigint)",
        "SET plan_cache_mode = force_generic_plan SET jit = off\n"
        "SET enable_seqscan = off SET enable_bitmapscan = off SET random_page_cost = 1.1\n"
        "SET cpu_tuple_cost = 0.1 SET join_collapse_limit = 16 SET from_collapse_limit = 16\n"
        "SET enable_sort = off SET max_parallel_workers_per_gather = 0",
        statements);
}

/* Each state table is a step, and the stream table is the last. Step 0 stands for the only one. */
static const char *
report(const Program *program, int step)
{
    int steps = 1;
    for (int i = 0; step && i < program->plan->stages.count; i++)
        steps += stage_keeps_state(program->plan->stages.items[i]);
    return sql_format(program->arena, "PERFORM freshet.report(%L, %d, %d);\n", program->table,
                      step ? step : 1, steps);
}

/* With `direct`, one statement makes the table right from the query alone, and state is let be. */
static const char *
recompute_function(Program *program)
{
    Arena *arena = program->arena;
    const Plan *plan = program->plan;
    List steps = {0};
    int step = 0;
    const char *query =
        program->has_guard ? program_relation(program, "0") : program_object(program, "query");
    const char *direct =
        sql_format(arena, "%s%s", report(program, 0),
                   table_recompute(program, sql_format(arena, "SELECT * FROM %s", query)));
    list_add(arena, &steps,
             plan ? term_if(program, "direct", sql_format(arena, "%sRETURN;\n", direct)) : direct);
    for (int i = 0; plan && i < plan->stages.count; i++) {
        Stage *stage = plan->stages.items[i];
        if (stage_keeps_state(stage))
            list_add(arena, &steps,
                     sql_format(arena, "%s%s%s", step_heading(program, stage),
                                report(program, ++step), state_fill(program, stage)));
        else if (stage->kind == STAGE_FIXPOINT && stage->recursion->recursion.is_distinct)
            list_add(arena, &steps, fixpoint_count(program, stage));
        else if (partitions_are_counted(stage))
            list_add(arena, &steps, partitions_fill(program, stage));
        else if (stage_looks_ahead(stage))
            list_add(arena, &steps, ahead_fill(program, stage));
    }
    if (plan)
        list_add(arena, &steps, report(program, ++step));
    if (plan)
        list_add(
            arena, &steps,
            table_recompute(program,
                            sql_format(arena, "SELECT %s FROM %s",
                                       terms_list(program, terms_own(program, &plan->outputs, "")),
                                       program_view(program, plan->root.stage))));
    program->variables = (List){0};
    list_add(arena, &program->variables, "done boolean; checked boolean;");
    return reading_function(
        program, "recompute", "(in_place boolean, direct boolean) RETURNS void",
        "SET plan_cache_mode = force_custom_plan SET jit = off SET default_statistics_target = 25",
        list_join(arena, &steps, ""));
}

/* Says whether the clock has moved far enough to change anything. */
static const char *
ticks_function(Program *program)
{
    Arena *arena = program->arena;
    List steps = {0};
    for (int i = 0; i < program->plan->stages.count; i++) {
        Stage *stage = program->plan->stages.items[i];
        for (int j = 0; j < stage->inputs.count; j++) {
            Stage *clock = stage_input(stage, j)->stage;
            if (!stage_is_clock(clock))
                continue;
            const char *fresh = by_key_rule.define(program, clock);
            list_add(
                arena, &steps,
                stage->kind == STAGE_DYNAMIC_FILTER && j
                    ? dynamic_filter_crossed(program, stage, fresh)
                    : sql_format(
                          arena,
                          "PERFORM FROM (%s) x$, %s state$ WHERE record_image_ne(x$.*, state$.*);\n"
                          "IF FOUND THEN RETURN true; END IF;\n",
                          fresh, state_name(program, clock)));
        }
    }
    /* Where the clock is the whole result, no stage reads it. */
    list_add(arena, &steps,
             stage_is_clock(program->plan->root.stage) ? "RETURN true;\n" : "RETURN false;\n");
    return reading_function(program, "ticks", "() RETURNS boolean",
                            "SET plan_cache_mode = force_custom_plan SET jit = off",
                            list_join(arena, &steps, ""));
}

/* Says whether any log has rows past a frontier. */
static const char *
pending_function(Program *program)
{
    List tests = {0};
    for (int i = 0; i < program->logs.count; i++)
        list_add(program->arena, &tests,
                 sql_format(program->arena,
                            "EXISTS (SELECT FROM %I.%I(since, own_xid, own_step, 1))",
                            program->owner_schema,
                            arena_printf(program->arena, "%s#read",
                                         (const char *)program->logs.items[i])));
    return function(
        program, "pending",
        "(since pg_snapshot, own_xid xid8, own_step bigint) RETURNS boolean STABLE", BY_INDEX,
        sql_format(program->arena, "RETURN %s;\n",
                   tests.count ? list_join(program->arena, &tests, "\n    OR ") : "false"));
}

/* Stamps the rows that the refreshing transaction has logged: see freshet.maintain(). */
static const char *
stamp_function(Program *program)
{
    Arena *arena = program->arena;
    List updates = {0};
    for (int i = 0; i < program->log_tables.count; i++)
        list_add(
            arena, &updates,
            sql_format(
                arena,
                "UPDATE %I.%I SET step = $1 WHERE xid = pg_current_xact_id() AND step IS NULL;\n",
                program->owner_schema, program->log_tables.items[i]));
    return function(program, "stamp", "(bigint) RETURNS void", BY_INDEX,
                    list_join(arena, &updates, ""));
}

const char *
program_functions(Program *program)
{
    program->variables = (List){0};
    const char *pending = pending_function(program);
    const char *stamp = stamp_function(program);
    const char *apply = program->plan ? apply_function(program) : "";
    const char *ticks = program->plan ? ticks_function(program) : "";
    return sql_format(program->arena, "%s%s%s%s%s", pending, stamp, apply, ticks,
                      recompute_function(program));
}
