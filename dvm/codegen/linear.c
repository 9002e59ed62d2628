/* Stages that treat each row by itself, so that their query also turns a delta into a delta. */
#include "dvm/codegen/rule.h"

static const char *
apply(Program *program, Stage *stage)
{
    return sql_format(program->arena, "%s := %s;\n", delta_name(program, stage),
                      delta_value(program, stage, stage->rule->changes(program, stage)));
}

static const char *
linear_query(const Program *program, const Stage *stage, const char *weight, const char *from)
{
    Arena *arena = program->arena;
    const Expr *lateral = stage->kind == STAGE_LINEAR ? stage->linear.lateral : NULL;
    return sql_fill(arena, "SELECT ${outputs}${weight} AS w\nFROM ${from}${lateral}${where}",
                    {"outputs", term_outputs(program, stage, NULL)}, {"weight", weight},
                    {"from", from}, {"lateral", lateral ? term_value(program, stage, lateral) : ""},
                    {"where", stage->conditions.count
                                  ? sql_format(arena, "\nWHERE %s", term_condition(program, stage))
                                  : ""});
}

static const char *
define_linear(Program *program, Stage *stage)
{
    const char *from = stage->input ? term_rows(program, stage->input) : "(SELECT) x$";
    if (stage->linear.copies)
        from = sql_format(program->arena, "%s, generate_series(1, %s) copies$", from,
                          term_value(program, stage, stage->linear.copies));
    return linear_query(program, stage, "1", from);
}

static const char *
linear_changes(const Program *program, Stage *stage)
{
    const char *weight = sql_format(program->arena, "%s.w", term_alias(program, stage->input));
    if (stage->kind == STAGE_LINEAR && stage->linear.copies)
        weight = sql_format(program->arena, "%s * (%s)::integer", weight,
                            term_value(program, stage, stage->linear.copies));
    return linear_query(program, stage, weight, delta_rows(program, stage->input));
}

/* An arm that has no value gives a NULL of the very type that another arm's has. */
static const char *
arm_value(const Program *program, const Stage *stage, const Field *field, int arm)
{
    if (field->arms.items[arm])
        return term_value_over(program, stage_input(stage, arm), field->arms.items[arm]);
    const Expr *given = NULL;
    for (arm = -1; !given;)
        given = list_at(&field->arms, ++arm);
    return term_null(program, input_field(stage_input(stage, arm), given->column));
}

static const char *
union_query(const Program *program, const Stage *stage, bool changes)
{
    Arena *arena = program->arena;
    List arms = {0};
    for (int arm = 0; arm < stage->inputs.count; arm++) {
        const Input *input = stage_input(stage, arm);
        List items = {0};
        for (int i = 0; i < stage->fields.count; i++) {
            const Field *column = stage->fields.items[i];
            list_add(arena, &items,
                     sql_format(arena, "%s AS c%d, ", arm_value(program, stage, column, arm),
                                column->number));
        }
        list_add(arena, &arms,
                 sql_format(arena, "SELECT %s%s.w FROM %s", list_join(arena, &items, ""),
                            term_alias(program, input),
                            changes ? delta_rows(program, input) : term_rows(program, input)));
    }
    return list_join(arena, &arms, "\nUNION ALL\n");
}

static const char *
define_union(Program *program, Stage *stage)
{
    return union_query(program, stage, false);
}

static const char *
union_changes(const Program *program, Stage *stage)
{
    return union_query(program, stage, true);
}

const char *
copy_rows(Program *program, Stage *stage)
{
    return sql_format(program->arena, "SELECT %s1 AS n FROM %s", term_outputs(program, stage, NULL),
                      term_rows(program, stage->input));
}

const char *
copy_store(const Program *program, Stage *stage, Target target)
{
    return store_changes(program, target,
                         delta_net(program, &stage->fields, target.name, "1",
                                   delta_rows(program, &(Input){.stage = stage})));
}

static const char *
apply_copy(Program *program, Stage *stage)
{
    return sql_format(program->arena, "%s := %s;\n%s", delta_name(program, stage),
                      delta_net_array(program, stage, linear_changes(program, stage)),
                      copy_store(program, stage, state_target(program, stage)));
}

const Rule linear_rule = {"linear", "the change", .define = define_linear, .apply = apply,
                          .changes = linear_changes};
const Rule union_rule = {"linear", "the change", .define = define_union, .apply = apply,
                         .changes = union_changes};
const Rule copy_rule = {"stored copy", "the change", .define = copy_rows, .apply = apply_copy};
