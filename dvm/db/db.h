/*
 * The one way in which dvm/ reaches a database: run SQL, wait, get rows. It is served by libpq
 * (libpq.h), by an owner's runner (owner.h), or by a client's connection through the proxy.
 * With the last, the caller may be on another thread afterwards, so it must keep no mutex or
 * thread-local state across a call.
 */
#ifndef DVM_DB_DB_H
#define DVM_DB_DB_H

#include "base/error.h"
#include "base/list.h"

typedef struct DbRows {
    int count;
    int width;
    const char **cells; /* row after row, as text; NULL for SQL's NULL */
} DbRows;

typedef struct DbRequest {
    const char *sql;
    DbRows *rows; /* gets its result, or is NULL */
} DbRequest;

typedef struct Db Db;
struct Db {
    /*
     * Runs the statements in order, in one round trip, and stops at the first that fails. What
     * COPY TO STDOUT gives goes to the user, as one stream however often it is run.
     */
    bool (*run)(Db *db, const DbRequest *requests, int count);
    List deferred; /* of DbRequest */

    Arena *arena; /* holds the rows, and whatever else the work at hand needs */
    Error *error; /* set when a call fails */

    /*
     * True where the caller may choose its own transactions: a call outside BEGIN commits by
     * itself, and a failure can be followed by ROLLBACK. Otherwise the statements join someone
     * else's transaction, and after a failure every further call fails and leaves `error` alone.
     */
    bool stands_alone;

    /* It is a connection of the service role's own. */
    bool is_service;

    /* If set, someone who waits long for a call is told so in these words. */
    const char *activity;
};

#define DB_CHECKED __attribute__((warn_unused_result))

/* Each string is one statement. Unless NULL, `rows` gets the last result that has columns. */
bool db_run(Db *db, const char *const *statements, int count, DbRows *rows) DB_CHECKED;

/*
 * Saves a round trip: the statement is sent ahead of the next call on this Db, in its transaction,
 * and that call fails if it does. The result has no rows until then.
 */
void db_defer(Db *db, const char *sql);
const DbRows *db_defer_query(Db *db, const char *sql);
/* Sends what is deferred, if anything is. */
bool db_flush(Db *db) DB_CHECKED;

bool db_query(Db *db, const char *sql, DbRows *rows) DB_CHECKED;
bool db_execute(Db *db, const char *sql) DB_CHECKED;

/* The first cell of the first row, or NULL if there is no row. */
bool db_value(Db *db, const char *sql, const char **value) DB_CHECKED;
/* Whether that cell is there, and true. */
bool db_truth(Db *db, const char *sql, bool *truth) DB_CHECKED;

/* Where the connection stands alone these are BEGIN and COMMIT; elsewhere they do nothing. */
bool db_begin(Db *db) DB_CHECKED;
/* Commits if `succeeded`, or else rolls back and keeps the error. Returns whether all is well. */
bool db_end(Db *db, bool succeeded);

const char *db_cell(const DbRows *rows, int row, int column);
bool db_cell_true(const DbRows *rows, int row, int column);
int db_cell_int(const DbRows *rows, int row, int column);

/* The cells of a result with one column. */
const char *db_join(Arena *arena, const DbRows *rows, const char *separator);

#endif
