/* Replaces a catalog that cannot be used as it is. */
#include "dvm/catalog/upgrade.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/catalog/catalog.h"
#include "dvm/embedded.h"

enum {
    FOUND_FORMAT,
    FOUND_TRUSTED,
    FOUND_CHANGED_HANDS,
    FOUND_OURS_TO_TAKE,
    FOUND_OWNER,
    FOUND_STAMP
};

static bool
may_upgrade(const DbRows *found, Error *error)
{
    int format = db_cell_int(found, 0, FOUND_FORMAT);
    bool is_catalog = db_cell(found, 0, FOUND_FORMAT);
    if (format > CATALOG_FORMAT) {
        error_set(error, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                  "the catalog has format %d, and this release of Freshet knows none after %d",
                  format, CATALOG_FORMAT);
        return error_hint(error,
                          "It was left alone. Use the release that made it, or a later one.");
    }
    if (!db_cell_true(found, 0, FOUND_TRUSTED) &&
        !(is_catalog && db_cell_true(found, 0, FOUND_CHANGED_HANDS) &&
          db_cell_true(found, 0, FOUND_OURS_TO_TAKE))) {
        error_set(error, SQLSTATE_INSUFFICIENT_PRIVILEGE,
                  "schema \"freshet\" belongs to neither the service role nor a superuser");
        return error_hint(error, "Run Freshet as the role that owns it, or drop or rename it.");
    }
    if (!is_catalog) {
        error_set(error, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                  "schema \"freshet\" is not a catalog of stream tables");
        return error_hint(error, "Drop or rename it.");
    }
    if (db_cell_true(found, 0, FOUND_OURS_TO_TAKE))
        return true;
    error_set(error, SQLSTATE_INSUFFICIENT_PRIVILEGE,
              "the catalog must be installed again, by role %s", db_cell(found, 0, FOUND_OWNER));
    return error_hint(error, "Run freshet status once as that role.");
}

/*
 * A restore's last grants come after all that shows it to be running, so it must also have gone
 * quiet.
 */
static bool
await_quiet(Db *db, const DbRows *found)
{
    bool restoring = false;
    DbRows again = {0};
    if (!catalog_is_restoring(db, &restoring) ||
        (!restoring &&
         !db_run(db, (const char *[]){"SELECT pg_sleep(0.3)", upgrade_status_sql}, 2, &again)))
        return false;
    return (again.count &&
            strcmp(db_cell(&again, 0, FOUND_STAMP), db_cell(found, 0, FOUND_STAMP)) == 0) ||
           error_set(db->error, SQLSTATE_OBJECT_IN_USE,
                     "the catalog of stream tables is being restored");
}

static bool
upgrade(Db *db)
{
    DbRows found = {0};
    bool usable = false;
    if (!db_execute(
            db,
            "SET LOCAL standard_conforming_strings = on; SET LOCAL client_min_messages = warning;"
            " SELECT pg_advisory_xact_lock(hashtext('freshet'))") ||
        !db_query(db, upgrade_status_sql, &found) || !catalog_is_usable(db, &usable))
        return false;
    bool trusted = found.count && db_cell_true(&found, 0, FOUND_TRUSTED);
    if (!found.count || (trusted && usable))
        return true;
    const char *finish = sql_format(
        db->arena, "DO %B",
        sql_fill(db->arena, upgrade_finish_sql, {"is_trusted", trusted ? "true" : "false"}));
    const char *script[] = {
        "SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = 0",
        "ALTER SCHEMA freshet RENAME TO \"freshet former\"", catalog_script(db->arena),
        sql_format(db->arena, "SELECT freshet.when_unlocked('{}', ARRAY[%L], '10s')", finish)};
    DbRows finished = {0};
    return may_upgrade(&found, db->error) && await_quiet(db, &found) &&
           db_run(db, script, 4, &finished) &&
           (db_cell_true(&finished, 0, 0) ||
            error_set(db->error, SQLSTATE_LOCK_NOT_AVAILABLE,
                      "the catalog must be installed again, and open transactions are in the way"));
}

bool
upgrade_run(Db *db)
{
    return db_begin(db) && db_end(db, upgrade(db));
}
