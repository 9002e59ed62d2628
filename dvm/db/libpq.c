/* The database interface over a libpq connection of the service role. */
#include "dvm/db/libpq.h"

#include <libpq-fe.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "dvm/db/pooler.h"

typedef struct Connection {
    Db db; /* first, so that a Db is its Connection */
    PGconn *server;
    PGcancel *cancel;
} Connection;

static bool
connection_failed(PGconn *server, Error *error)
{
    const char *message = PQerrorMessage(server);
    return error_set(error, SQLSTATE_CONNECTION_FAILURE, "%.*s", (int)strcspn(message, "\n"),
                     message);
}

static bool
statement_failed(PGconn *server, const PGresult *result, Error *error)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!sqlstate)
        return connection_failed(server, error);
    error_set(error, sqlstate, "%s", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    error->detail = arena_strdup(error->arena, PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL));
    error->hint = arena_strdup(error->arena, PQresultErrorField(result, PG_DIAG_MESSAGE_HINT));
    return false;
}

static void
copy_rows(Arena *arena, const PGresult *result, DbRows *rows)
{
    *rows = (DbRows){.count = PQntuples(result), .width = PQnfields(result)};
    const char **cell = arena_alloc(arena, sizeof(char *) * rows->count * rows->width);
    rows->cells = cell;
    for (int row = 0; row < rows->count; row++)
        for (int column = 0; column < rows->width; column++, cell++)
            if (!PQgetisnull(result, row, column))
                *cell = arena_strdup(arena, PQgetvalue(result, row, column));
}

static bool
run(Db *db, const char *const *statements, int count, DbRows *rows)
{
    PGconn *server = ((Connection *)db)->server;
    List script = {.items = (void **)statements, .count = count};
    if (!PQsendQuery(server, list_join(db->arena, &script, "\n;\n")))
        return connection_failed(server, db->error);

    bool succeeded = true;
    for (PGresult *result; (result = PQgetResult(server)); PQclear(result)) {
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_TUPLES_OK && rows)
            copy_rows(db->arena, result, rows);
        else if (status == PGRES_FATAL_ERROR && succeeded)
            succeeded = statement_failed(server, result, db->error);
    }
    return succeeded;
}

/* Notices come from owners' code and can quote their rows, so they stay out of the log. */
static void
ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

Db *
libpq_connect(const Service *service, const char *database, Error *error)
{
    /* The first dbname is expanded as a connection string, and overrides what stands before it. */
    const char *const keys[] = {"connect_timeout", "fallback_application_name", "dbname",
                                "dbname",          "client_encoding",           NULL};
    const char *const values[] = {
        "10",     "freshet", *service->conninfo ? service->conninfo : "dbname=",
        database, "UTF8",    NULL};
    PGconn *server = memory_checked(PQconnectdbParams(keys, values, 1));
    if (PQstatus(server) != CONNECTION_OK) {
        connection_failed(server, error);
        PQfinish(server);
        return NULL;
    }
    /* The server may have been down at start-up. Our settings must not reach a pooler's clients. */
    static atomic_bool checked;
    if (!atomic_load(&checked) && !pooler_check(service->conninfo, error)) {
        PQfinish(server);
        return NULL;
    }
    atomic_store(&checked, true);
    PQsetNoticeProcessor(server, ignore_notice, NULL);

    Connection *connection = memory_checked(malloc(sizeof *connection));
    *connection = (Connection){
        .db = {.run = run, .arena = error->arena, .error = error, .stands_alone = true},
        .server = server,
        .cancel = PQgetCancel(server),
    };
    /* The owner of a database chooses its default settings, so none that matters is inherited. */
    if (db_execute(&connection->db, "SET search_path = pg_catalog, pg_temp; SET ROLE NONE;"
                                    " SET statement_timeout = 0; SET lock_timeout = 0;"
                                    " SET idle_session_timeout = 0;"
                                    " SET default_transaction_read_only = off;"
                                    " SET default_transaction_isolation = 'read committed'"))
        return &connection->db;
    libpq_close(&connection->db);
    return NULL;
}

void
libpq_close(Db *db)
{
    Connection *connection = (Connection *)db;
    if (!connection)
        return;
    PQfreeCancel(connection->cancel);
    PQfinish(connection->server);
    free(connection);
}

bool
libpq_is_connected(Db *db)
{
    return PQstatus(((Connection *)db)->server) == CONNECTION_OK;
}

void
libpq_cancel(Db *db)
{
    char ignored[256];
    PQcancel(((Connection *)db)->cancel, ignored, sizeof ignored);
}
