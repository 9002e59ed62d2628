/* Checks and installs the catalog. */
#include "dvm/catalog/catalog.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/sql.h"
#include "dvm/catalog/upgrade.h"
#include "dvm/embedded.h"

/* An open transaction remembers what names meant until it takes a new lock. */
#define RELOAD_NAMES "SELECT pg_catalog.pg_relation_size('pg_catalog.pg_transform')"

enum {
    STATUS_OWNER,
    STATUS_MIGHTIER,
    STATUS_USABLE,
    STATUS_VALUE,
    STATUS_PRESENT
};

Definition
catalog_copy(Arena *arena, const Definition *definition)
{
    Definition copy = *definition;
    const char **texts[] = {&copy.oid,      &copy.name,         &copy.title,
                            &copy.owner,    &copy.owner_schema, &copy.prefix,
                            &copy.schedule, &copy.refresh_mode, &copy.capture};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        *texts[i] = arena_strdup(arena, *texts[i] ? *texts[i] : "");
    return copy;
}

Definition
catalog_definition(Arena *arena, const DbRows *rows, int row)
{
    const char **cells = rows->cells + (ptrdiff_t)row * rows->width;
    return catalog_copy(arena,
                        &(Definition){cells[0], cells[1], cells[2], cells[3], cells[4], cells[5],
                                      cells[6], cells[7], cells[8], db_cell_true(rows, row, 9),
                                      db_cell_true(rows, row, 10), db_cell_true(rows, row, 11),
                                      db_cell_true(rows, row, 12), db_cell_true(rows, row, 13)});
}

bool
catalog_reread(Db *db, Definition *definition)
{
    DbRows rows = {0};
    if (!db_query(db,
                  sql_format(db->arena, "SELECT * FROM freshet.summarize(freshet.find(%L))",
                             definition->oid),
                  &rows))
        return false;
    *definition = catalog_definition(db->arena, &rows, 0);
    return true;
}

const char *
catalog_object(Arena *arena, const Definition *definition, const char *part)
{
    return sql_format(arena, "%I.%I", definition->owner_schema,
                      arena_printf(arena, "%s$%s", definition->prefix, part));
}

static Db *
connect_beside(Db *db, const Service *service)
{
    const char *hex = NULL;
    if (!db_value(db,
                  "SELECT pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_database(),"
                  " pg_catalog.getdatabaseencoding()), 'hex')",
                  &hex))
        return NULL;
    /* A connection names its database in the server's bytes, whatever the client's encoding. */
    char *name = arena_alloc(db->arena, strlen(hex) / 2 + 1);
    for (size_t i = 0; hex[2 * i]; i++)
        name[i] = (char)strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    Db *own = libpq_connect(service, name, db->error);
    if (!own) {
        const char *cause = db->error->message;
        error_set(db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                  "the service role cannot connect to this database");
        error_detail(db->error, "%s", cause);
    }
    return own;
}

static bool
ask_status(Db *db, const char *expression, DbRows *rows)
{
    return db_query(db,
                    sql_fill(db->arena, catalog_owner_sql,
                             {"format", sql_format(db->arena, "%d", CATALOG_FORMAT)},
                             {"expression", expression}),
                    rows);
}

bool
catalog_is_usable(Db *db, bool *usable)
{
    DbRows rows = {0};
    bool asked = ask_status(db, "NULL", &rows);
    *usable = asked && db_cell_true(&rows, 0, STATUS_USABLE);
    return asked;
}

bool
catalog_is_restoring(Db *db, bool *restoring)
{
    return db_truth(db, catalog_restoring_sql, restoring);
}

bool
catalog_exists_by_any_name(Db *db, bool *exists)
{
    DbRows rows = {0};
    bool asked = db_query(db, catalog_restoring_sql, &rows);
    *exists = rows.count > 0;
    return asked;
}

/*
 * Nothing in the schema may run before its owner is known, so the format is a function's name. The
 * service role is the same for the life of the process, so once seen it is remembered.
 */
