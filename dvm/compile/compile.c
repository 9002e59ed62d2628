/* From a definition to a stored program: inventory, stages, capture, functions, catalog row. */
#include "dvm/compile/compile.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/compile/build.h"
#include "dvm/compile/mode.h"
#include "dvm/compile/owner_schema.h"
#include "dvm/compile/record.h"
#include "dvm/compile/row_key.h"
#include "dvm/compile/sources.h"
#include "dvm/db/owner.h"
#include "dvm/embedded.h"

#define SQLSTATE_INVALID_OBJECT_DEFINITION "42P17"

Db *
compile_table_db(Db *db, const Definition *definition)
{
    return owner_db(db, definition->owner, catalog_object(db->arena, definition, "gate"));
}

static bool
check_columns(Compiler *compiler)
{
    const List *wanted = &compiler->inventory.query->columns;
    if (!build_describe(compiler->db, compiler->definition->name, &compiler->program.columns,
                        &compiler->types))
        return false;
    bool same = wanted->count == compiler->types.count;
    for (int i = 0; same && i < wanted->count; i++)
        same = strcmp(((Attribute *)wanted->items[i])->type,
                      ((ColumnType *)compiler->types.items[i])->oid) == 0;
    if (same)
        return true;
    error_set(compiler->db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
              "the columns of stream table \"%s\" no longer match its query",
              compiler->definition->title);
    return error_hint(compiler->db->error,
                      "Undo the change to them, or drop it and create it again.");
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
    sources_connect(compiler);
    if (!read_generation(compiler, record_statement(compiler, setting == COMPILE_INSIDE)))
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

static bool
make_plan(Compiler *compiler)
{
    Db *db = compiler->db;
    Arena *arena = compiler->arena;
    const Definition *definition = compiler->definition;
    if (!inventory_take(db, catalog_object(arena, definition, "query"),
                        catalog_object(arena, definition, "refresh"), definition->capture,
                        compiler->immediate, &compiler->inventory))
        return false;
    compiler->program = (Program){arena, definition->owner_schema, definition->prefix,
                                  .path = compiler->inventory.path, .table = definition->name};
    compiler->types = compiler->captures = (List){0};
    return read_generation(
               compiler,
               sql_format(
                   arena,
                   "SELECT freshet.free_generation(%L, %L), freshet.require_safe_path(freshet.definition(%L), %L)",
                   definition->owner_schema, definition->prefix, definition->oid,
                   compiler->inventory.path)) &&
           check_columns(compiler) && mode_choose(compiler) && row_key_choose(compiler);
}

/*
 * Checks the rows of the foreign keys that the plan relies on. If one fails, the stages are
 * dropped.
 */
static bool
check_plan(const Compiler *compiler, bool *rejected)
{
    const Program *program = &compiler->program;
    *rejected = false;
    return !program->plan || !program->constraints.count ||
           db_truth(
               compiler->db,
               sql_format(
                   compiler->arena,
                   "SELECT freshet.reject_plan(freshet.definition(%L), %d, string_to_array(%L, ';'))",
                   compiler->definition->oid, program->generation,
                   list_join(compiler->arena, &program->constraints, ";")),
               rejected);
}

static int
count_sources(const Compiler *compiler)
{
    const List *relations = &compiler->inventory.glossary.relations;
    int count = 0;
    for (int i = 0; i < relations->count; i++)
        count += !((Relation *)relations->items[i])->is_view;
    return count;
}

bool
compile_table(Db *db, const Definition *definition, CompileSetting setting,
              Compilation *compilation)
{
    Arena *arena = db->arena;
    Db *owner = compile_table_db(db, definition);
    Compiler compiler = {.db = owner,
                         .arena = arena,
                         .definition = definition,
                         .immediate = strcmp(definition->refresh_mode, "immediate") == 0};
    const char *start = sql_fill(
        arena, compile_start_sql, {"owner_schema", definition->owner_schema},
        {"prefix", definition->prefix}, {"entry", catalog_object(arena, definition, "refresh")},
        {"view", catalog_object(arena, definition, "query")}, {"table", definition->oid});
    if (!compile_refuse_cycle(db, definition) || !db_execute(owner, start))
        return false;
    bool rejected = false;
    do {
        if (!make_plan(&compiler))
            return false;
        *compilation =
            (Compilation){.reason = compiler.reason, .sources = count_sources(&compiler)};
        if (!sources_inspect(&compiler, &compilation->missing))
            return false;
        if (compilation->missing.count && setting == COMPILE_ALONE)
            return true;
        if (setting != COMPILE_ONLY && !check_plan(&compiler, &rejected))
            return false;
    } while (rejected);

    if (setting == COMPILE_INSIDE &&
        !capture_install(owner, definition->owner_schema, &compilation->missing))
        return false;
    return (!compiler.tracked || digest_choose(owner, &compiler.inventory, &compiler.program,
                                               &compiler.types, &compiler.digest)) &&
           build_guard(owner, &compiler.inventory, &compiler.program) && store(&compiler, setting);
}

bool
compile_drop_obsolete_indexes(Db *db, const Definition *definition)
{
    return db_execute(compile_table_db(db, definition),
                      sql_format(db->arena,
                                 "SELECT freshet.drop_obsolete_indexes(freshet.definition(%L))",
                                 definition->oid));
}

bool
compile_install_missing(Db *db, const Definition *definition, const List *missing)
{
    Db *owner = owner_schema_db(db, definition->owner, definition->owner_schema);
    for (int i = 0; i < missing->count; i++) {
        List one = {.items = missing->items + i, .count = 1};
        if (!db_begin(db) ||
            !db_end(db, owner_schema_keep(db, definition) &&
                            capture_install(owner, definition->owner_schema, &one)))
            return false;
    }
    return true;
}
