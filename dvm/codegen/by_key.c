/* Finds the keys that a change affects, evaluates the stage for them, and stores what differs. */
#include "dvm/codegen/rule.h"

const char *
by_key_window(const Program *program, Terms keys, const char *order)
{
    Arena *arena = program->arena;
    return sql_format(arena, "%s%s%s%s", keys.texts.count ? "PARTITION BY " : "",
                      list_join(arena, &keys.texts, ", "), order ? " ORDER BY " : "",
                      order ? order : "");
}

/* The rows of each key that a ranking keeps, with a last column n. Its limit is not 0. */
const char *
by_key_ranked(const Program *program, const Stage *stage, const Ranking *ranking, const char *from)
{
    Arena *arena = program->arena;
    const char *order = ranking->order.count
                            ? term_value(program, stage, sort_keys_text(arena, &ranking->order))
                            : NULL;
    const char *window = by_key_window(program, terms_input_keys(program, stage), order);
    const char *outputs = term_outputs(program, stage, NULL);
    if (!stage->keys.count)
        return sql_format(arena, "SELECT %s1 AS n FROM %s\n%s OFFSET %d%s", outputs, from, window,
                          ranking->offset,
                          ranking->limit < 0
                              ? ""
                              : sql_format(arena, " FETCH FIRST %d ROWS %s", ranking->limit,
                                           ranking->with_ties ? "WITH TIES" : "ONLY"));
    if (ranking->limit == 1 && !ranking->offset && !ranking->with_ties) {
        const char *keys = terms_list(program, terms_input_keys(program, stage));
        return sql_format(arena, "SELECT DISTINCT ON (%s) %s1 AS n FROM %s\nORDER BY %s%s%s", keys,
                          outputs, from, keys, order ? ", " : "", order ? order : "");
    }
    return sql_format(
        arena,
        "SELECT %s1 AS n FROM (\n"
        "    SELECT %srow_number() OVER order$ AS number$, %s() OVER order$ AS place$\n"
        "    FROM %s WINDOW order$ AS (%s)) x$\nWHERE number$ > %d%s",
        term_names(program, &stage->fields, ""), outputs,
        ranking->with_ties ? "rank" : "row_number", from, window, ranking->offset,
        ranking->limit < 0
            ? ""
            : sql_format(arena, " AND place$ <= %d", ranking->offset + ranking->limit));
}

/* A query of an aggregate stage's keys and then `aggregates`. NULL if a key cannot be compared. */
const char *
by_key_grouping(const Program *program, const Stage *stage, const char *aggregates,
                const char *from)
{
    Arena *arena = program->arena;
    Terms keys = terms_input_keys(program, stage);
    List items = {0};
    for (int i = 0; i < keys.texts.count; i++) {
        const Field *key = stage->keys.items[i];
        bool comparable = ((Field *)keys.fields.items[i])->type.comparable;
        if (!comparable && !key->is_exact_key)
            return NULL;
        list_add(arena, &items,
                 sql_format(arena, comparable ? "%s AS c%d, " : "freshet.any_value(%s) AS c%d, ",
                            keys.texts.items[i], key->number));
    }
    List identity = terms_identity(program, keys, &stage->keys);
    return sql_format(arena, "SELECT %s%s\nFROM %s\nGROUP BY %s", list_join(arena, &items, ""),
                      aggregates, from, identity.count ? list_join(arena, &identity, ", ") : "()");
}

static const char *
body(Program *program, Stage *stage, const char *from)
{
    Arena *arena = program->arena;
    if (stage->keyed.ranking)
        return by_key_ranked(program, stage, stage->keyed.ranking, from);
    if (stage->kind == STAGE_AGGREGATE) {
        Stage calls = *stage;
        calls.fields.items += stage->keys.count;
        calls.fields.count -= stage->keys.count;
        return by_key_grouping(program, stage,
                               sql_format(arena, "%s1 AS n", term_outputs(program, &calls, NULL)),
                               from);
    }
    from = stage->keyed.item
               ? sql_format(arena, "%s%s", from, term_value(program, stage, stage->keyed.item))
               : from;
    return sql_format(arena, "SELECT %s1 AS n%s%s", term_outputs(program, stage, NULL),
                      *from ? "\nFROM " : "", from);
}

const char *
by_key_rows(Program *program, Stage *stage)
{
    return body(program, stage, stage->input ? term_rows(program, stage->input) : "");
}

/* The statement that keeps a query's rows: as the delta of a stage with no state, or else in
 * variable "fresh". */
const char *
by_key_fresh(Program *program, Stage *stage, const char *query)
{
    Arena *arena = program->arena;
    if (stage->is_stateless)
        return sql_format(arena, "%s := %s;\n", delta_name(program, stage),
                          delta_array(program, stage, query));
    const char *type = state_name(program, stage);
    return sql_format(arena, "%s := %s;\n",
                      term_variable(program, stage, "fresh", sql_format(arena, "%s[]", type)),
                      delta_array_of(program, stage, type, query));
}

static const char *
selected_rows(Program *program, Stage *stage, SelectionForm form)
{
    return sql_format(program->arena, "(SELECT * FROM %s\n    WHERE %s) %s",
                      term_rows(program, stage->input),
                      selection_test(program, stage, terms_input_keys(program, stage), form),
                      term_alias(program, stage->input));
}

