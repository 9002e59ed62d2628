/* From a definition to a stored program: inventory, stages, capture, functions, catalog row. */
#include "dvm/compile/compile.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/capture/keys.h"
#include "dvm/compile/build.h"
#include "dvm/compile/digest.h"
#include "dvm/compile/owner_schema.h"
#include "dvm/db/owner.h"
#include "dvm/embedded.h"

#define SQLSTATE_INVALID_OBJECT_DEFINITION "42P17"

typedef struct Compiler {
    Db *db; /* the owner's */
    Arena *arena;
    const Definition *definition;
    Inventory inventory;
    Program program;
    List types;    /* of the stream table's columns */
    List captures; /* in the order of the plan's sources */
    Digest digest;
    const char *reason;
    bool tracked;
} Compiler;

Db *
compile_table_db(Db *db, const Definition *definition)
{
    return owner_db(db, definition->owner, catalog_object(db->arena, definition, "gate"));
}

Db *
compile_owner_db(Db *db, const char *owner, const char *owner_schema)
{
    return owner_db(db, owner, sql_format(db->arena, "%I.gate", owner_schema));
}

static bool
check_columns(Compiler *compiler)
{
    const List *wanted = &compiler->inventory.query->types;
    if (!build_describe(compiler->db, compiler->definition->name, &compiler->program.columns,
                        &compiler->types))
        return false;
    bool same = wanted->count == compiler->types.count;
    for (int i = 0; same && i < wanted->count; i++)
        same = strcmp(wanted->items[i], ((ColumnType *)compiler->types.items[i])->oid) == 0;
    if (same)
        return true;
    error_set(compiler->db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
              "the columns of stream table \"%s\" no longer match its query",
              compiler->definition->title);
    return error_hint(compiler->db->error,
                      "Undo the change to them, or drop it and create it again.");
}

static bool
is_immediate(const Compiler *compiler)
{
    return strcmp(compiler->definition->refresh_mode, "immediate") == 0;
}

static List
compared_sources(const Compiler *compiler)
{
    const List *relations = &compiler->inventory.glossary.relations;
    List compared = {0};
    for (int i = 0; i < relations->count; i++)
        if (((Relation *)relations->items[i])->compared)
            list_add(compiler->arena, &compared, relations->items[i]);
    return compared;
}

static const char *
find_obstacle(const Compiler *compiler)
{
    const Inventory *inventory = &compiler->inventory;
    List compared = compared_sources(compiler);
    if (inventory->obstacle || !is_immediate(compiler))
        return inventory->obstacle;
    if (strcmp(compiler->definition->capture, "proxy") == 0)
        return "That takes triggers, and its capture is 'proxy'.";
    if (inventory->uses_clock)
        return "It uses the clock, which moves when nobody writes.";
    return compared.count
               ? arena_printf(compiler->arena, "It reads %s, which cannot have triggers.",
                              ((Relation *)compared.items[0])->name)
               : NULL;
}

static bool
refuse(const Compiler *compiler, bool denied)
{
    Error *error = compiler->db->error;
    error_set(error, denied ? SQLSTATE_INSUFFICIENT_PRIVILEGE : SQLSTATE_FEATURE_NOT_SUPPORTED,
              "stream table \"%s\" cannot be maintained %s", compiler->definition->title,
              is_immediate(compiler) ? "immediately" : "incrementally");
    error_detail(error, "%s", compiler->reason);
    return error_hint(error, "%sse refresh_mode = 'auto' to %s it on a schedule.",
                      denied ? "Grant that, or u" : "U",
                      is_immediate(compiler) ? "refresh" : "recompute");
}

