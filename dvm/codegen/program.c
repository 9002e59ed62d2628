/* Gives each stage its rule, and through that its objects, its step and its line of EXPLAIN. */
#include "dvm/codegen/rule.h"

const char *
program_object(const Program *program, const char *part)
{
    return sql_format(program->arena, "%I.%I", program->owner_schema,
                      arena_printf(program->arena, "%s$%s", program->prefix, part));
}

const char *
program_name(const Program *program, const char *part)
{
    return arena_printf(program->arena, "%s$v%d_%s", program->prefix, program->generation, part);
}

const char *
program_relation(const Program *program, const char *part)
{
    return sql_format(program->arena, "%I.%I", program->owner_schema, program_name(program, part));
}

const char *
program_view(const Program *program, const Stage *stage)
{
    return program_relation(program, sql_format(program->arena, "%d", stage->number));
}

const Rule *
rule_of(const Stage *stage)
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
    const char *query = rule_of(stage)->define(program, stage);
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
         rule_of(stage) == &keyed_source_copy_rule ? source_copy_define_keys(program, stage) : ""},
        {"state", state_name(program, stage)}, {"query", query},
        {"definition", record_definition(program, stage, query)},
        {"view", program_view(program, stage)}, {"rows", state_view(program, stage)});
}

const char *
program_define_view(const Program *program, const char *name, const char *query)
{
    return sql_format(program->arena, "CREATE VIEW %s AS %s;\n", name, query);
}

static List
varying_inputs(const Program *program, const Stage *stage)
{
    List inputs = stage->kind == STAGE_FIXPOINT ? fixpoint_inputs(program, stage) : (List){0};
    for (int i = 0; stage->kind != STAGE_FIXPOINT && i < stage->inputs.count; i++)
        list_add(program->arena, &inputs, stage_input(stage, i)->stage);
    List varying = {0};
    for (int i = 0; i < inputs.count; i++)
        if (((Stage *)inputs.items[i])->varies)
            list_add_once(program->arena, &varying, inputs.items[i]);
    return varying;
}

static const char *
outline_columns(Arena *arena, const List *columns)
{
    List items = {0};
    for (int i = 0; i < columns->count; i++) {
        const Field *column = columns->items[i];
        list_add(arena, &items,
                 arena_printf(arena, "%d%s", column->number, column->logged ? column->logged : ""));
    }
    return list_join(arena, &items, " ");
}

static const char *
outline_source(Arena *arena, const Stage *stage)
{
    if (!stage_is_source(stage))
        return "";
    List numbers = {0};
    for (int i = 0; i < stage->fields.count; i++)
        list_add(arena, &numbers, ((Field *)stage->fields.items[i])->attribute->number);
    return arena_printf(arena, "%s %d %s [%s]", stage->source.relation->oid, stage->source.only,
                        stage->source.log ? stage->source.log : "",
                        list_join(arena, &numbers, " "));
}

const char *
program_outline(const Program *program)
{
    Arena *arena = program->arena;
    const Plan *plan = program->plan;
    if (!plan)
        return "";
    List lines = {0};
    for (int i = 0; i < plan->stages.count; i++) {
        const Stage *stage = plan->stages.items[i];
        list_add(arena, &lines,
                 arena_printf(arena, "%d %d %s %d %s (%s) (%s)", stage->number, (int)stage->kind,
                              rule_of(stage)->name, stage->varies, outline_source(arena, stage),
                              outline_columns(arena, &stage->keys),
                              outline_columns(arena, &stage->fields)));
        /* A foreign key must have held at the frontier, and not only from now on. */
        for (int j = 0; stage->kind == STAGE_INNER_JOIN && j < stage->terms.count; j++)
            if (((JoinTerm *)stage->terms.items[j])->referenced.count)
                list_add(arena, &lines, arena_printf(arena, "referenced %d", j));
    }
    return arena_printf(arena, "%s; %d (%s)", list_join(arena, &lines, ", "),
                        plan->root.stage->number, outline_columns(arena, &plan->outputs));
}

/* For each input of a wide join, the order in which its changes meet the others. */
static const char *
explain_orders(Arena *arena, const Stage *stage)
{
    List orders = {0};
    for (int i = 0;
         stage->kind == STAGE_INNER_JOIN && stage->inputs.count > 2 && i < stage->terms.count;
         i++) {
        const List *steps = &((JoinTerm *)stage->terms.items[i])->steps;
        List numbers = {0};
        for (int j = 0; j < steps->count; j++)
            list_add(arena, &numbers,
                     arena_printf(
                         arena, "%d",
                         stage_input(stage, ((JoinStep *)steps->items[j])->input)->stage->number));
        list_add(arena, &orders, list_join(arena, &numbers, "-"));
    }
    return orders.count ? arena_printf(arena, ", in the orders %s", list_join(arena, &orders, ", "))
                        : "";
}

const char *
program_explain(const Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    List inputs = {0};
    for (int i = 0; i < stage->inputs.count; i++)
        list_add(arena, &inputs, arena_printf(arena, "%d", stage_input(stage, i)->stage->number));
    const Rule *rule = rule_of(stage);
    const char *cost = rule->cost;
    if (!stage->varies || stage_is_clock(stage))
        cost = "nothing";
    else if (rule == &by_key_rule ? by_key_rereads(stage)
                                  : rule == &inner_join_rule && inner_join_rereads(arena, stage))
        cost = "its whole input";
    return arena_printf(arena, "%d. %s%s%s%s%s: %s; cost follows %s", stage->number, stage->label,
                        inputs.count ? " of " : "", list_join(arena, &inputs, ", "), stage->detail,
                        explain_orders(arena, stage), rule->name, cost);
}

const char *
rule_heading(const Program *program, const Stage *stage)
{
    /* A source's label is the user's text, which a comment could not hold safely. */
    return sql_format(program->arena, "-- %d. %s\n", stage->number,
                      stage_is_source(stage) ? "source" : stage->label);
}

/* A stage is skipped unless an input has changed. */
const char *
rule_step(Program *program, Stage *stage)
{
    if (!stage->varies || (stage->streams && stage->kind != STAGE_SOURCE))
        return "";
    List tests = varying_inputs(program, stage);
    for (int i = 0; i < tests.count; i++)
        tests.items[i] = (void *)delta_any(program, tests.items[i]);
    const char *statements = rule_of(stage)->apply(program, stage);
    return sql_format(program->arena, "%s%s", rule_heading(program, stage),
                      tests.count
                          ? term_if(program, list_join(program->arena, &tests, " OR "), statements)
                          : statements);
}
