/*
 * An inner join of any number of inputs, with no state. It has a term for each input that changed:
 * one statement, in which the changed rows meet the others one at a time, in the order planned.
 */
#include "dvm/codegen/rule.h"

/* A row can meet an input's old, new and current version. Netting keeps that from multiplying. */
enum {
    OLD_STEPS_PER_NETTING = 3
};

typedef struct Term {
    Program *program;
    Arena *arena;
    const Stage *stage;
    const JoinTerm *plan;
    const Input *next; /* the input that the step being written joins */
} Term;

static const JoinStep *
step_at(const Term *term, int index)
{
    return list_at(&term->plan->steps, index);
}

/* The name that a column has between steps. */
static const char *
carried_name(const Term *term, const Column *column)
{
    const Input *input = stage_input_with(term->stage, column);
    return sql_format(term->arena, "i%d_c%d", list_index(&term->stage->inputs, input) + 1,
                      input_field(input, column)->number);
}

static const char *
name_column(const void *context, const Column *column)
{
    const Term *term = context;
    if (input_field(term->next, column))
        return term_value_over(term->program, term->next, expr_column(term->arena, column));
    return sql_format(term->arena, "rows$.%s", carried_name(term, column));
}

/* The columns that are joined by a step, and are still needed after it. */
static List
carried_columns(const Term *term, int step)
{
    Arena *arena = term->arena;
    List needed = {0};
    for (int i = 0; i < term->stage->fields.count; i++)
        expr_add_columns(arena, ((Field *)term->stage->fields.items[i])->value, &needed);
    for (int i = step + 1; i < term->plan->steps.count; i++)
        expr_add_columns(arena, expr_connect(arena, EXPR_AND, &step_at(term, i)->conditions),
                         &needed);
    List carried = {0};
    List names = {0};
    for (int i = 0; i <= step; i++) {
        const List *columns = &stage_input(term->stage, step_at(term, i)->input)->columns;
        for (int j = 0; j < columns->count; j++) {
            if (!list_has(&needed, columns->items[j]) ||
                list_find(&names, carried_name(term, columns->items[j])) >= 0)
                continue;
            list_add(arena, &carried, columns->items[j]);
            list_add(arena, &names, carried_name(term, columns->items[j]));
        }
    }
    return carried;
}

static const char *
select_list(const Term *term, const List *columns)
{
    List items = {0};
    for (int i = 0; i < columns->count; i++)
        list_add(term->arena, &items,
                 sql_format(term->arena, "%s AS %s, ", name_column(term, columns->items[i]),
                            carried_name(term, columns->items[i])));
    return list_join(term->arena, &items, "");
}

static const char *
condition_of(const Term *term, const JoinStep *step)
{
    return expr_print(term->arena, expr_connect(term->arena, EXPR_AND, &step->conditions),
                      name_column, term);
}

/* A test that a changed row's key was there before. */
static const char *
had_key(const Term *term)
{
    Arena *arena = term->arena;
    Terms keys = terms_of_columns(term->program, term->next, &term->plan->referenced);
    List tests = {0};
    for (int i = 0; i < keys.fields.count; i++) {
        const Field *key = keys.fields.items[i];
        if (!key->type.equals)
            return "";
        list_add(arena, &tests,
                 sql_format(arena, " AND old$.c%d %s %s", key->number, key->type.equals,
                            keys.texts.items[i]));
    }
    return tests.count
               ? sql_format(arena, "\nAND EXISTS (SELECT FROM unnest(%s) old$ WHERE old$.w < 0%s)",
                            delta_name(term->program, term->next->stage),
                            list_join(arena, &tests, ""))
               : "";
}

static const char *
first_step(const Term *term)
{
    List columns = carried_columns(term, 0);
    return sql_format(term->arena, "SELECT %s%s.w FROM %s\nWHERE %s%s", select_list(term, &columns),
                      term_alias(term->program, term->next), delta_rows(term->program, term->next),
                      condition_of(term, step_at(term, 0)), had_key(term));
}

static const char *
netted(const Term *term, const List *columns, const char *query)
{
    Terms terms = {0};
    for (int i = 0; i < columns->count; i++) {
        list_add(term->arena, &terms.texts, carried_name(term, columns->items[i]));
        list_add(term->arena, &terms.fields,
                 input_field(stage_input_with(term->stage, columns->items[i]), columns->items[i]));
    }
    const char *keys = delta_exact_keys(term->program, terms);
    if (!keys)
        return query;
    list_add(term->arena, &terms.texts, "sum(w)::bigint AS w");
    return sql_format(term->arena,
                      "SELECT %s FROM (\n%s) x$\nGROUP BY %s HAVING sum(w)::bigint <> 0",
                      terms_list(term->program, terms), term_indent(term->program, query), keys);
}