static bool
choose_mode(Compiler *compiler)
{
    Arena *arena = compiler->arena;
    Inventory *inventory = &compiler->inventory;
    const Definition *definition = compiler->definition;
    compiler->reason = find_obstacle(compiler);
    bool denied = !compiler->reason && inventory->privilege;
    if (denied)
        compiler->reason = arena_printf(
            arena, "Capturing changes needs privilege %s%s.", inventory->privilege,
            *inventory->privilege == 'T' && !is_immediate(compiler) ? ", or capture = 'proxy'"
                                                                    : "");
    compiler->tracked = !compiler->reason;
    if (strcmp(definition->refresh_mode, "full") == 0) {
        compiler->tracked &= strcmp(definition->schedule, "continuous") == 0;
        compiler->reason = "Its refresh_mode is 'full'.";
    }
    const char *problem = compiler->reason ? NULL : inventory->own_parsing;
    if (!compiler->reason && !problem &&
        (!inventory_read_texts(compiler->db, inventory, program_relation(&compiler->program, "0"),
                               &problem) ||
         (!problem && !build_stages(compiler->db, inventory, &compiler->program, &problem))))
        return false;
    if (problem)
        compiler->reason =
            arena_printf(arena, "It cannot be taken apart into stages: %s.", problem);
    compiler->tracked &= compiler->program.plan || !compared_sources(compiler).count;
    return !compiler->reason || name_among(definition->refresh_mode, "auto full") ||
           refuse(compiler, denied);
}

static Capture *
add_capture(Compiler *compiler, const Relation *relation, bool only)
{
    Capture *capture = arena_make(compiler->arena, Capture);
    *capture = (Capture){relation->oid, relation->name, .only = only,
                         .immediate = is_immediate(compiler) && !compiler->definition->suspended,
                         .keyed = relation->keyed};
    list_add(compiler->arena, &compiler->captures, capture);
    return capture;
}

static bool
has_log(const Stage *stage)
{
    return stage->relation && (!stage->relation->compared || stage->relation->keyed);
}

/* A table that is only recomputed needs to know that something changed, so it logs no column. */
static void
list_captures(Compiler *compiler)
{
    const Plan *plan = compiler->program.plan;
    const List *relations = &compiler->inventory.glossary.relations;
    for (int i = 0; !plan && compiler->tracked && i < relations->count; i++)
        if (!((Relation *)relations->items[i])->is_view)
            add_capture(compiler, relations->items[i], false);
    for (int i = 0; plan && i < plan->stages.count; i++) {
        const Stage *stage = plan->stages.items[i];
        Capture *capture =
            has_log(stage) ? add_capture(compiler, stage->relation, stage->only) : NULL;
        for (int j = 0; capture && !capture->keyed && j < stage->kept.count; j++)
            list_add(compiler->arena, &capture->columns, ((Column *)stage->kept.items[j])->name);
    }
}

static void
connect_logs(Compiler *compiler)
{
    for (int i = 0; i < compiler->captures.count; i++)
        list_add(compiler->arena, &compiler->program.logs,
                 ((Capture *)compiler->captures.items[i])->name);
    Plan *plan = compiler->program.plan;
    int next = 0;
    for (int i = 0; plan && i < plan->stages.count; i++) {
        Stage *stage = plan->stages.items[i];
        plan_record_lookups(compiler->arena, plan, stage);
        if (!has_log(stage))
            continue;
        const Capture *capture = compiler->captures.items[next++];
        stage->log = capture->name;
        for (int j = 0; j < capture->logged.count; j++)
            ((Column *)stage->kept.items[j])->logged = capture->logged.items[j];
    }
}

/* Rows are found by the hash of their key, or of all that can be hashed if no key is known. */
static void
choose_hashed(Compiler *compiler)
{
    Program *program = &compiler->program;
    const Plan *plan = program->plan;
    for (int by_key = 1; by_key >= 0 && !program->hashed.count; by_key--)
        for (int i = 0; i < program->columns.count; i++)
            if (((ColumnType *)compiler->types.items[i])->hashable &&
                (!by_key || (plan && list_index(&plan->key, plan->outputs.items[i]) >= 0)))
                list_add(compiler->arena, &program->hashed, program->columns.items[i]);
}

static const char *
literals(Arena *arena, const List *texts)
{
    List quoted = {0};
    for (int i = 0; i < texts->count; i++) {
        const char *literal = sql_format(arena, "%L", texts->items[i]);
        if (list_find(&quoted, literal) < 0)
            list_add(arena, &quoted, literal);
    }
    return list_join(arena, &quoted, ", ");
}

