/* The server is the judge of each stage: it is created, and its columns' types are read back. */
#include "dvm/compile/build.h"

#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/bind/bind.h"
#include "dvm/lower/indexes.h"
#include "dvm/lower/scales.h"
#include "dvm/optimize/optimize.h"
#include "dvm/sql/glossary_loading.h"
#include "dvm/sql/unfold.h"

enum {
    MOST_STAGES = 1000,
    MOST_TRIES = 100
};

/* From a row that starts with those of freshet.describe(). */
static ColumnType
column_type(const DbRows *rows, int i)
{
    return (ColumnType){db_cell(rows, i, 1),      db_cell(rows, i, 2),
                        db_cell_true(rows, i, 3), db_cell_true(rows, i, 4),
                        db_cell_true(rows, i, 5), db_cell(rows, i, 6),
                        db_cell_int(rows, i, 7),  db_cell(rows, i, 8)};
}

void
build_read_columns(Arena *arena, const DbRows *rows, List *names, List *types)
{
    for (int i = 0; i < rows->count; i++) {
        ColumnType *type = arena_make(arena, ColumnType);
        *type = column_type(rows, i);
        list_add(arena, names, db_cell(rows, i, 0));
        list_add(arena, types, type);
    }
}

static const char *
attempt_call(Arena *arena, const Inventory *inventory, const char *script)
{
    return sql_format(arena, "freshet.attempt(%L, %L, %L)", script, inventory->path,
                      inventory->money_locale);
}

static bool
attempt(Db *db, const Inventory *inventory, const char *script, const char **complaint)
{
    return db_value(db,
                    sql_format(db->arena, "SELECT %s", attempt_call(db->arena, inventory, script)),
                    complaint);
}

/* Its answer has a row for each column, or else a complaint. NULL if it cannot be defined. */
static const DbRows *
ask_for_stage(Db *db, const Inventory *inventory, Program *program, Stage *stage)
{
    const char *script = program_define(program, stage);
    if (!script)
        return NULL;
    return db_defer_query(
        db, sql_format(db->arena,
                       "SELECT d.*, complaint FROM %s complaint LEFT JOIN freshet.describe("
                       "to_regclass(CASE WHEN complaint IS NULL THEN %L END)) WITH ORDINALITY d"
                       " ON true ORDER BY d.ordinality",
                       attempt_call(db->arena, inventory, script), program_view(program, stage)));
}

/* Returns the server's complaint, or NULL. */
static const char *
take_types(Stage *stage, const DbRows *answer)
{
    const char *complaint =
        answer ? db_cell(answer, 0, answer->width - 1) : "a type that its rule cannot compare";
    if (complaint)
        return complaint;
    for (int i = 0; i < stage->fields.count; i++)
        ((Field *)stage->fields.items[i])->type = column_type(answer, i);
    scales_prove(stage);
    return NULL;
}

/* Each stage is written from the types of those before it, but the sources can go together. */
static List
next_stages(Arena *arena, List *waiting)
{
    List next = {0};
    List rest = {0};
    for (int i = 0; i < waiting->count; i++) {
        const Stage *stage = waiting->items[i];
        list_add(arena, !i || stage->kind == STAGE_SOURCE ? &next : &rest, stage);
    }
    *waiting = rest;
    return next;
}

/* `refused` is set to the stage that the server would not have, if there is one. */
static bool
create_stages(Db *db, const Inventory *inventory, Program *program, Stage **refused,
              const char **complaint)
{
    Plan *plan = program->plan;
    for (List waiting = plan->stages; waiting.count;) {
        List stages = next_stages(db->arena, &waiting);
        List answers = {0};
        for (int i = 0; i < stages.count; i++)
            list_add(db->arena, &answers, ask_for_stage(db, inventory, program, stages.items[i]));
        if (!db_flush(db))
            return false;
        for (int i = 0; i < stages.count; i++) {
            *refused = stages.items[i];
            *complaint = take_types(*refused, answers.items[i]);
            if (*complaint)
                return true;
        }
    }
    *refused = NULL;
    for (int i = 0; i < plan->outputs.count; i++) {
        const Field *output = plan->outputs.items[i];
        if (strcmp(output->type.oid, ((Attribute *)inventory->query->columns.items[i])->type) !=
            0) {
            *refused = plan->root.stage;
            *complaint = "a column whose type would change";
        }
    }
    return true;
}