/*
 * A cached plan often expects one row from a step, and would then scan for each row that really
 * comes. It expects ten more from an array that is in fact empty.
 */
static const char *
several_rows(const Term *term, int step)
{
    List columns = carried_columns(term, step);
    List nulls = {0};
    for (int i = 0; i < columns.count; i++) {
        const Field *field =
            input_field(stage_input_with(term->stage, columns.items[i]), columns.items[i]);
        list_add(term->arena, &nulls,
                 sql_format(term->arena, "%s, ", term_null(term->program, field)));
    }
    return sql_format(term->arena, "(TABLE step%d UNION ALL SELECT %s0 FROM unnest(no_rows))", step,
                      list_join(term->arena, &nulls, ""));
}

/*
 * An input as it was is its current rows less its delta. The server takes an array to have 200
 * distinct values, and would expect far too many pairs of two deltas, and scan for them later. The
 * test of their weights is always true, and only corrects that estimate.
 */
static const char *
later_step(const Term *term, int index, bool as_it_was, bool nets)
{
    static const char *const joins[] = {
        [STEP_BY_INDEX] = "${previous} rows$ JOIN ${rows} ON ${on}",
        [STEP_BY_ROW] =
            "${previous} rows$, LATERAL (SELECT * FROM ${rows} WHERE ${on} OFFSET 0) ${alias}",
        [STEP_BY_SCAN] = "${many} rows$ JOIN ${rows} ON ${on}"};
    Program *program = term->program;
    Arena *arena = term->arena;
    const JoinStep *step = step_at(term, index);
    List columns = carried_columns(term, index);
    const char *previous = sql_format(arena, "step%d", index - 1);
    const SqlPart parts[] = {
        {"columns", select_list(term, &columns)},
        {"previous", previous},
        {"many", term->next->stage->is_one_row ? previous : several_rows(term, index - 1)},
        {"rows", term_rows(program, term->next)},
        {"changes", delta_rows(program, term->next)},
        {"changed", delta_any(program, term->next->stage)},
        {"alias", term_alias(program, term->next)},
        {"on", condition_of(term, step)},
        {NULL, NULL}};
    const char *query =
        sql_format(arena, "%s%s%s", sql_fill_parts(arena, "SELECT ${columns}rows$.w\nFROM ", parts),
                   sql_fill_parts(arena, joins[step->method], parts),
                   as_it_was ? sql_fill_parts(arena,
                                              "\nUNION ALL SELECT ${columns}-rows$.w * ${alias}.w\n"
                                              "FROM ${many} rows$ JOIN ${changes} ON ${on}\n"
                                              "WHERE ${changed} AND 0 * rows$.w * ${alias}.w = 0",
                                              parts)
                             : "");
    return sql_format(arena, "%s OFFSET 0", nets ? netted(term, &columns, query) : query);
}

/* The netted delta of exactly one row has the old one, unless it is empty. */
static const char *
step_to_old_row(const Term *term, int index)
{
    Program *program = term->program;
    List columns = carried_columns(term, index);
    return sql_fill(
        term->arena,
        "SELECT ${columns}rows$.w\nFROM step${previous} rows$ JOIN (\n"
        "    SELECT * FROM ${changes} WHERE w < 0\n"
        "    UNION ALL SELECT * FROM ${rows} WHERE NOT ${changed} LIMIT 1) ${alias} ON ${on} OFFSET 0",
        {"columns", select_list(term, &columns)},
        {"previous", sql_format(term->arena, "%d", index - 1)},
        {"changes", delta_rows(program, term->next)}, {"rows", term_rows(program, term->next)},
        {"changed", delta_any(program, term->next->stage)},
        {"alias", term_alias(program, term->next)},
        {"on", condition_of(term, step_at(term, index))});
}

/* Whether a result of the changed input, if that is an aggregate, is still needed after a step. */
static bool
carries_result(const Term *term, int step)
{
    const Input *changed = stage_input(term->stage, step_at(term, 0)->input);
    List columns = carried_columns(term, step);
    for (int i = 0; i < columns.count && changed->stage->kind == STAGE_AGGREGATE; i++) {
        const Field *field = input_field(changed, columns.items[i]);
        if (field && !list_has(&changed->stage->keys, field))
            return true;
    }
    return false;
}

/*
 * A group changes as its old row and its new one. Where its results are only compared, as in
 * "price > avg(price)", both find nearly the same partners, which then cancel.
 */
static bool
mostly_cancels(const Term *term, int step)
{
    return step + 1 < term->plan->steps.count && carries_result(term, step - 1) &&
           !carries_result(term, step);
}

/*
 * The server may expect one row from a scan, and run the steps before it again for each that
 * really comes. It cannot if their rows are kept.
 */