static void
describe_plan(const Compiler *compiler, List *stages, List *lookups)
{
    Arena *arena = compiler->arena;
    const Plan *plan = compiler->program.plan;
    for (int i = 0; plan && i < plan->stages.count; i++)
        list_add(arena, stages, program_explain(&compiler->program, plan->stages.items[i]));
    for (int i = 0; plan && i < plan->lookups.count; i++) {
        const Lookup *lookup = plan->lookups.items[i];
        list_add(arena, lookups,
                 sql_format(arena, "ARRAY[%L, %s]::text", lookup->relation->oid,
                            literals(arena, &lookup->columns)));
    }
}

static const char *
store_statement(const Compiler *compiler, CompileSetting setting)
{
    Arena *arena = compiler->arena;
    const Inventory *inventory = &compiler->inventory;
    List relations[2] = {0};
    for (int i = 0; i < inventory->glossary.relations.count; i++) {
        const Relation *relation = inventory->glossary.relations.items[i];
        list_add(arena, &relations[relation->is_view], relation->oid);
    }
    List compared = compared_sources(compiler);
    for (int i = 0; i < compared.count; i++)
        compared.items[i] = (void *)((Relation *)compared.items[i])->oid;

    List columns = {0};
    for (int i = 0; i < compiler->captures.count; i++) {
        const Capture *capture = compiler->captures.items[i];

        for (int j = 0; j < capture->logged.count; j++)
            list_add(arena, &columns,
                     arena_printf(arena, "%s.%s", capture->name,
                                  (const char *)capture->logged.items[j]));
    }
    List stages = {0};
    List lookups = {0};
    describe_plan(compiler, &stages, &lookups);
    return sql_fill(
        arena, compile_store_sql, {"table", compiler->definition->oid},
        {"mode", is_immediate(compiler) && !compiler->definition->suspended ? "immediate"
                 : compiler->program.plan                                   ? "differential"
                                                                            : "full"},
        {"polled", inventory->reads_foreign ? "true" : "false"},
        {"compared", literals(arena, &compared)}, {"reason", compiler->reason},
        {"tracked", compiler->tracked ? "true" : "false"},
        {"clock", inventory->uses_clock ? "true" : "false"},
        {"views", literals(arena, &relations[1])}, {"sources", literals(arena, &relations[0])},
        {"routines", literals(arena, &inventory->routines)},
        {"collations", literals(arena, &inventory->collations)}, {"path", inventory->path},
        {"searches_text", inventory->searches_text ? "true" : "false"},
        {"parses_dates", inventory->parses_dates ? "true" : "false"},
        {"types", literals(arena, &inventory->types)},
        {"logs", literals(arena, &compiler->program.logs)},
        {"log_columns", literals(arena, &columns)},
        {"hashed", compiler->program.plan ? literals(arena, &compiler->program.hashed) : ""},
        {"stages", literals(arena, &stages)},
        {"constraints", literals(arena, &compiler->program.constraints)},
        {"fallbacks", literals(arena, &compiler->program.fallbacks)},
        {"lookups", list_join(arena, &lookups, ", ")},
        {"nondeterminism", literals(arena, &compiler->digest.nondeterminism)},
        {"digest", compiler->digest.fields}, {"risks", literals(arena, &inventory->risks)},
        {"generation", sql_format(arena, "%d", compiler->program.generation)},
        {"outline", program_outline(&compiler->program)},
        {"tells_types", inventory->tells_row_types ? "true" : "false"},
        {"inside", setting == COMPILE_INSIDE ? "true" : "false"});
}

static bool
read_generation(Compiler *compiler, const char *query)
{
    DbRows rows = {0};
    if (!db_query(compiler->db, query, &rows))
        return false;
    compiler->program.generation = db_cell_int(&rows, 0, 0);
    return true;
}

/* The functions come last, as storing decides whether they use the new stages or the old. */
static bool
store(Compiler *compiler, CompileSetting setting)
{
    Arena *arena = compiler->arena;
    connect_logs(compiler);
    choose_hashed(compiler);
    if (!read_generation(compiler, store_statement(compiler, setting)))
        return false;
    const char *script[] = {
        program_functions(&compiler->program),
        sql_format(arena,
                   "SELECT freshet.seal(owner_schema), freshet.reorder_dependencies(d)"
                   " FROM freshet.definition(%L) d",
                   compiler->definition->oid)};
    return compiler->db->run(compiler->db, script, 2, NULL);
}

