/* The database interface over a libpq connection: the service role's, or a user's own. */
#ifndef DVM_DB_LIBPQ_H
#define DVM_DB_LIBPQ_H

#include <stdio.h>

#include "dvm/db/db.h"

typedef struct Service {
    const char *conninfo; /* any libpq connection string or URI */
} Service;

/*
 * Connects to `database`, or with NULL to the one that the conninfo names. The connection starts
 * with error->arena and `error`; one that outlives them is given others before it is used again.
 * Its text is in the server's own encoding.
 */
Db *libpq_connect(const Service *service, const char *database, Error *error);
/* The same in two steps, for a caller that may have to abort the second. */
Db *libpq_log_in(const Service *service, const char *database, Error *error);
bool libpq_reset_settings(Db *db) DB_CHECKED;

/*
 * Connects as psql would in UTF8, leaving the role's own settings in force. Notices go to standard
 * error, and the data of COPY TO STDOUT to `copied`.
 */
Db *libpq_open(const char *conninfo, FILE *copied, Error *error);

/* Has the server convert text to and from UTF8, if it knows how. */
void libpq_convert(Db *db);

/* If the last call failed on a name with no form in UTF8, goes back to the server's encoding. */
bool libpq_stop_converting(Db *db);

void libpq_close(Db *db);
/* For a service connection: also waits briefly until the server no longer counts it. */
void libpq_close_and_wait(Db *db);

bool libpq_is_connected(Db *db);

bool libpq_in_transaction(Db *db);

typedef struct LibpqReply {
    const char *tag; /* NULL after COPY TO STDOUT */
    DbRows rows;
    const char **columns; /* their names; NULL unless the statement returns rows */
    bool *numeric;        /* for each column */
} LibpqReply;

/* Runs one statement, and gives all that is needed to show its result. */
bool libpq_ask(Db *db, const char *sql, LibpqReply *reply) DB_CHECKED;

/* These two are for a service connection, and safe from any thread. Neither blocks. */

/* The clock_now() at which the running call began, or INFINITY. */
double libpq_waiting_since(Db *db);
/* Breaks the connection, so that the running call fails at once, as do all later ones. */
void libpq_abort(Db *db);

/* Cancels what is running, or else makes the next call fail. Safe in a signal handler. */
void libpq_interrupt(Db *db);

#endif