/* Evaluates the stage for the keys that it has gathered, or whole if it has no keys. */
static const char *
evaluate_selection(Program *program, Stage *stage, Evaluator *evaluate)
{
    if (!stage->keys.count) {
        const char *fresh = by_key_fresh(
            program, stage,
            evaluate(program, stage, stage->input ? term_rows(program, stage->input) : ""));
        return sql_format(program->arena, "%s%s",
                          stage_is_clock(stage) ? fresh : term_scanning(program, "true", fresh),
                          by_key_rereads(stage) ? "reread := true;\n" : "");
    }
    const char *plain = selection_is_plain(program, stage, terms_input_keys(program, stage));
    const char *few = evaluate(program, stage, selected_rows(program, stage, SELECT_PLAIN));
    const char *any = evaluate(program, stage, selected_rows(program, stage, SELECT_ANY));
    return term_scanning(program, plain,
                         term_if_else(program, plain, by_key_fresh(program, stage, few),
                                      by_key_fresh(program, stage, any)));
}

/* The same, and then stores what differs. */
static const char *
rescan(Program *program, Stage *stage, Evaluator *evaluate)
{
    const char *fresh = evaluate_selection(program, stage, evaluate);
    if (stage->is_stateless)
        return fresh;
    const char *among =
        stage->keys.count
            ? selection_test(program, stage, terms_own(program, &stage->keys, "state$."),
                             SELECT_BY_HASH)
            : "true";
    return sql_format(program->arena, "%s%s", fresh, state_replace(program, stage, among));
}

/* For a sharper rule: evaluates the keys of the rows that it left in its variable "lost". */
const char *
by_key_mend(Program *program, Stage *stage, Evaluator *evaluate)
{
    Arena *arena = program->arena;
    const char *lost = term_variable_name(program, stage, "lost");
    const char *rows = sql_format(arena, "SELECT * FROM unnest(%s)", lost);
    const char *gather =
        stage->keys.count ? selection_gather(program, stage, &stage->keys, rows) : "";
    return term_if(program, sql_format(arena, "cardinality(%s) > 0", lost),
                   sql_format(arena, "%s%s", gather, rescan(program, stage, evaluate)));
}

/* Whether evaluating the stage reads the whole of an input that may be large. */
bool
by_key_rereads(const Stage *stage)
{
    return !stage->keys.count && stage->varies && !stage_is_clock(stage) &&
           !stage->keyed.is_scalar &&
           !(stage->input &&
             (stage->input->stage->kind == STAGE_TOP_K_BUFFER || stage->input->stage->is_one_row));
}

static bool
reaches_some(const Program *program, const Stage *stage, const Dependency *dependency)
{
    List columns =
        dependency->predicate ? expr_columns(program->arena, dependency->predicate) : (List){0};
    for (int i = 0; i < columns.count; i++)
        if (stage_input_with(stage, columns.items[i]) == stage->input)
            return true;
    return false;
}

/* A query of the keys of some of the input's rows. */
static const char *
keys_of(const Program *program, const Stage *stage, const char *from)
{
    Arena *arena = program->arena;
    List keys = terms_input_keys(program, stage).texts;
    for (int i = 0; i < keys.count; i++)
        keys.items[i] = (void *)sql_format(arena, "%s AS c%d", keys.items[i],
                                           ((Field *)stage->keys.items[i])->number);
    return sql_format(arena, "SELECT %s FROM %s", list_join(arena, &keys, ", "), from);
}

/* Statements that keep the stage's rows for all keys in its input's delta, as by_key_fresh does. */
const char *
by_key_evaluate(Program *program, Stage *stage)
{
    const char *gather =
        stage->keys.count
            ? selection_gather(program, stage, &stage->keys,
                               keys_of(program, stage, delta_rows(program, stage->input)))
            : "";
    return sql_format(program->arena, "%s%s", gather, evaluate_selection(program, stage, body));
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    List keys = stage->keys;
    List affected = {0};
    List everything = {0};
    if (keys.count)
        list_add(arena, &affected, keys_of(program, stage, delta_rows(program, stage->input)));
    for (int i = 0; i < stage->keyed.dependencies.count; i++) {
        const Dependency *dependency = stage->keyed.dependencies.items[i];
        const Input *changed = stage_input(stage, dependency->changed);
        List from = list_of(arena, delta_rows(program, changed));
        for (int j = 1; j <= dependency->through; j++)
            list_add(arena, &from, term_rows(program, stage_input(stage, dependency->changed + j)));
        const char *test = sql_format(
            arena, "%s AND EXISTS (SELECT FROM %s WHERE %s)", delta_any(program, changed->stage),
            list_join(arena, &from, ", "),
            dependency->predicate ? term_value(program, stage, dependency->predicate) : "true");
        if (!reaches_some(program, stage, dependency))
            list_add(arena, &everything, test);
        if (keys.count)
            list_add(arena, &affected,
                     sql_format(arena, "%s\nWHERE %s",
                                keys_of(program, stage, term_rows(program, stage->input)), test));
    }
    const char *again = rescan(program, stage, body);
    const char *all = list_join(arena, &everything, "\n    OR ");
    if (!keys.count)
        return everything.count ? term_if(program, all, again) : again;

    const char *gather = selection_gather(program, stage, &stage->keys,
                                          list_join(arena, &affected, "\nUNION ALL\n"));
    return sql_format(arena, "%s%s%s",
                      stage->keyed.dependencies.count ? term_scanning(program, NULL, gather)
                                                      : gather,
                      everything.count ? term_if(program, all, "reread := true;\n") : "",
                      term_if(program, selection_found(program, stage), again));
}

const Rule by_key_rule = {"by key", "the rows under the affected keys", .define = by_key_rows,
                          .apply = apply};
