/* Detects a transaction pooler. */
#include "dvm/db/pooler.h"

#include <libpq-fe.h>
#include <poll.h>
#include <stdlib.h>

#define ASK_PROCESS "SELECT pg_catalog.pg_backend_pid()"

enum {
    ANSWER_MILLISECONDS = 2000 /* a pooler with no free connection makes a query wait */
};

static PGconn *
connect_briefly(const char *conninfo)
{
    const char *const keywords[] = {"fallback_application_name", "dbname", "connect_timeout", NULL};
    const char *const values[] = {"freshet", conninfo, "2", NULL};
    return memory_checked(PQconnectdbParams(keywords, values, true));
}

/* The id of the server process that ran `sql`, or 0. */
static long
ask(PGconn *connection, const char *sql)
{
    struct pollfd polled = {.fd = PQsocket(connection), .events = POLLIN};
    long process = 0;
    if (!PQsendQuery(connection, sql))
        return 0;
    for (;;) {
        while (PQisBusy(connection))
            if (poll(&polled, 1, ANSWER_MILLISECONDS) <= 0 || !PQconsumeInput(connection))
                return 0;
        PGresult *result = PQgetResult(connection);
        if (!result)
            return process;
        if (PQntuples(result) == 1)
            process = strtol(PQgetvalue(result, 0, 0), NULL, 10);
        PQclear(result);
    }
}

/* A second client is given the process that the first has just used, or the first gets another. */
static bool
shares_processes(PGconn *first, long process, const char *conninfo)
{
    PGconn *second = connect_briefly(conninfo);
    long later = ask(second, "BEGIN; " ASK_PROCESS) == process ? -1 : ask(first, ASK_PROCESS);
    ask(second, "ROLLBACK");
    PQfinish(second);
    return later && later != process;
}

bool
pooler_check(const char *conninfo, Error *error)
{
    PGconn *connection = connect_briefly(conninfo);
    long process = ask(connection, ASK_PROCESS);
    /* A pooler of any kind makes up the process id that it gives at login. */
    bool shared = process && process != PQbackendPID(connection) &&
                  shares_processes(connection, process, conninfo);
    PQfinish(connection);
    if (!shared)
        return true;
    error_set(error, SQLSTATE_CONFIGURATION, "refreshes cannot run through a transaction pooler");
    return error_hint(error,
                      "Point --service-upstream at the server, or at a pooler in session mode.");
}
