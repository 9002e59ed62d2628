/* The database interface over a libpq connection. */
#include "dvm/db/libpq.h"

#include <errno.h>
#include <fcntl.h>
#include <libpq-fe.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "dvm/db/pooler.h"

#define SQLSTATE_CHARACTER_NOT_IN_REPERTOIRE "22021"
#define SQLSTATE_UNTRANSLATABLE_CHARACTER "22P05"
#define SQLSTATE_IO_ERROR "58030"

static const struct timeval CLOSE_TIMEOUT = {.tv_usec = 250000};

typedef struct Connection {
    Db db; /* first, so that a Db is its Connection */
    PGconn *server;
    PGcancel *cancel;
    FILE *copied; /* or NULL, to discard the data */
    atomic_bool interrupted;
    int socket; /* a duplicate, since libpq closes its own at any failure; -1 unless is_service */
    _Atomic double waiting_since;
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

/* The last request may hold several statements. `reply` may be NULL. */
static bool
exchange(Connection *connection, const DbRequest *requests, int count, LibpqReply *reply)
{
    Db *db = &connection->db;
    List script = {0};
    for (int i = 0; i < count; i++)
        list_add(db->arena, &script, requests[i].sql);
    const char *sql = list_join(db->arena, &script, "\n;\n");
    PGconn *server = connection->server;
    if (atomic_exchange(&connection->interrupted, false))
        return error_set(db->error, SQLSTATE_QUERY_CANCELED,
                         "canceling statement due to user request");
    atomic_store(&connection->waiting_since, clock_now());
    bool succeeded = PQsendQuery(server, sql) || connection_failed(server, db->error);

    bool copied = false;
    int answered = 0;
    for (PGresult *result; (result = PQgetResult(server)); PQclear(result)) {
        ExecStatusType status = PQresultStatus(result);
        DbRows *rows = requests[answered].rows;
        answered += status != PGRES_COPY_OUT && answered < count - 1;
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
    atomic_store(&connection->waiting_since, INFINITY);
    if (!succeeded && error_is(db->error, SQLSTATE_QUERY_CANCELED))
        atomic_store(&connection->interrupted, false);
    return succeeded;
}

static bool
run(Db *db, const DbRequest *requests, int count)
{
    Connection *connection = (Connection *)db;
    return (db->stands_alone || PQtransactionStatus(connection->server) != PQTRANS_INERROR) &&
           exchange(connection, requests, count, NULL);
}

bool
libpq_ask(Db *db, const char *sql, LibpqReply *reply)
{
    *reply = (LibpqReply){0};
    return exchange((Connection *)db, &(DbRequest){sql, &reply->rows}, 1, reply);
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
 * and databases need not be in this database's encoding at all. The keepalives notice within half a
 * minute that the server's machine has gone.
 */
static Connection *
open_connection(const char *conninfo, const char *database, Error *error)
{
    /* The first dbname is expanded as a connection string, and overrides what stands before it. */
    const char *first = *conninfo ? conninfo : "fallback_application_name=freshet";
    const char *const parameters[][2] = {{"connect_timeout", "10"},
                                         {"keepalives_idle", "10"},
                                         {"keepalives_interval", "5"},
                                         {"keepalives_count", "4"},
                                         {"tcp_user_timeout", "30000"},
                                         {"fallback_application_name", "freshet"},
                                         {"dbname", first},
                                         {"dbname", database},
                                         {"client_encoding", "SQL_ASCII"},
                                         {NULL, NULL}};
    enum {
        COUNT = sizeof parameters / sizeof *parameters
    };
    const char *keys[COUNT];
    const char *values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        keys[i] = parameters[i][0];
        values[i] = parameters[i][1];
    }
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
        .socket = -1,
        .waiting_since = INFINITY,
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

/* Our settings must not reach a pooler's clients. The server may have been down at start-up. */
static bool
check_for_pooler(const Service *service, const char *database, Error *error)
{
    static atomic_bool checked;
    if (atomic_load(&checked))
        return true;
    Connection *connection = open_connection(service->conninfo, database, error);
    if (!connection)
        return false;
    libpq_close(&connection->db);
    bool passed = pooler_check(service->conninfo, error);
    atomic_store(&checked, passed);
    return passed;
}

Db *
libpq_log_in(const Service *service, const char *database, Error *error)
{
    Connection *connection = check_for_pooler(service, database, error)
                                 ? open_connection(service->conninfo, database, error)
                                 : NULL;
    if (!connection)
        return NULL;
    PQsetNoticeProcessor(connection->server, ignore_notice, NULL);
    connection->db.is_service = true;
    connection->socket = fcntl(PQsocket(connection->server), F_DUPFD_CLOEXEC, 0);
    if (connection->socket >= 0)
        return &connection->db;
    error_set(error, SQLSTATE_CONNECTION_FAILURE, "could not connect: %s", strerror(errno));
    libpq_close(&connection->db);
    return NULL;
}

/* The owner of a database chooses its default settings, so none that matters is inherited. */
bool
libpq_reset_settings(Db *db)
{
    const char *script[] = {
        "SET statement_timeout = 0",
        PQserverVersion(((Connection *)db)->server) >= 170000 ? "SET transaction_timeout = 0" : "",
        "SET lock_timeout = 0; SET idle_session_timeout = 0",
        "SET idle_in_transaction_session_timeout = 0; SET exit_on_error = off",
        "SET search_path = pg_catalog, pg_temp; SET ROLE NONE",
        "SET default_transaction_read_only = off",
        "SET default_transaction_isolation = 'read committed'"};
    return db_run(db, script, sizeof script / sizeof *script, NULL);
}

Db *
libpq_connect(const Service *service, const char *database, Error *error)
{
    Db *db = libpq_log_in(service, database, error);
    if (!db || libpq_reset_settings(db))
        return db;
    libpq_close(db);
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
    if (connection->socket >= 0)
        close(connection->socket);
    free(connection);
}

/* The server leaves its end open until the process has exited. */
void
libpq_close_and_wait(Db *db)
{
    int socket = ((Connection *)db)->socket;
    ((Connection *)db)->socket = -1;
    libpq_close(db);
    char ignored[256];
    (void)fcntl(socket, F_SETFL, 0);
    if (setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &CLOSE_TIMEOUT, sizeof CLOSE_TIMEOUT) == 0)
        while (read(socket, ignored, sizeof ignored) > 0)
            continue;
    close(socket);
}

double
libpq_waiting_since(Db *db)
{
    return atomic_load(&((Connection *)db)->waiting_since);
}

void
libpq_abort(Db *db)
{
    (void)shutdown(((Connection *)db)->socket, SHUT_RDWR);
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
    char ignored[256];
    PQcancel(((Connection *)db)->cancel, ignored, sizeof ignored);
}