static bool
too_complex(Db *db, const char *problem)
{
    error_set(db->error, SQLSTATE_STATEMENT_TOO_COMPLEX, "query is too complex for a stream table");
    error_detail(db->error, "It has %s.", problem);
    return error_hint(db->error,
                      "Split it into several stream tables, or use refresh_mode = 'full'.");
}

/* Gives a view the definition with SEARCH and CYCLE spelled out, if the server takes that. */
static bool
unfold_view(Db *db, const Inventory *inventory, const Program *program, Relation *view, List *types,
            List *made)
{
    Arena *arena = db->arena;
    const char *problem = NULL;
    const Query *query = reader_read(arena, &inventory->glossary, view->definition, &problem);
    int known = types->count;
    const char *text = query ? unfold_query(arena, query, program->owner_schema,
                                            program_name(program, "0_"), types)
                             : NULL;
    List script = {0};
    for (int i = known; i < types->count; i++) {
        const RowType *type = types->items[i];
        const char *seeds = bind_guarded_text(arena, type->seeds, true);
        if (!seeds)
            return true;
        list_add(arena, &script,
                 program_define_view(program, type->name,
                                     sql_format(arena, "SELECT %s FROM (%s) b (%s)", type->fields,
                                                seeds, type->columns)));
    }
    if (!script.count)
        return true;
    const char *name = program_relation(program, sql_format(arena, "0_view%d", known));
    list_add(arena, &script, program_define_view(program, name, text));
    if (!attempt(db, inventory, list_join(arena, &script, ""), &problem))
        return false;
    if (!problem)
        list_add(arena, made, name);
    return problem || inventory_read_text(db, inventory, name, program_relation(program, "0"),
                                          &view->definition, &problem);
}

/* The glossary to plan with. It names row types, which last until the stages are dropped. */
static bool
unfold(Db *db, const Inventory *inventory, const Program *program, Glossary *glossary)
{
    List types = {0};
    List made = {0};
    *glossary = inventory->glossary;
    glossary->relations = (List){0};
    for (int i = 0; i < inventory->glossary.relations.count; i++) {
        Relation *relation = arena_make(db->arena, Relation);
        *relation = *(Relation *)inventory->glossary.relations.items[i];
        list_add(db->arena, &glossary->relations, relation);
        if (inventory->recurses && relation->is_view &&
            !unfold_view(db, inventory, program, relation, &types, &made))
            return false;
    }
    return glossary_load(db, glossary, program->table, &made, inventory->inexact_text);
}

static bool
drop_stages(Db *db, const Program *program)
{
    return db_execute(db, sql_format(db->arena, "SELECT freshet.drop_generation(%L, %L, %d)",
                                     program->owner_schema, program->prefix, program->generation));
}

/* Gives each relation a row type of our own, which does not change with it. */
static bool
copy_row_types(Db *db, const Program *program, const Glossary *glossary)
{
    Arena *arena = db->arena;
    List script = {0};
    for (int i = 0; i < glossary->relations.count; i++) {
        Relation *relation = glossary->relations.items[i];
        relation->row_type = program_relation(program, sql_format(arena, "0_row%d", i));
        list_add(arena, &script,
                 sql_format(arena, "CREATE VIEW %s AS TABLE %I.%I", relation->row_type,
                            relation->schema, relation->name));
    }
    return db_run(db, (const char *const *)script.items, script.count, NULL);
}

typedef struct Server {
    Db *db;
    const char *path;
    bool failed;
} Server;

static void
ask_estimates(void *context, const List *queries, double *rows)
{
    Server *server = context;
    Arena *arena = server->db->arena;
    List literals = {0};
    for (int i = 0; i < queries->count; i++)
        list_add(arena, &literals, sql_format(arena, "%L", queries->items[i]));
    DbRows answer = {0};
    server->failed = !db_query(
        server->db,
        sql_format(arena, "SELECT coalesce(n, 0) FROM freshet.expected_rows(ARRAY[%s], %L) n",
                   list_join(arena, &literals, ", "), server->path),
        &answer);
    for (int i = 0; !server->failed && i < answer.count; i++)
        rows[i] = strtod(db_cell(&answer, i, 0), NULL);
}

