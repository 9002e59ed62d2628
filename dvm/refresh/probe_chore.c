/*
 * Puts the policy's probes to the server. Looking into a log can run its owner's code. The runner
 * would confine that, but it writes. A function of the owner's in our temporary schema confines it
 * too, if the call is rolled back.
 */
#include <math.h>

#include "base/sql.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/probing.h"

typedef struct Probing {
    Probe probe;
    bool answered;
} Probing;

static double
due(const Database *database, double now)
{
    return database->standby ? INFINITY : probing_next_time(database->list, now);
}

static bool
prepare(Job *job)
{
    Probing *probing = job->data = arena_make(job->arena, Probing);
    probing->probe = probing_start(job->arena, job->database->list, job->started);
    return probing->probe.questions.count;
}

/*
 * The last argument only makes the function go with the owner's schema, since it would keep its
 * owner from being dropped.
 */
static bool
make_function(Connection *connection, const Definition *definition, const char *function)
{
    Db *db = connection->db;
    const char *owner = definition->owner;
    if (list_find(&connection->prepared, owner) >= 0)
        return true;
    const char *give = sql_format(
        db->arena,
        "BEGIN EXECUTE format('ALTER FUNCTION %%s OWNER TO %%s', %L, %L::oid::regrole); END",
        function, owner);
    if (!db_execute(
            db, sql_format(db->arena,
                           "CREATE OR REPLACE FUNCTION %s(oid, boolean, boolean, regclass = %L)"
                           " RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER"
                           " AS 'BEGIN RETURN freshet.is_due($1, $2, $3); END'; DO %B",
                           function, sql_format(db->arena, "%I.creating", definition->owner_schema),
                           give)))
        return false;
    list_add(connection->arena, &connection->prepared, arena_strdup(connection->arena, owner));
    return true;
}

/* Every other question of the monitor's waits for this one, so it is given little time. */
static bool
ask(Connection *connection, const Probe *probe)
{
    Db *db = connection->db;
    Arena *arena = db->arena;
    const char *function =
        sql_format(arena, "pg_temp.%I", arena_printf(arena, "probe_%s", probe->first.owner));
    List calls = {0};
    for (int i = 0; i < probe->questions.count; i++) {
        const Question *question = probe->questions.items[i];
        list_add(arena, &calls,
                 sql_format(arena, "%s(%L, %s, %s)", function, question->oid,
                            question->checks_catalog ? "true" : "false",
                            question->checks_clock ? "true" : "false"));
    }
    const char *script[] = {
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET LOCAL statement_timeout = '500ms'",
        sql_format(arena, "SELECT unnest(ARRAY[%s])", list_join(arena, &calls, ", ")), "ROLLBACK"};
    DbRows answers = {0};
    if (!make_function(connection, &probe->first, function) ||
        !(db_run(db, script, sizeof script / sizeof *script, &answers) || db_end(db, false)))
        return false;
    for (int i = 0; i < answers.count; i++)
        ((Question *)list_at(&probe->questions, i))->has_work = db_cell_true(&answers, i, 0);
    return true;
}

/* A probe that gets no answer is the policy's concern, and no failure of the chore. */
static bool
run(Job *job, Db *db)
{
    Probing *probing = job->data;
    probing->answered = ask(job->connection, &probing->probe);
    if (!probing->answered && error_is(db->error, SQLSTATE_UNDEFINED_FUNCTION))
        job->connection->prepared.count = 0; /* it went with its owner's schema */
    return libpq_is_connected(db);
}

/* After a disconnection every table is probed anyway. */
static void
finish(Job *job, double now)
{
    const Probing *probing = job->data;
    if (job->succeeded)
        probing_finish(job->database->list, &probing->probe, probing->answered, now);
}

const Chore probe_chore = {due, prepare, run, finish, .may_be_slow = false};
