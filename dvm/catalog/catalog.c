/* Checks and installs the catalog. */
#include "dvm/catalog/catalog.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/sql.h"
#include "dvm/embedded.h"

#define FORMAT "1"

Definition
catalog_copy(Arena *arena, const Definition *definition)
{
    Definition copy = *definition;
    const char **texts[] = {&copy.oid,      &copy.name,         &copy.title,
                            &copy.owner,    &copy.home,         &copy.stem,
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
                                      db_cell_true(rows, row, 12)});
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
    return sql_format(arena, "%I.%I", definition->home,
                      arena_printf(arena, "%s$%s", definition->stem, part));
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

/* The service role is the same for the life of the process, so once seen it is remembered. */
static bool
check_owner(Db *db, const Service *service, const char *owner)
{
    static atomic_ulong known;
    const char *superuser = NULL;
    if (strtoul(owner, NULL, 10) == known)
        return true;
    if (!db_value(
            db,
            sql_format(
                db->arena,
                "SELECT rolsuper FROM pg_catalog.pg_roles WHERE oid OPERATOR(pg_catalog.=) %L",
                owner),
            &superuser))
        return false;
    if (superuser && *superuser == 't')
        return true;

    Db *own = connect_beside(db, service);
    const char *role = NULL;
    bool answered =
        own && db_value(own, "SELECT oid FROM pg_roles WHERE rolname = current_user", &role);
    libpq_close(own);
    if (!answered)
        return false;
    known = strtoul(role, NULL, 10);
    if (strcmp(owner, role) == 0)
        return true;
    error_set(db->error, SQLSTATE_INSUFFICIENT_PRIVILEGE,
              "schema \"freshet\" belongs to neither the service role nor a superuser");
    return error_hint(db->error, "Run Freshet as the role that owns it, or drop or rename it.");
}

/* Nothing in the schema may run before its owner is known, so the format is a function's name. */
bool
catalog_check_with(Db *db, const Service *service, bool *present, const char *expression,
                   const char **value)
{
    DbRows rows = {0};
    if (!db_query(
            db,
            sql_fill(db->arena, catalog_owner_sql, {"format", FORMAT}, {"expression", expression}),
            &rows))
        return false;
    *value = db_cell(&rows, 0, 2);
    *present = db_cell_true(&rows, 0, 3);
    if (!*present)
        return true;
    /* It is newer than the transaction's snapshot, so its owner shows only to another. */
    if (!db_cell(&rows, 0, 0)) {
        Db *own = connect_beside(db, service);
        bool checked = own && catalog_check(own, service, present);
        libpq_close(own);
        return checked;
    }
    if (!check_owner(db, service, db_cell(&rows, 0, 0)))
        return false;
    if (db_cell_true(&rows, 0, 1))
        return true;
    error_set(db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
              "schema \"freshet\" does not hold a catalog of format " FORMAT
              ", which this release reads");
    return error_hint(db->error, "Use the release of Freshet that made it.");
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
    const char *files[] = {
        schema_tables_sql,    schema_gate_sql,         schema_homes_sql,    schema_aggregates_sql,
        schema_compile_sql,   schema_fingerprints_sql, schema_logs_sql,     schema_refresh_sql,
        schema_pipelines_sql, schema_history_sql,      schema_reads_sql,    schema_keys_sql,
        schema_immediate_sql, schema_feeds_sql,        schema_altering_sql, schema_callers_sql,
        schema_verify_sql,    schema_views_sql,        schema_health_sql,   schema_grants_sql};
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
    /* An open transaction remembers that there was no such schema until it takes a new lock. */
    return installed &&
           db_execute(db, "SELECT pg_catalog.pg_relation_size('pg_catalog.pg_transform')");
}
