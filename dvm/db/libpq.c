/* The database interface over a libpq connection. */
#include "dvm/db/libpq.h"

#include <errno.h>
#include <libpq-fe.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "dvm/db/pooler.h"

#define SQLSTATE_CHARACTER_NOT_IN_REPERTOIRE "22021"
#define SQLSTATE_UNTRANSLATABLE_CHARACTER "22P05"
#define SQLSTATE_IO_ERROR "58030"

typedef struct Connection {
    Db db; /* first, so that a Db is its Connection */
    PGconn *server;
    PGcancel *cancel;
    FILE *copied; /* or NULL, to discard the data */
    atomic_bool interrupted;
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
    const char *position = PQresultErrorField(result, PG_DIAG_STATEMENT_POSITION);
    error->position = position ? (int)strtol(position, NULL, 10) : 0;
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

static void
copy_columns(Arena *arena, const PGresult *result, LibpqReply *reply)
{
    /* int8, int2, int4, oid, xid, cid, float4, float8, money, numeric and xid8 */
    static const Oid numbers[] = {20, 21, 23, 26, 28, 29, 700, 701, 790, 1700, 5069};
    int width = PQnfields(result);
    reply->columns = arena_alloc(arena, sizeof(char *) * (width + 1));
    reply->numeric = arena_alloc(arena, sizeof(bool) * (width + 1));
    for (int column = 0; column < width; column++) {
        reply->columns[column] = arena_strdup(arena, PQfname(result, column));
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            reply->numeric[column] |= PQftype(result, column) == numbers[i];
    }
}

/* A failure of the server's shows in the result that follows. */
static bool
pass_on_copy(const Connection *connection)
{
    FILE *output = connection->copied;
    char *data;
    for (int length; (length = PQgetCopyData(connection->server, &data, false)) > 0;) {
        if (output)
            (void)fwrite(data, 1, (size_t)length, output);
        PQfreemem(data);
    }
    return !output || (fflush(output) == 0 && !ferror(output)) ||
           error_set(connection->db.error, SQLSTATE_IO_ERROR, "could not write COPY data: %s",
                     strerror(errno));
}

/* `rows` and `reply` may be NULL. */
static bool
exchange(Connection *connection, const char *sql, DbRows *rows, LibpqReply *reply)
{
    Db *db = &connection->db;
    PGconn *server = connection->server;
    if (atomic_exchange(&connection->interrupted, false))
        return error_set(db->error, SQLSTATE_QUERY_CANCELED,
                         "canceling statement due to user request");
    if (!PQsendQuery(server, sql))
        return connection_failed(server, db->error);

    bool succeeded = true;
    bool copied = false;
    for (PGresult *result; (result = PQgetResult(server)); PQclear(result)) {
        ExecStatusType status = PQresultStatus(result);
        copied |= status == PGRES_COPY_OUT;
        if (status == PGRES_TUPLES_OK && rows)
            copy_rows(db->arena, result, rows);
        else if (status == PGRES_COPY_OUT)
            succeeded &= pass_on_copy(connection);
        else if (status == PGRES_COPY_IN)
            PQputCopyEnd(server, "Freshet has no data to send");
        else if (status == PGRES_FATAL_ERROR && succeeded)
            succeeded = statement_failed(server, result, db->error);
        if (reply && status == PGRES_TUPLES_OK)
            copy_columns(db->arena, result, reply);
        if (reply && !copied)
            reply->tag = arena_strdup(db->arena, PQcmdStatus(result));
    }
    if (!succeeded && error_is(db->error, SQLSTATE_QUERY_CANCELED))
        atomic_store(&connection->interrupted, false);
    return succeeded;
}

static bool
run(Db *db, const char *const *statements, int count, DbRows *rows)
{
    Connection *connection = (Connection *)db;
    List script = {.items = (void **)statements, .count = count};
    return (db->stands_alone || PQtransactionStatus(connection->server) != PQTRANS_INERROR) &&
           exchange(connection, list_join(db->arena, &script, "\n;\n"), rows, NULL);
}

bool
libpq_ask(Db *db, const char *sql, LibpqReply *reply)
{
    *reply = (LibpqReply){0};
    return exchange((Connection *)db, sql, &reply->rows, reply);
}

/* Notices come from owners' code and can quote their rows, so they stay out of the log. */
static void
ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/*
 * SQL_ASCII asks for the server's own bytes. Not every name has a form in UTF8, and those of roles
 * and databases need not be in this database's encoding at all.
 */
static Connection *
open_connection(const char *conninfo, const char *database, Error *error)
{
    /* The first dbname is expanded as a connection string, and overrides what stands before it. */
    const char *first = *conninfo ? conninfo : "fallback_application_name=freshet";
    const char *const keys[] = {"connect_timeout", "fallback_application_name", "dbname",
                                "dbname",          "client_encoding",           NULL};
    const char *const values[] = {"10", "freshet", first, database, "SQL_ASCII", NULL};
    PGconn *server = memory_checked(PQconnectdbParams(keys, values, 1));
    if (PQstatus(server) != CONNECTION_OK) {
        connection_failed(server, error);
        PQfinish(server);
        return NULL;
    }
    Connection *connection = memory_checked(malloc(sizeof *connection));
    *connection = (Connection){
        .db = {.run = run, .arena = error->arena, .error = error, .stands_alone = true},
        .server = server,
        .cancel = PQgetCancel(server),
    };
    return connection;
}

void
libpq_convert(Db *db)
{
    PGconn *server = ((Connection *)db)->server;
    const char *encoding = PQparameterStatus(server, "server_encoding");
    if (encoding && strcmp(encoding, "SQL_ASCII") != 0)
        PQsetClientEncoding(server, "UTF8");
}

Db *
libpq_open(const char *conninfo, FILE *copied, Error *error)
{
    Connection *connection = open_connection(conninfo, NULL, error);
    if (!connection)
        return NULL;
    connection->copied = copied;
    libpq_convert(&connection->db);
    return &connection->db;
}

Db *
libpq_connect(const Service *service, const char *database, Error *error)
{
    Connection *connection = open_connection(service->conninfo, database, error);
    if (!connection)
        return NULL;
    /* The server may have been down at start-up. Our settings must not reach a pooler's clients. */
    static atomic_bool checked;
    if (!atomic_load(&checked) && !pooler_check(service->conninfo, error)) {
        libpq_close(&connection->db);
        return NULL;
    }
    atomic_store(&checked, true);
    PQsetNoticeProcessor(connection->server, ignore_notice, NULL);
    connection->db.is_service = true;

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

bool
libpq_stop_converting(Db *db)
{
    return (error_is(db->error, SQLSTATE_UNTRANSLATABLE_CHARACTER) ||
            error_is(db->error, SQLSTATE_CHARACTER_NOT_IN_REPERTOIRE)) &&
           PQsetClientEncoding(((Connection *)db)->server, "SQL_ASCII") == 0;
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

bool
libpq_in_transaction(Db *db)
{
    return PQtransactionStatus(((Connection *)db)->server) != PQTRANS_IDLE;
}

void
libpq_interrupt(Db *db)
{
    atomic_store(&((Connection *)db)->interrupted, true);
    libpq_cancel(db);
}

void
libpq_cancel(Db *db)
{
    char ignored[256];
    PQcancel(((Connection *)db)->cancel, ignored, sizeof ignored);
}
