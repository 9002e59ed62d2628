/* The database interface over a libpq connection of the service role. */
#ifndef DVM_DB_LIBPQ_H
#define DVM_DB_LIBPQ_H

#include "dvm/db/db.h"

typedef struct Service {
    const char *conninfo; /* any libpq connection string or URI */
    bool unlogged;        /* the change logs that are made from now on skip the write-ahead log */
} Service;

/*
 * Connects to `database`, or with NULL to the one that the conninfo names. The connection starts
 * with error->arena and `error`; one that outlives them is given others before it is used again.
 */
Db *libpq_connect(const Service *service, const char *database, Error *error);
void libpq_close(Db *db);

bool libpq_is_connected(Db *db);

/* Asks the server to cancel what the connection is running. Safe from any thread. */
void libpq_cancel(Db *db);

#endif
