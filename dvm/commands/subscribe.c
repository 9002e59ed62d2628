/* SUBSCRIBE: one COPY after another, on the client's own connection, until something fails. */
#include <string.h>

#include "base/sql.h"
#include "dvm/commands/commands.h"

typedef struct Feed {
    Db *db;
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
    if (!feed->db->run(feed->db, script, 3, &rows))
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
send_changes(Feed *feed)
{
    Db *db = feed->db;
    const char *latest = "";
    if (!ask(feed,
             sql_format(db->arena, "SELECT freshet.await_changes(%L, %L)", feed->ticket,
                        feed->position),
             &latest))
        return false;
    bool any = strcmp(latest, feed->position) != 0;
    set_position(feed, latest);
    return !any ||
           db_execute(
               db, sql_format(
                       db->arena,
                       "COPY (SELECT c.refresh, c.weight%s FROM freshet.changes(%L) c) TO STDOUT",
                       db_cell(&feed->columns, 0, 1), feed->ticket));
}

/* It runs for days, so each round has memory of its own. */
static void
follow(Feed *feed)
{
    Db *db = feed->db;
    Arena *lasting = db->arena;
    for (bool going = true; going;) {
        db->arena = arena_new();
        going = send_changes(feed);
        arena_free(db->arena);
    }
    db->arena = lasting;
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
    Feed feed = {db, .table = definition.name};
    if (!ask(&feed,
             sql_format(db->arena, "SELECT freshet.subscribe(%L) FROM freshet.vouch()",
                        definition.oid),
             &feed.ticket))
        return false;
    if (start(&feed, command->statement.snapshot))
        follow(&feed);
    Error cause = *db->error;
    (void)!ask(&feed, sql_format(db->arena, "SELECT freshet.unsubscribe(%L)", feed.ticket),
               &(const char *){0});
    *db->error = cause;
    return false;
}
