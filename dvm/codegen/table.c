/* Writes the stream table: from the last stage's delta, or from a query. */
#include "dvm/codegen/rule.h"

Target
table_target(const Program *program)
{
    Target target = {
        .name = program->table, .is_unique = program->key_is_unique, .in_place = "in_place"};
    for (int i = 0; i < program->columns.count; i++)
        list_add(program->arena, &target.columns,
                 sql_format(program->arena, "%I", program->columns.items[i]));
    for (int i = 0; i < program->hashed.count; i++)
        list_add(program->arena, &target.hashed,
                 sql_format(program->arena, "%I", program->hashed.items[i]));
    target.hashable = target.hashed;
    return target;
}

typedef const char *Writer(const Program *program, Target target, const char *rows);

/*
 * A foreign key or a trigger can be added at any time, but not between this lock and the commit. A
 * caller that gives `checked` looks for those afterwards.
 */
static const char *
write_either_way(const Program *program, Writer *write, const char *rows)
{
    Target plain = table_target(program);
    Target checked = plain;
    checked.checked = true;
    const char *ask = sql_fill(program->arena,
                               "LOCK ONLY ${table} IN ROW EXCLUSIVE MODE;\n"
                               "checked := freshet.needs_checked_writes(${table:L});\n",
                               {"table", program->table});
    return sql_format(program->arena, "%s%s", term_if(program, "checked IS NULL", ask),
                      term_if_else(program, "checked", write(program, checked, rows),
                                   write(program, plain, rows)));
}

/* For each column of the table's index, its field among those that stand for the plan's key. */
List
table_key(const Program *program, const List *row_key)
{
    const Plan *plan = program->plan;
    List fields = {0};
    for (int i = 0; i < plan->outputs.count; i++) {
        int index = list_index(&plan->key, plan->outputs.items[i]);
        if (index >= 0)
            list_add(program->arena, &fields, list_at(row_key, index));
    }
    return fields;
}

static const char *
write_upserts(const Program *program, Target target, const char *rows)
{
    List key = table_key(program, &program->plan->key);
    return sql_format(program->arena, "%s\nSELECT %s INTO astray;\n",
                      store_upserts(program, target, &key, rows), store_reader(target));
}

/* `keys` is a query of the running stage's changed keys. Its state's index finds their rows. */
static const char *
write_lookups(const Program *program, Target target, const char *keys)
{
    Arena *arena = program->arena;
    const Plan *plan = program->plan;
    const Stage *running = plan->upserting.items[0];
    List shown = {0};
    for (int i = 0; i < running->keys.count; i++)
        list_add(arena, &shown,
                 list_at(&plan->key, list_index(&running->row_key, running->keys.items[i])));
    const char *lookup =
        sql_format(arena, "SELECT * FROM %s\n        WHERE %s", term_rows(program, &plan->root),
                   terms_find(program, terms_read(program, &plan->root, &shown),
                              terms_own(program, &running->keys, "c$."), &running->keys));
    List key = table_key(program, &plan->key);
    return sql_format(arena, "%s\nSELECT %s INTO astray;\n",
                      store_lookups(program, target, &key, keys,
                                    terms_own(program, &plan->outputs, "r$."), lookup),
                      store_reader(target));
}

static const char *
apply_lookups(const Program *program, const Stage *running)
{
    List key = table_key(program, &running->row_key);
    const char *keys = sql_format(
        program->arena, "SELECT %s%s FROM unnest(%s)", term_names(program, &running->keys, ""),
        store_key(program, terms_own(program, &key, ""), NULL), delta_name(program, running));
    return term_if(program, delta_any(program, running),
                   write_either_way(program, write_lookups, keys));
}

/* A query of the keys in an array of a stage's rows, which have no row unless another says so. */
static const char *
cleared_keys(const Program *program, const List *row_key, const char *array, bool all)
{
    List key = table_key(program, row_key);
    return sql_format(program->arena, "SELECT %s FROM unnest(%s)%s",
                      store_key(program, terms_own(program, &key, ""), NULL), array,
                      all ? "" : " WHERE w < 0");
}

static bool
drops_rows(const Stage *stage)
{
    return stage->kind == STAGE_JOIN
               ? stage->join.kind != JOIN_LEFT && stage->join.kind != JOIN_MARK
               : stage->kind == STAGE_LINEAR && stage->conditions.count;
}

/* A key may have lost its row if it left the input of the upserting stages, or if one of them drops
 * rows. */
