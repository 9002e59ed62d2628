/* The database interface over a client's own connection. The client sees only the notices. */
#ifndef PROXY_STATEMENTS_SESSION_DB_H
#define PROXY_STATEMENTS_SESSION_DB_H

#include "dvm/commands/command.h"
#include "proxy/statements/exchange.h"

typedef struct SessionDb {
    Db db;
    Exchange *exchange;
    Pool *pool;   /* if set, the caller carries on in one of its threads after each call */
    bool failed;  /* it does not stand alone, and a call has failed */
    bool quiet;   /* the client is not to see notices either */
    bool copying; /* the client has been told that COPY data follows */
    bool client_left;
    bool keeps_error; /* then `raw_error` has the last one as it came, and the caller frees that */
    Buffer raw_error;
    int internal_position; /* of the last error, within the text that a function ran */
} SessionDb;

/* Every earlier request must have been answered. Where it stands alone, each call ends in Sync. */
SessionDb session_db_open(Exchange *exchange, Error *error, bool stands_alone);

/* As command_run. The command has a thread of the command pool, except while it waits. */
bool session_db_command(SessionDb *connection, const CommandSettings *settings, const char *text,
                        CommandResult *result);

/* Makes the server abort the transaction and skip to the next Sync, as after any error. */
void session_db_abort(SessionDb *connection);

/* Sends Sync, which commits unless a transaction block is open. */
bool session_db_sync(SessionDb *connection);

#endif
