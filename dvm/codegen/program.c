/* Gives each stage its rule, and through that its objects. */
#include "dvm/codegen/rule.h"

static const Rule *
choose_rule(const Program *program, const Stage *stage)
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
        [STAGE_NUMBERING] = &numbering_rule,
        [STAGE_FEEDBACK] = &feedback_rule,
    };
    if (stage->kind == STAGE_SOURCE_COPY)
        return stage->keys.count ? &keyed_source_copy_rule : &source_copy_rule;
    if (stage->kind == STAGE_JOIN && stage->upserts)
        return &upserting_join_rule;
    if (stage->kind == STAGE_BY_KEY && window_can_use_runs(program, stage))
        return &window_rule;
    if (stage->kind == STAGE_AGGREGATE && probe_is_possible(program, stage))
        return &probe_rule;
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

/*
 * Running state has its old rows anyway, and upserts only to spare its delta long values. The table
 * then looks its rows up through the stages above, so those must be linear.
 */
static bool
gains_by_upserts(const Program *program, const Stage *stage)
{
    const List *upserting = &program->plan->upserting;
    if (!stage->running)
        return stage->kind != STAGE_AGGREGATE || !probe_is_possible(program, stage);
    for (int i = 1; i < upserting->count; i++)
        if (((Stage *)upserting->items[i])->kind != STAGE_LINEAR)
            return false;
    return measures_grow(program, stage);
}

/* The upserting stages all do, or none does: each has a copy of the first one's key. */
static void
settle_rule(const Program *program, Stage *stage)
{
    if (stage->kind == STAGE_AGGREGATE && !probe_is_possible(program, stage))
        stage->running = measures_choose(program, stage);
    if (stage->may_upsert && stage == program->plan->upserting.items[0]) {
        List key = stage_origins(program->arena, stage, &stage->row_key);
        stage->upserts = store_can_upsert(&key) && gains_by_upserts(program, stage);
    } else if (stage->may_upsert) {
        stage->upserts = stage->input->stage->upserts;
    }
    stage->rule = choose_rule(program, stage);
    stage->is_found_by_row = stage->rule == &window_rule;
    stage->is_stateless = (stage->upserts && !stage->running) || stage->rule == &probe_rule;
}

/* The query of a rule that may keep state calls its last column otherwise. */
static const char *
define_stateless(const Program *program, const Stage *stage, const char *query)
{
    return sql_format(program->arena, "CREATE VIEW %s (%sw) AS\n%s;\n%s",
                      program_view(program, stage), term_names(program, &stage->fields, ""), query,
                      partitions_are_counted(stage) ? partitions_define(program, stage)
                      : stage_looks_ahead(stage)    ? ahead_define(program, stage)
                                                    : "");
}

const char *
program_define(Program *program, Stage *stage)
{
    settle_rule(program, stage);
    const char *query = stage->rule->define(program, stage);
    if (!query)
        return NULL;
    if (!stage_keeps_state(stage))
        return define_stateless(program, stage, query);
    return sql_format(
        program->arena, "%s%s%s", record_definition(program, stage, query),
        state_define(program, stage, query),
        stage->rule == &keyed_source_copy_rule ? source_copy_define_keys(program, stage) : "");
}

const char *
program_define_view(const Program *program, const char *name, const char *query)
{
    return sql_format(program->arena, "CREATE VIEW %s AS %s;\n", name, query);
}