static const char *
apply_upserts(Program *program)
{
    Arena *arena = program->arena;
    const Plan *plan = program->plan;
    Stage *first = plan->upserting.items[0];
    const Stage *input = first->input->stage;
    List key = table_key(program, &plan->key);
    List origins = stage_origins(arena, first, &first->row_key);
    bool drops = false;
    for (int i = 0; i < plan->upserting.count; i++)
        drops |= drops_rows(plan->upserting.items[i]);
    const char *row =
        sql_format(arena, "ROW(%s)::%s",
                   terms_list(program, terms_own(program, &plan->outputs, "")), program->table);
    List rows = list_of(arena, sql_format(arena, "SELECT %s FROM %s",
                                          store_key(program, terms_own(program, &key, ""), row),
                                          delta_rows(program, &plan->root)));
    list_add(arena, &rows,
             cleared_keys(program, &origins, delta_name(program, input),
                          drops && first->kind == STAGE_JOIN));
    List tests = list_of(arena, delta_any(program, input));
    for (int i = 0; i < plan->upserting.count; i++) {
        Stage *stage = plan->upserting.items[i];
        if (stage->kind == STAGE_LINEAR)
            continue;
        const char *array =
            stage->kind == STAGE_JOIN ? join_reached(program, stage) : delta_name(program, stage);
        origins = stage->kind == STAGE_JOIN ? stage_origins(arena, stage, &stage->row_key)
                                            : stage->row_key;
        list_add(arena, &tests, sql_format(arena, "cardinality(%s) > 0", array));
        if (drops)
            list_add(arena, &rows, cleared_keys(program, &origins, array, true));
    }
    return term_if(
        program, list_join(arena, &tests, " OR "),
        write_either_way(program, write_upserts, list_join(arena, &rows, "\nUNION ALL ")));
}

/* A state's delta has a row with a positive weight only if that is stored now. */
static bool
needs_netting(const Stage *stage)
{
    while (stage->kind == STAGE_LINEAR && stage->input && !stage->linear.multiplies)
        stage = stage->input->stage;
    return !stage_keeps_state(stage);
}

/* The rows of a netted delta with a positive weight are current, and so it is a list of upserts
 * too. */
static const char *
delta_as_upserts(const Program *program)
{
    Arena *arena = program->arena;
    const Plan *plan = program->plan;
    const char *from = delta_rows(program, &plan->root);
    if (needs_netting(plan->root.stage))
        from = sql_format(
            arena, "(\n%s) x$",
            term_indent(program, delta_net(program, &plan->outputs, program->table, NULL, from)));
    else
        from = sql_format(arena, "(SELECT ROW(%s)::%s AS r, w FROM %s OFFSET 0) x$",
                          terms_list(program, terms_own(program, &plan->outputs, "")),
                          program->table, from);
    Terms key = {0};
    for (int i = 0; i < program->hashed.count; i++)
        list_add(arena, &key.texts, sql_format(arena, "(r).%I", program->hashed.items[i]));
    return sql_format(arena, "SELECT %s FROM %s",
                      store_key(program, key, "CASE WHEN w > 0 THEN r END"), from);
}

/* The statements that apply the last stage's delta. */
const char *
table_apply(Program *program)
{
    const Plan *plan = program->plan;
    if (plan->root.stage->upserts) {
        const Stage *first = plan->upserting.items[0];
        return first->running ? apply_lookups(program, first) : apply_upserts(program);
    }
    const char *write = plan->key_is_proven && store_can_upsert(&plan->key)
                            ? write_either_way(program, write_upserts, delta_as_upserts(program))
                            : write_either_way(program, store_changes,
                                               delta_net(program, &plan->outputs, program->table,
                                                         NULL, delta_rows(program, &plan->root)));
    return term_if(program, delta_any(program, plan->root.stage), write);
}

static const char *
write_difference(const Program *program, Target target, const char *rows)
{
    return sql_format(program->arena, "%s\nSELECT %s INTO done;\n",
                      store_difference(program, target, rows, "true"), store_reader(target));
}

/* The statements that give it the rows of a query. */
const char *
table_recompute(const Program *program, const char *query)
{
    Arena *arena = program->arena;
    const char *from = term_in_parallel(
        program, program->table,
        sql_format(arena, "SELECT (ROW(x$.*)::%s).* FROM (%s) x$", program->table, query));
    const char *rows =
        sql_format(arena, "SELECT ROW(x$.*)::%s AS r FROM %s x$", program->table, from);
    return sql_format(arena,
                      "IF EXISTS (SELECT FROM ONLY %s) OR freshet.has_before_triggers(%L) THEN\n%s"
                      "ELSE\n    INSERT INTO %s SELECT * FROM %s;\nEND IF;\n",
                      program->table, program->table,
                      term_indent(program, write_either_way(program, write_difference, rows)),
                      program->table, from);
}
