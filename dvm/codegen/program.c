/* Gives each stage its rule, and through that its objects. */
#include "dvm/codegen/rule.h"

static const Rule *
choose_rule(const Stage *stage)
{
    static const Rule *const rules[] = {
        [STAGE_SOURCE] = &source_rule,
        [STAGE_LINEAR] = &linear_rule,
        [STAGE_UNION] = &union_rule,
        [STAGE_JOIN] = &join_rule,
        [STAGE_INNER_JOIN] = &inner_join_rule,
        [STAGE_DYNAMIC_FILTER] = &dynamic_filter_rule,
        [STAGE_FIXPOINT] = &fixpoint_rule,
        [STAGE_COPY] = &copy_rule,
        [STAGE_AGGREGATE] = &by_key_rule,
        [STAGE_BY_KEY] = &by_key_rule,
        [STAGE_TOP_K_BUFFER] = &top_k_buffer_rule,
        [STAGE_FEEDBACK] = &feedback_rule,
    };
    if (stage->kind == STAGE_SOURCE_COPY)
        return stage->keys.count ? &keyed_source_copy_rule : &source_copy_rule;
    return stage->running ? &running_rule : rules[stage->kind];
}

/*
 * A view says what the state holds, so that a later compilation can compare it. A copy of a source
 * has none, as that would keep migrations from changing a key which the query does not use.
 */
static const char *
record_definition(const Program *program, const Stage *stage, const char *query)
{
    const char *name =
        program_relation(program, sql_format(program->arena, "%d_query", stage->number));
    return stage->kind == STAGE_SOURCE_COPY
               ? ""
               : sql_format(program->arena, "CREATE VIEW %s AS\n%s;\n", name, query);
}

const char *
program_define(Program *program, Stage *stage)
{
    stage->running = stage->kind == STAGE_AGGREGATE && measures_can_run(program, stage);
    stage->rule = choose_rule(stage);
    const char *query = stage->rule->define(program, stage);
    if (!query)
        return NULL;
    if (!stage_keeps_state(stage))
        return sql_format(program->arena, "CREATE VIEW %s AS\n%s;\n%s",
                          program_view(program, stage), query,
                          partitions_are_counted(stage) ? partitions_define(program, stage) : "");
    /* Room on each page lets most updates leave the indexes alone. */
    return sql_fill(
        program->arena,
        "${definition}CREATE TABLE ${state} WITH (fillfactor = 85, vacuum_truncate = off) AS\n"
        "${query}\nWITH NO DATA;\n"
        "ALTER TABLE ${state} REPLICA IDENTITY FULL;\n"
        "SELECT freshet.protect_state(${state:L});\n"
        "CREATE VIEW ${view} AS ${rows};\n${keys}",
        {"keys",
         stage->rule == &keyed_source_copy_rule ? source_copy_define_keys(program, stage) : ""},
        {"state", state_name(program, stage)}, {"query", query},
        {"definition", record_definition(program, stage, query)},
        {"view", program_view(program, stage)}, {"rows", state_view(program, stage)});
}

const char *
program_define_view(const Program *program, const char *name, const char *query)
{
    return sql_format(program->arena, "CREATE VIEW %s AS %s;\n", name, query);
}
