/*
 * freshet uninstall. It works in short transactions, each of which leaves writers working, and
 * reads what is left from the server's own catalog. So it can be stopped and run again.
 */
#include <math.h>

#include "base/clock.h"
#include "base/sql.h"
#include "cli/embedded.h"
#include "cli/subcommands.h"
#include "dvm/catalog/catalog.h"

#define SQLSTATE_INTERNAL_ERROR "XX000"

static const double PATIENCE_SECONDS = 60; /* for each step */
static const double PROXY_SECONDS = 3; /* for a proxy to learn that the stream tables are gone */

enum {
    STEP_PHASE,
    STEP_SUBJECT,
    STEP_TABLE,
    STEP_SQL,
};

enum {
    PHASE_TABLES = 1,
    PHASE_TRIGGERS,
    PHASE_OBJECTS,
    PHASE_OWNER_SCHEMAS,
    PHASE_CATALOG,
};

enum {
    MOST_ROUNDS = 50,
    TRIES_IN_SILENCE = 10,
};

static bool
ask(Db *db, const char *question, DbRows *rows)
{
    const char *sql = sql_fill(db->arena, question, {"schemas", uninstall_schemas_sql},
                               {"script", catalog_script(db->arena)});
    return db_end(db, subcommand_begin(db) && db_query(db, sql, rows));
}

static bool
check_obstacles(Db *db)
{
    DbRows rows = {0};
    if (!ask(db, uninstall_obstacles_sql, &rows))
        return false;
    if (!rows.count)
        return true;
    error_set(db->error, SQLSTATE_DEPENDENT_OBJECTS, "cannot uninstall Freshet from this database");
    error_detail(db->error, "%s",
                 list_join(db->arena, &(List){(void **)rows.cells, .count = rows.count}, "\n"));
    return error_hint(db->error, "Move or drop what is yours, and uninstall as a superuser or as a"
                                 " member of every role that is named.");
}

/*
 * Writers queue behind a waiting lock, so each try is brief. Autovacuum gives way only to a longer
 * wait, and so first comes a lock that writers do not queue behind.
 */
static bool
try_step(Db *db, const DbRows *steps, int step)
{
    const char *table = db_cell(steps, step, STEP_TABLE);
    bool is_private = db_cell_int(steps, step, STEP_PHASE) > PHASE_TRIGGERS;
    const char *script[] = {
        "SET LOCAL lock_timeout = '3s'",
        table ? sql_format(db->arena, "LOCK %s IN SHARE UPDATE EXCLUSIVE MODE", table) : "",
        is_private ? "" : "SET LOCAL lock_timeout = '40ms'", db_cell(steps, step, STEP_SQL)};
    return db_end(db,
                  subcommand_begin(db) && db_run(db, script, sizeof script / sizeof *script, NULL));
}

/* A scheduler that drops the same object at the same time can cause an internal error. */
static bool
is_passing(const Error *error)
{
    return error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) ||
           error_is(error, SQLSTATE_DEADLOCK_DETECTED) || error_is(error, SQLSTATE_INTERNAL_ERROR);
}

static bool
run_step(Db *db, const DbRows *steps, int step)
{
    const char *subject = db_cell(steps, step, STEP_SUBJECT);
    double deadline = clock_now() + PATIENCE_SECONDS;
    for (int tries = 1; !try_step(db, steps, step); tries++) {
        if (!is_passing(db->error) || clock_now() > deadline ||
            !subcommand_sleep(fmin(0.05 * tries, 0.5), db->error)) {
            error_detail(db->error, "The work stopped at %s.", subject);
            return error_hint(db->error, "Run freshet uninstall again to finish it.");
        }
        if (tries == TRIES_IN_SILENCE)
            (void)fprintf(stderr, "NOTICE:  waiting for the transactions that use %s\n", subject);
    }
    if (db_cell_int(steps, step, STEP_PHASE) == PHASE_TABLES)
        (void)printf("%s is now a plain table.\n", subject);
    else if (db_cell_int(steps, step, STEP_PHASE) >= PHASE_OWNER_SCHEMAS)
        (void)printf("Dropped %s.\n", subject);
    (void)fflush(stdout);
    return true;
}

/* Where there is a key queue, a proxy may still be making writers call freshet.touch(). */
static bool
outwait_proxies(Db *db)
{
    DbRows key_queues = {0};
    return ask(db,
               "WITH ${schemas} SELECT FROM pg_class JOIN schemas s ON s.oid = relnamespace"
               " WHERE relname = 'inbox'",
               &key_queues) &&
           (!key_queues.count || subcommand_sleep(PROXY_SECONDS, db->error));
}

bool
uninstall_run(Invocation *invocation)
{
    Db *db = invocation->db;
    int previous = 0;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        DbRows steps = {0};
        if (!ask(db, uninstall_steps_sql, &steps))
            return false;
        if (!steps.count) {
            (void)puts(round ? "Freshet is uninstalled." : "Freshet is not installed here.");
            return true;
        }
        int phase = db_cell_int(&steps, 0, STEP_PHASE);
        bool starts_dropping = phase > PHASE_TRIGGERS && previous <= PHASE_TRIGGERS;
        if ((starts_dropping && !outwait_proxies(db)) ||
            ((!round || starts_dropping) && !check_obstacles(db)))
            return false;
        for (int i = 0; i < steps.count && db_cell_int(&steps, i, STEP_PHASE) == phase; i++)
            if (!run_step(db, &steps, i))
                return false;
        previous = phase;
    }
    error_set(db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE, "new stream tables keep appearing");
    return error_hint(db->error, "Stop what creates them, and run freshet uninstall again.");
}