static bool
precedes_scan(const Term *term, int step)
{
    const JoinStep *next = step + 1 < term->plan->steps.count ? step_at(term, step + 1) : NULL;
    return next && next->method == STEP_BY_SCAN &&
           !stage_input(term->stage, next->input)->stage->is_one_row;
}

static const char *
term_query(Program *program, const Stage *stage, const JoinTerm *plan)
{
    Arena *arena = program->arena;
    Term term = {program, arena, stage, plan, NULL};
    int changed = step_at(&term, 0)->input;
    term.next = stage_input(stage, changed);
    List steps = list_of(arena, sql_format(arena, "step0 AS NOT MATERIALIZED (\n%s)",
                                           term_indent(program, first_step(&term))));
    for (int i = 1, old = 0; i < plan->steps.count; i++) {
        term.next = stage_input(stage, step_at(&term, i)->input);
        bool as_it_was = step_at(&term, i)->input < changed && term.next->stage->varies;
        bool is_old_row = as_it_was && term.next->stage->is_one_row;
        bool nets = (as_it_was && !is_old_row && ++old % OLD_STEPS_PER_NETTING == 0) ||
                    mostly_cancels(&term, i);
        const char *step =
            is_old_row ? step_to_old_row(&term, i) : later_step(&term, i, as_it_was, nets);
        list_add(arena, &steps,
                 sql_format(arena, "step%d AS %s(\n%s)", i,
                            precedes_scan(&term, i) ? "MATERIALIZED " : "",
                            term_indent(program, step)));
    }
    List outputs = {0};
    for (int i = 0; i < stage->fields.count; i++)
        list_add(arena, &outputs,
                 sql_format(arena, "%s AS c%d, ",
                            carried_name(&term, ((Field *)stage->fields.items[i])->value->column),
                            i + 1));
    return sql_format(arena, "WITH %s\nSELECT %sw FROM step%d", list_join(arena, &steps, ",\n"),
                      list_join(arena, &outputs, ""), plan->steps.count - 1);
}

static const char *
define(Program *program, Stage *stage)
{
    List from = {0};
    for (int i = 0; i < stage->inputs.count; i++)
        list_add(program->arena, &from, term_rows(program, stage_input(stage, i)));
    return sql_format(program->arena, "SELECT %s1 AS w\nFROM %s\nWHERE %s",
                      term_outputs(program, stage, NULL), list_join(program->arena, &from, ", "),
                      term_condition(program, stage));
}

/* Whether the input is one value that all rows are given, so that its change is a change of all. */
static bool
reaches_every_row(Arena *arena, const Stage *stage, const Input *input)
{
    List named = expr_columns(arena, expr_connect(arena, EXPR_AND, &stage->conditions));
    bool has_many = false;
    for (int i = 0; i < stage->inputs.count; i++)
        has_many |= !stage_input(stage, i)->stage->is_one_row;
    return has_many && input->stage->is_one_row && input->stage->varies &&
           !list_has_any(&named, &input->columns);
}

bool
inner_join_rereads(Arena *arena, const Stage *stage)
{
    for (int i = 0; i < stage->inputs.count; i++)
        if (reaches_every_row(arena, stage, stage_input(stage, i)))
            return true;
    return false;
}

static bool
scans(const JoinTerm *term)
{
    for (int i = 1; i < term->steps.count; i++)
        if (((JoinStep *)term->steps.items[i])->may_scan)
            return true;
    return false;
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const char *delta = delta_name(program, stage);
    List statements = {0};
    List changes = {0};
    for (int i = 0; i < stage->terms.count; i++) {
        const JoinTerm *term = stage->terms.items[i];
        const Input *input = stage_input(stage, ((JoinStep *)term->steps.items[0])->input);
        const char *add =
            sql_format(arena, "%s := %s || %s;\n%s", delta, delta,
                       delta_array(program, stage, term_query(program, stage, term)),
                       reaches_every_row(arena, stage, input) ? "reread := true;\n" : "");
        add = term_joining(program, term_few(program, delta_size(program, input->stage)),
                           scans(term), add);
        list_add(arena, &statements, term_if(program, delta_any(program, input->stage), add));
        list_add(arena, &changes,
                 sql_format(arena, "(%s)::integer", delta_any(program, input->stage)));
    }
    /* With one input changed, only rows that coexisted have been paired. */
    const char *must_net = stage->consolidates
                               ? "true"
                               : sql_format(arena, "%s > 1", list_join(arena, &changes, " + "));
    return sql_format(arena, "%s%s", list_join(arena, &statements, ""),
                      term_if(program,
                              sql_format(arena, "%s AND cardinality(%s) > 0", must_net, delta),
                              delta_consolidate(program, stage)));
}

const Rule inner_join_rule = {"join", "the change times its partners", .define = define,
                              .apply = apply};
