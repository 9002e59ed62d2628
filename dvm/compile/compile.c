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

Db *
compile_table_db(Db *db, const Definition *definition)
{
    return owner_db(db, definition->owner, catalog_object(db->arena, definition, "gate"));
}

static bool
check_columns(Compiler *compiler, const DbRows *columns)
{
    const List *wanted = &compiler->inventory.query->columns;
    build_read_columns(compiler->arena, columns, &compiler->program.columns, &compiler->types);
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

/* The functions come last, as storing decides whether they use the new stages or the old. */
static bool
store(Compiler *compiler, CompileSetting setting)
{
    Arena *arena = compiler->arena;
    sources_connect(compiler);
    DbRows stored = {0};
    if (!db_query(compiler->db, record_statement(compiler, setting == COMPILE_INSIDE), &stored))
        return false;
    compiler->program.generation = db_cell_int(&stored, 0, 0);
    const char *script[] = {
        program_functions(&compiler->program),
        sql_format(arena,
                   "SELECT freshet.seal(owner_schema), freshet.reorder_dependencies(d)"
                   " FROM freshet.definition(%L) d",
                   compiler->definition->oid)};
    return db_run(compiler->db, script, 2, NULL);
}

const char *
compile_cycle_check(Arena *arena, const Definition *definition)
{
    return sql_format(arena, "SELECT freshet.refuse_cycle(freshet.definition(%L), %L)",
                      definition->oid, definition->title);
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
    const DbRows *generation =
        db_defer_query(db, sql_format(arena, "SELECT freshet.free_generation(%L, %L)",
                                      definition->owner_schema, definition->prefix));
    const DbRows *columns = db_defer_query(
        db, sql_format(arena, "SELECT * FROM freshet.describe(%L)", definition->name));
    if (!inventory_take(db, catalog_object(arena, definition, "query"),
                        catalog_object(arena, definition, "refresh"), definition->capture,
                        compiler->immediate, &compiler->inventory))
        return false;
    compiler->program = (Program){arena, definition->owner_schema, definition->prefix,
                                  .path = compiler->inventory.path, .table = definition->name};
    compiler->types = compiler->captures = (List){0};
    compiler->program.generation = db_cell_int(generation, 0, 0);
    db_defer(db, sql_format(arena, "SELECT freshet.require_safe_path(freshet.definition(%L), %L)",
                            definition->oid, compiler->inventory.path));
    return check_columns(compiler, columns) && mode_choose(compiler) && row_key_choose(compiler);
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
    db_defer(db, compile_cycle_check(arena, definition));
    db_defer(owner, start);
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
        db_defer(db, "BEGIN ISOLATION LEVEL READ COMMITTED");
        owner_schema_keep(db, definition);
        if (!db_end(db, capture_install(owner, definition->owner_schema, &one)))
            return false;
    }
    return true;
}