bool
catalog_check_with(Db *db, const Service *service, bool *present, const char *expression,
                   const char **value)
{
    static atomic_ulong service_role;
    DbRows rows = {0};
    if (!ask_status(db, expression, &rows))
        return false;
    *value = db_cell(&rows, 0, STATUS_VALUE);
    *present = db_cell_true(&rows, 0, STATUS_PRESENT);
    const char *owner = db_cell(&rows, 0, STATUS_OWNER);
    if (!*present ||
        (db_cell_true(&rows, 0, STATUS_USABLE) && owner &&
         (db_cell_true(&rows, 0, STATUS_MIGHTIER) || strtoul(owner, NULL, 10) == service_role)))
        return true;

    /*
     * It may also be newer than the transaction's snapshot, and then its owner shows only to
     * another.
     */
    Db *own = db->is_service && !libpq_in_transaction(db) ? db : connect_beside(db, service);
    const char *role = NULL;
    bool checked = own &&
                   db_value(own, "SELECT oid FROM pg_roles WHERE rolname = current_user", &role) &&
                   upgrade_run(own);
    if (own != db)
        libpq_close(own);
    if (role)
        service_role = strtoul(role, NULL, 10);
    return checked && db_execute(db, RELOAD_NAMES);
}

bool
catalog_check(Db *db, const Service *service, bool *present)
{
    const char *nothing = NULL;
    return catalog_check_with(db, service, present, "NULL", &nothing);
}

const char *
catalog_script(Arena *arena)
{
    const char *files[] = {schema_tables_sql,
                           schema_programs_sql,
                           schema_capture_sql,
                           schema_comparison_sql,
                           schema_inputs_sql,
                           schema_inventory_sql,
                           schema_facts_sql,
                           schema_session_sql,
                           schema_overloads_sql,
                           schema_table_code_sql,
                           schema_private_settings_sql,
                           schema_settings_sql,
                           schema_clock_text_sql,
                           schema_copies_sql,
                           schema_publications_sql,
                           schema_runners_sql,
                           schema_owner_schemas_sql,
                           schema_queues_sql,
                           schema_aggregates_sql,
                           schema_compile_sql,
                           schema_plans_sql,
                           schema_hierarchies_sql,
                           schema_constraints_sql,
                           schema_glossary_sql,
                           schema_reliance_sql,
                           schema_key_index_sql,
                           schema_inspections_sql,
                           schema_fingerprints_sql,
                           schema_storage_sql,
                           schema_generations_sql,
                           schema_leftovers_sql,
                           schema_locks_sql,
                           schema_logs_sql,
                           schema_definitions_sql,
                           schema_costs_sql,
                           schema_guard_sql,
                           schema_pairing_sql,
                           schema_rows_sql,
                           schema_strategies_sql,
                           schema_refresh_sql,
                           schema_pipelines_sql,
                           schema_history_sql,
                           schema_fast_path_sql,
                           schema_reads_sql,
                           schema_keys_sql,
                           schema_immediate_sql,
                           schema_feeds_sql,
                           schema_altering_sql,
                           schema_owners_sql,
                           schema_callers_sql,
                           schema_verify_sql,
                           schema_verifier_sql,
                           schema_views_sql,
                           schema_delays_sql,
                           schema_health_sql,
                           schema_status_sql,
                           schema_grants_sql,
                           schema_programs_grants_sql};
    return list_join(arena, &(List){.items = (void **)files, .count = sizeof files / sizeof *files},
                     "\n");
}

static bool
install(Db *db)
{
    const char *present = NULL;
    return db_begin(db) &&
           db_end(db, db_execute(db, "SET LOCAL standard_conforming_strings = on;"
                                     " SELECT pg_advisory_xact_lock(hashtext('freshet'))") &&
                          db_value(db, "SELECT 1 FROM pg_namespace WHERE nspname = 'freshet'",
                                   &present) &&
                          (present || db_execute(db, catalog_script(db->arena))));
}

bool
catalog_require(Db *db, const Service *service)
{
    bool present = false;
    if (!catalog_check(db, service, &present))
        return false;
    if (present)
        return true;
    Db *own = connect_beside(db, service);
    if (!own)
        return false;
    bool installed = install(own) && catalog_check(own, service, &present);
    libpq_close(own);
    if (!installed && error_is(db->error, SQLSTATE_INSUFFICIENT_PRIVILEGE) && !present) {
        db->error->message = arena_printf(
            db->arena, "the service role cannot install the catalog: %s", db->error->message);
        error_hint(db->error, "Grant it CREATE on this database.");
    }
    return installed && db_execute(db, RELOAD_NAMES);
}
