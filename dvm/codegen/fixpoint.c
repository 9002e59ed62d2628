/*
 * Recursion. The step's stages run again and again, each time on what the last round changed.
 * With UNION a row that loses a derivation is hidden, with all that follows from it; whatever still
 * has a derivation afterwards is shown again.
 */
#include "dvm/codegen/rule.h"

/* Past these, a change is taken to be endless, and recomputing finds out whether it is. */
#define MOST_ROUNDS "1000"
#define MOST_ROWS "5000000"

static const char *
define_feedback(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    List names = {0};
    for (int i = 0; i < stage->recursion->recursion.cte->names.count; i++)
        list_add(arena, &names,
                 sql_format(arena, "%I", stage->recursion->recursion.cte->names.items[i]));
    List seeds = terms_input_keys(program, stage).fields;
    for (int i = 0; stage->recursion->recursion.is_distinct && i < seeds.count; i++)
        if (((Field *)seeds.items[i])->type.equal_may_differ)
            return NULL;
    return sql_fill(
        arena,
        "SELECT x$.*, ${counts} FROM (\n"
        "    WITH RECURSIVE ${name:I} (${names}) AS (\n"
        "        SELECT ${seeds} FROM ${input}\n"
        "        UNION ${all} (${step}))\n"
        "    ${guarded}) x$ (${columns})",
        {"counts",
         stage->recursion->recursion.is_distinct ? "1::bigint AS n, true AS shown" : "1 AS n"},
        {"name", stage->recursion->recursion.cte->name}, {"names", list_join(arena, &names, ", ")},
        {"seeds", terms_list(program, terms_input_keys(program, stage))},
        {"input", term_rows(program, stage->input)},
        {"all", stage->recursion->recursion.is_distinct ? "" : "ALL"},
        {"step", term_value(program, stage, stage->recursion->recursion.step)},
        {"guarded", term_value(program, stage, stage->recursion->recursion.guarded)},
        {"columns", terms_list(program, terms_own(program, &stage->fields, ""))});
}

static const char *
define_fixpoint(Program *program, Stage *stage)
{
    return sql_format(program->arena, "SELECT %s1 AS w FROM %s", term_outputs(program, stage, NULL),
                      term_rows(program, stage->input));
}

static const char *
seeds(const Program *program, const Stage *feedback, const char *from)
{
    return sql_format(program->arena, "SELECT %s%s.w FROM %s",
                      term_outputs(program, feedback, NULL), term_alias(program, feedback->input),
                      from);
}

static const char *
derived(const Program *program, const Stage *stage, const char *from)
{
    return sql_format(program->arena, "SELECT %s, %s.w FROM %s",
                      terms_list(program, terms_of_columns(program, stage_input(stage, 1),
                                                           &stage->recursion->recursion.derived)),
                      term_alias(program, stage_input(stage, 1)), from);
}

/* After a fresh fill of a UNION's rows, counts the derivations of each. */
const char *
fixpoint_count(Program *program, Stage *stage)
{
    Stage *feedback = stage->input->stage;
    Terms stored = terms_own(program, &feedback->keys, "state$.");
    return sql_fill(
        program->arena,
        "UPDATE ${state} state$ SET n = change$.n FROM (\n"
        "    SELECT ${names}, count(*) AS n FROM (${seeds}\n    UNION ALL ${derived}) x$\n"
        "    GROUP BY ${names} HAVING count(*) > 1) change$\n"
        "WHERE ${match};\n",
        {"state", state_name(program, feedback)},
        {"names", terms_list(program, terms_own(program, &feedback->keys, ""))},
        {"seeds", seeds(program, feedback, term_rows(program, feedback->input))},
        {"derived", derived(program, stage, term_rows(program, stage_input(stage, 1)))},
        {"match", terms_match(program, stored, terms_own(program, &feedback->keys, "change$."),
                              &feedback->keys)});
}

/*
 * Counts the derivations in the variable "change", and hides or shows the rows that they concern.
 */
