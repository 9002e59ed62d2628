/* A stage's step in the function that applies changes. */
#include "dvm/codegen/rule.h"

/* The stages outside the loop whose deltas it reads. They count in the first round only. */
List
step_loop_inputs(const Program *program, const Stage *stage)
{
    List inputs = {0};
    for (int i = 0; i < program->plan->stages.count; i++) {
        const Stage *inner = program->plan->stages.items[i];
        for (int j = 0; inner->loop == stage->input->stage && j < inner->inputs.count; j++) {
            Stage *input = stage_input(inner, j)->stage;
            if (input->loop != stage->input->stage)
                list_add_once(program->arena, &inputs, input);
        }
    }
    return inputs;
}

static List
varying_inputs(const Program *program, const Stage *stage)
{
    List inputs = stage->kind == STAGE_FIXPOINT ? step_loop_inputs(program, stage) : (List){0};
    for (int i = 0; stage->kind != STAGE_FIXPOINT && i < stage->inputs.count; i++)
        list_add(program->arena, &inputs, stage_input(stage, i)->stage);
    List varying = {0};
    for (int i = 0; i < inputs.count; i++)
        if (((Stage *)inputs.items[i])->varies)
            list_add_once(program->arena, &varying, inputs.items[i]);
    return varying;
}

const char *
step_heading(const Program *program, const Stage *stage)
{
    /* A source's label is the user's text, which a comment could not hold safely. */
    return sql_format(program->arena, "-- %d. %s\n", stage->number,
                      stage_is_source(stage) ? "source" : stage->label);
}

/* A stage is skipped unless an input has changed. A dynamic filter that streams must still say
 * where its value is. */
const char *
step_statements(Program *program, Stage *stage)
{
    bool prepares_stream = stage->kind == STAGE_SOURCE || stage->kind == STAGE_DYNAMIC_FILTER;
    if (!stage->varies || (stage->streams && !prepares_stream))
        return "";
    List tests = stage->streams ? (List){0} : varying_inputs(program, stage);
    for (int i = 0; i < tests.count; i++)
        tests.items[i] = (void *)delta_any(program, tests.items[i]);
    const char *statements = stage->rule->apply(program, stage);
    return sql_format(program->arena, "%s%s", step_heading(program, stage),
                      tests.count
                          ? term_if(program, list_join(program->arena, &tests, " OR "), statements)
                          : statements);
}