/* Binds, optimizes and lowers. Leaves no plan if `fallbacks` has grown instead. */
static bool
make_plan(Db *db, const Inventory *inventory, const Glossary *glossary, const Query *query,
          Fallbacks *fallbacks, Program *program)
{
    Arena *arena = program->arena;
    BindOptions options = {.glossary = glossary,
                           .date_types = inventory->parses_dates ? &inventory->date_types : NULL,
                           .inexact_text = inventory->inexact_text};
    const Result *bound = bind_query(arena, &options, query, fallbacks);
    program->plan = NULL;
    if (!bound)
        return true;
    Server server = {db, inventory->path, false};
    Optimized optimized = optimize_query(arena, glossary, (Estimator){ask_estimates, &server},
                                         bound, inventory->disabled_passes);
    program->plan = lower_query(arena, &optimized.result, inventory->inexact_text);
    program->fallbacks = list_clone(arena, &fallbacks->reasons);
    list_extend(arena, &program->fallbacks, &optimized.faults);
    list_merge(arena, &optimized.proofs, &program->plan->proofs);
    program->constraints = (List){0};
    for (int i = 0; i < optimized.proofs.count; i++)
        list_add(arena, &program->constraints, ((Constraint *)optimized.proofs.items[i])->id);
    return !server.failed;
}

static bool
build_plan(Db *db, const Inventory *inventory, Program *program, Fallbacks *fallbacks,
           bool own_row_types, const char **problem)
{
    Arena *arena = db->arena;
    const char *complaint = "too many parts that need special care";
    for (int try = 0; try < (own_row_types ? 1 : MOST_TRIES) && !fallbacks->is_exhausted; try++) {
        Glossary glossary;
        if ((try && !drop_stages(db, program)) || !unfold(db, inventory, program, &glossary) ||
            (own_row_types && !copy_row_types(db, program, &glossary)))
            return false;
        const Relation *view = list_at(
            &glossary.relations, list_index(&inventory->glossary.relations, inventory->query));
        Query *query = reader_read(arena, &glossary, view->definition, problem);
        if (!query)
            return !reader_is_too_deep(*problem) || too_complex(db, *problem);
        if (!make_plan(db, inventory, &glossary, query, fallbacks, program))
            return false;
        if (!program->plan)
            continue;
        if (program->plan->stages.count > MOST_STAGES)
            return too_complex(db, "more than 1000 stages");

        Stage *refused = NULL;
        if (!create_stages(db, inventory, program, &refused, &complaint))
            return false;
        if (!refused) {
            program->lookups = indexes_choose(arena, program->plan);
            return true;
        }
        if (!own_row_types)
            fallbacks_demote(arena, fallbacks, refused->block,
                             arena_printf(arena, "the server refused its %s, for %s",
                                          refused->label, complaint));
    }
    program->plan = NULL;
    *problem = complaint;
    return drop_stages(db, program);
}

/*
 * A table cannot gain a column with a default while another stores its rows. So a plan that does
 * is made again with row types of our own, and once more as it was if the server refuses those.
 */
bool
build_stages(Db *db, const Inventory *inventory, Program *program, const char **problem)
{
    Fallbacks fallbacks = {0};
    bool stores_rows = false;
    if (!build_plan(db, inventory, program, &fallbacks, false, problem) ||
        (program->plan && inventory->types.count && !inventory->tells_row_types &&
         !db_truth(db,
                   sql_format(db->arena, "SELECT freshet.stores_table_rows(%L, %L, %d)",
                              program->owner_schema, program->prefix, program->generation),
                   &stores_rows)))
        return false;
    const char *complaint = NULL;
    return !stores_rows ||
           (drop_stages(db, program) &&
            build_plan(db, inventory, program, &fallbacks, true, &complaint) &&
            (!complaint || build_plan(db, inventory, program, &fallbacks, false, problem)));
}

bool
build_guard(Db *db, Inventory *inventory, Program *program)
{
    Arena *arena = db->arena;
    const char *name = program_relation(program, "0");
    const char *problem = NULL;
    if (!inventory->recurses)
        return true;
    if (!inventory_read_texts(db, inventory, name, &problem))
        return false;
    const Query *query =
        problem ? NULL
                : reader_read(arena, &inventory->glossary, inventory->query->definition, &problem);
    const char *guarded =
        query ? bind_guarded_text(arena, query, inventory->has_shielding_view) : NULL;
    if (guarded && !attempt(db, inventory, program_define_view(program, name, guarded), &problem))
        return false;
    program->has_guard = guarded && !problem;
    return true;
}