static const char *
settle_set(Program *program, Stage *feedback, const char *change)
{
    Arena *arena = program->arena;
    const char *hiding = term_variable(program, feedback, "hiding", "boolean := true");
    const char *names = terms_list(program, terms_own(program, &feedback->keys, ""));
    const char *grouped = sql_format(
        arena, "SELECT %s, sum(w) AS n, bool_or(w < 0) AS lost FROM unnest(%s) GROUP BY %s", names,
        change, names);
    const char *merged = sql_format(
        arena,
        "%sCOALESCE(old$.n, 0) + change$.n,\n"
        "CASE WHEN %s THEN old$.shown IS TRUE AND NOT lost ELSE COALESCE(old$.n, 0) + change$.n > 0 END",
        term_names(program, &feedback->keys, "change$."), hiding);
    return sql_fill(
        arena,
        "${delta} := '{}';\n${merge}"
        "${waiting} := ${waiting} || ARRAY(SELECT ROW(${names}, 0)::${type} FROM unnest(${lost}));\n"
        "${change} := '{}';\n"
        "IF ${hiding} AND cardinality(${delta}) = 0 THEN\n"
        "    ${hiding} := false;\n"
        "    ${change} := ${waiting};\n"
        "    CONTINUE;\n"
        "END IF;\n"
        "IF ${hiding} AND cardinality(${total}) > budget\n"
        "    AND cardinality(${total}) > (SELECT reltuples::bigint / 4 FROM pg_class"
        " WHERE oid = ${state:L}::regclass) THEN\n"
        "    PERFORM freshet.too_large();\n"
        "END IF;\n",
        {"delta", delta_name(program, feedback)},
        {"merge", state_merge(program, feedback,
                              (Merge){grouped, .merged = merged, .lost = "NOT (after).shown"})},
        {"waiting",
         term_variable(program, feedback, "waiting",
                       sql_format(arena, "%s[] := '{}'", program_view(program, feedback)))},
        {"lost", term_variable_name(program, feedback, "lost")},
        {"total", term_variable_name(program, feedback, "total")}, {"names", names},
        {"type", program_view(program, feedback)}, {"state", state_name(program, feedback)},
        {"change", change}, {"hiding", hiding});
}

static const char *
settle_bag(Program *program, Stage *feedback, const char *change)
{
    return sql_format(program->arena, "%s := %s;\n%s := '{}';\n%s%s", delta_name(program, feedback),
                      change, change, delta_consolidate(program, feedback),
                      copy_store(program, feedback, state_target(program, feedback)));
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    Stage *feedback = stage->input->stage;
    const char *type = program_view(program, feedback);
    const char *array = sql_format(arena, "%s[] := '{}'", type);
    const char *change = term_variable(program, feedback, "change", array);
    const char *total = term_variable(program, feedback, "total", array);
    List steps = {0};
    for (int i = 0; i < program->plan->stages.count; i++) {
        Stage *inner = program->plan->stages.items[i];
        if (inner->loop == feedback && inner != feedback)
            list_add(arena, &steps,
                     sql_format(arena, "%s := '{}';\n%s", delta_name(program, inner),
                                step_statements(program, inner)));
    }
    List inputs = step_loop_inputs(program, stage);
    List holds = {0};
    List clears = {0};
    List restores = {0};
    for (int i = 0; i < inputs.count; i++) {
        const char *delta = delta_name(program, inputs.items[i]);
        const char *held =
            term_variable(program, inputs.items[i], "held",
                          sql_format(arena, "%s[]", program_view(program, inputs.items[i])));
        list_add(arena, &holds, sql_format(arena, "%s := %s;\n", held, delta));
        list_add(arena, &clears, sql_format(arena, "%s := '{}';\n", delta));
        list_add(arena, &restores, sql_format(arena, "%s := %s;\n", delta, held));
    }
    const char *round = sql_fill(
        arena,
        "${steps}${change} := ${change} || ${derived};\n${clears}${settle}"
        "EXIT WHEN cardinality(${delta}) = 0;\n"
        "${total} := ${total} || ${delta};\n"
        "IF round >= " MOST_ROUNDS " OR cardinality(${total}) > " MOST_ROWS " THEN\n"
        "    RAISE 'the recursion does not settle';\n"
        "END IF;\n",
        {"steps", list_join(arena, &steps, "")}, {"change", change}, {"total", total},
        {"derived",
         delta_array(program, feedback,
                     derived(program, stage, delta_rows(program, stage_input(stage, 1))))},
        {"clears", list_join(arena, &clears, "")}, {"delta", delta_name(program, feedback)},
        {"settle", (stage->recursion->recursion.is_distinct ? settle_set : settle_bag)(
                       program, feedback, change)});
    return sql_format(
        arena,
        "%s := %s;\n%sFOR round IN 1 .. 2 * " MOST_ROUNDS " LOOP\n%sEND LOOP;\n%s%s := %s;\n",
        change,
        delta_array(program, feedback,
                    seeds(program, feedback, delta_rows(program, feedback->input))),
        list_join(arena, &holds, ""), term_indent(program, round), list_join(arena, &restores, ""),
        delta_name(program, stage),
        delta_net_array(program, stage, sql_format(arena, "SELECT * FROM unnest(%s)", total)));
}

const Rule feedback_rule = {"stored copy", "the change", .define = define_feedback};
const Rule fixpoint_rule = {"fixpoint", "the affected derivations", .define = define_fixpoint,
                            .apply = apply};