bool
compile_refuse_cycle(Db *db, const Definition *definition)
{
    bool cyclic = false;
    if (!db_truth(db,
                  sql_format(db->arena, "SELECT freshet.is_cyclic(freshet.definition(%L))",
                             definition->oid),
                  &cyclic))
        return false;
    if (!cyclic)
        return true;
    error_set(db->error, SQLSTATE_INVALID_OBJECT_DEFINITION,
              "stream table \"%s\" would read itself", definition->title);
    return error_hint(db->error,
                      "A cycle cannot be refreshed. Within one query, use WITH RECURSIVE.");
}

bool
compile_follow_owner(Db *db, Definition *definition)
{
    return db_execute(db,
                      sql_format(db->arena, "SELECT freshet.follow_owner(freshet.definition(%L))",
                                 definition->oid)) &&
           catalog_reread(db, definition);
}

bool
compile_table(Db *db, const Definition *definition, CompileSetting setting,
              Compilation *compilation)
{
    Arena *arena = db->arena;
    Db *owner = compile_table_db(db, definition);
    Compiler compiler = {.db = owner, .arena = arena, .definition = definition};
    const char *view = catalog_object(arena, definition, "query");
    const char *entry = catalog_object(arena, definition, "refresh");
    const char *start =
        sql_fill(arena, compile_start_sql, {"owner_schema", definition->owner_schema},
                 {"prefix", definition->prefix}, {"entry", entry}, {"view", view},
                 {"table", definition->oid});
    if (!compile_refuse_cycle(db, definition) || !db_execute(owner, start) ||
        !inventory_take(owner, view, entry, definition->capture, is_immediate(&compiler),
                        &compiler.inventory) ||
        !db_execute(
            owner, sql_format(arena, "SELECT freshet.require_safe_path(freshet.definition(%L), %L)",
                              definition->oid, compiler.inventory.path)))
        return false;
    compiler.program = (Program){arena, definition->owner_schema, definition->prefix,
                                 .path = compiler.inventory.path, .table = definition->name};
    if (!read_generation(&compiler, sql_format(arena, "SELECT freshet.free_generation(%L, %L)",
                                               definition->owner_schema, definition->prefix)) ||
        !check_columns(&compiler) || !choose_mode(&compiler))
        return false;

    *compilation = (Compilation){.reason = compiler.reason};
    for (int i = 0; i < compiler.inventory.glossary.relations.count; i++)
        compilation->sources +=
            !((Relation *)compiler.inventory.glossary.relations.items[i])->is_view;
    list_captures(&compiler);
    for (int i = 0; i < compiler.captures.count; i++) {
        Capture *capture = compiler.captures.items[i];
        if (!(capture->keyed ? keys_install : capture_inspect)(owner, definition->owner_schema,
                                                               capture))
            return false;
        if (capture->script)
            list_add(arena, &compilation->missing, capture);
    }
    if (compilation->missing.count && setting == COMPILE_ALONE)
        return true;
    if (setting == COMPILE_INSIDE &&
        !capture_install(owner, definition->owner_schema, &compilation->missing))
        return false;
    return (!compiler.tracked || digest_choose(owner, &compiler.inventory, &compiler.program,
                                               &compiler.types, &compiler.digest)) &&
           build_guard(owner, &compiler.inventory, &compiler.program) && store(&compiler, setting);
}

bool
compile_install_missing(Db *db, const Definition *definition, const List *missing)
{
    Db *owner = compile_owner_db(db, definition->owner, definition->owner_schema);
    for (int i = 0; i < missing->count; i++) {
        List one = {.items = missing->items + i, .count = 1};
        if (!db_begin(db) ||
            !db_end(db, owner_schema_keep(db, definition) &&
                            capture_install(owner, definition->owner_schema, &one)))
            return false;
    }
    return true;
}
