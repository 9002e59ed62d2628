/* SUBSCRIBE: one COPY after another, on the client's own connection, until something fails. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "base/sql.h"
#include "dvm/commands/commands.h"

/*
 * A subscriber that hears of no change still asks now and then, which renews its ticket. Where that
 * finds a change, nobody is announcing them. It then asks more often, until they stop.
 */
static const double RENEWAL_SECONDS = 10;
static const double UNANNOUNCED_SECONDS = 0.5; /* the longest pause where no scheduler serves */
static const double SHORTEST_PAUSE = 0.02;
static const double PAUSE_GROWTH = 1.25;

typedef struct Feed {
    Db *db;
    ChangeWaiter *waiter; /* or NULL */
    double longest_pause;
    const char *table; /* quoted and qualified */
    const char *ticket;
    DbRows columns;    /* as freshet.feed_columns() gives them */
    char position[24]; /* the last refresh that was sent */
} Feed;

/* Its commit waits for the disk, and so for the refreshes that it announces, which did not. */
static bool
ask(Feed *feed, const char *question, const char **answer)
{
    const char *script[] = {"BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE", question, "COMMIT"};
    DbRows rows = {0};
    if (!db_run(feed->db, script, 3, &rows))
        return db_end(feed->db, false);
    *answer = db_cell(&rows, 0, 0) ? db_cell(&rows, 0, 0) : "0";
    return true;
}

static void
set_position(Feed *feed, const char *position)
{
    feed->position[0] = '\0';
    strncat(feed->position, position, sizeof feed->position - 1);
}

/* The rows and their refresh's number come from one snapshot. */
static bool
start(Feed *feed, bool with_rows)
{
    Db *db = feed->db;
    const char *position = NULL;
    if (!db_execute(db, "BEGIN ISOLATION LEVEL REPEATABLE READ") ||
        !db_end(
            db,
            db_value(
                db,
                sql_format(db->arena, "SELECT latest FROM freshet.subscription(%L)", feed->ticket),
                &position) &&
                db_query(db,
                         sql_format(db->arena,
                                    "SELECT * FROM freshet.feed_columns(%L::pg_catalog.regclass)",
                                    feed->table),
                         &feed->columns) &&
                db_execute(
                    db,
                    sql_format(db->arena,
                               "COPY (SELECT %L::pg_catalog.int8, 1%s FROM ONLY %s t%s) TO STDOUT",
                               position, db_cell(&feed->columns, 0, 0), feed->table,
                               with_rows ? "" : " LIMIT 0"))))
        return false;
    set_position(feed, position);
    return true;
}

static bool
send_changes(Feed *feed, bool *any)
{
    Db *db = feed->db;
    const char *latest = "";
    if (!ask(feed,
             sql_format(db->arena, "SELECT freshet.advance_subscription(%L, %L)", feed->ticket,
                        feed->position),
             &latest))
        return false;
    *any = strcmp(latest, feed->position) != 0;
    set_position(feed, latest);
    return !*any ||
           db_execute(
               db, sql_format(
                       db->arena,
                       "COPY (SELECT c.refresh, c.weight%s FROM freshet.changes(%L) c) TO STDOUT",
                       db_cell(&feed->columns, 0, 1), feed->ticket));
}

/* Returns whether a change was announced. */
static bool
pause_for(const Feed *feed, double seconds)
{
    if (feed->waiter)
        return feed->waiter->wait(feed->waiter, seconds);
    nanosleep(&(struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)}, NULL);
    return false;
}

/* It runs for days, so each round has memory of its own. */
static bool
run_round(Feed *feed, bool *any)
{
    Db *db = feed->db;
    Arena *lasting = db->arena;
    db->arena = arena_new();
    bool succeeded = send_changes(feed, any);
    arena_free(db->arena);
    db->arena = lasting;
    return succeeded;
}

/* After sending changes it asks again at once, which tells the server that they were taken. */
static void
follow(Feed *feed)
{
    double pause = feed->longest_pause;
    bool announced = true;
    for (bool any = false; run_round(feed, &any);) {
        if (!any)
            announced = pause_for(feed, pause);
        pause =
            any && !announced ? SHORTEST_PAUSE : fmin(pause * PAUSE_GROWTH, feed->longest_pause);
    }
}

bool
subscribe_run(Command *command)
{
    Db *db = command->db;
    Definition definition;
    if (!db->stands_alone)
        return error_set(
            db->error, SQLSTATE_ACTIVE_TRANSACTION,
            "SUBSCRIBE cannot run inside a transaction block, or among other statements");
    if (!command_find_any(command, command->statement.tables.items[0], &definition))
        return false;
    const CommandSettings *settings = command->settings;
    Feed feed = {db, settings->change_waiter, .table = definition.name,
                 .longest_pause = settings->has_scheduler ? RENEWAL_SECONDS : UNANNOUNCED_SECONDS};
    if (!ask(&feed,
             sql_format(db->arena, "SELECT freshet.subscribe(%L) FROM freshet.record_caller()",
                        definition.oid),
             &feed.ticket))
        return false;
    if (feed.waiter)
        feed.waiter->listen(feed.waiter, definition.oid);
    if (start(&feed, command->statement.snapshot))
        follow(&feed);
    Error cause = *db->error;
    (void)!ask(&feed, sql_format(db->arena, "SELECT freshet.unsubscribe(%L)", feed.ticket),
               &(const char *){0});
    *db->error = cause;
    return false;
}
