/* The metrics that come from the catalogs of the databases. */
#include "proxy/metrics/samples.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/catalog/catalog.h"
#include "proxy/metrics/embedded.h"
#include "proxy/metrics/exposition.h"

static const Family families[] = {
    {"database_up", "Whether the catalog of the database could be read.", {"database"}},
    {"stream_table_info",
     "How a stream table is maintained.",
     {"database", "stream_table", "mode", "schedule"}},
    {"stream_table_status",
     "1 for the status that a stream table has, and 0 for the others.",
     {"database", "stream_table", "status"}},
    {"stream_table_staleness_seconds",
     "The age of the moment that a stream table shows.",
     {"database", "stream_table"}},
    {"stream_table_last_refresh_duration_seconds",
     "How long the last refresh took.",
     {"database", "stream_table"}},
    {"stream_table_refreshes_total", "Refreshes of a stream table.", {"database", "stream_table"}},
    {"source_pending_changes",
     "Logged changes that some stream table has yet to apply.",
     {"database", "source", "owner", "capture"}},
    {"source_log_size_bytes",
     "The size of a source's change log.",
     {"database", "source", "owner", "capture"}},
    {"health_problems", "Rows of freshet.health.", {"database", "severity"}},
    {"health_problem",
     "Rows of freshet.health, by what they concern.",
     {"database", "stream_table", "severity", "kind"}},
};

enum {
    FAMILY_UP = 0,
    FAMILY_COUNT = sizeof families / sizeof *families,
};

static bool
read_samples(Db *db, DbRows *rows)
{
    libpq_convert(db);
    return db_query(db, samples_sql, rows) ||
           (libpq_stop_converting(db) && db_query(db, samples_sql, rows));
}

static void
set_connection(Sampler *sampler, Db *db)
{
    pthread_mutex_lock(&sampler->mutex);
    sampler->db = db;
    pthread_mutex_unlock(&sampler->mutex);
}

void
samples_abort_after(Sampler *sampler, double seconds)
{
    pthread_mutex_lock(&sampler->mutex);
    if (sampler->db && (seconds == 0 || clock_now() - libpq_waiting_since(sampler->db) > seconds))
        libpq_abort(sampler->db);
    pthread_mutex_unlock(&sampler->mutex);
}

/* The connection is not kept, since it would stand in the way of DROP DATABASE. */
static bool
read_catalog(Sampler *sampler, const char *database, DbRows *rows, Error *error)
{
    const Service *service = &sampler->context->commands.service;
    Db *db = libpq_log_in(service, database, error);
    set_connection(sampler, db);
    bool present = false;
    bool read = db && !context_is_stopping(sampler->context) && libpq_reset_settings(db) &&
                db_execute(db, "SET statement_timeout = '5s'; SET lock_timeout = '1s';"
                               " SET jit = off; SET quote_all_identifiers = off") &&
                catalog_check(db, service, &present) && (!present || read_samples(db, rows));
    set_connection(sampler, NULL);
    if (db)
        libpq_close_and_wait(db);
    return read;
}

static void
add_database_up(const char *database, bool up, Arena *arena, List *lines)
{
    const char *labels[MOST_LABELS] = {database};
    list_add(arena, &lines[FAMILY_UP],
             exposition_sample(arena, &families[FAMILY_UP], labels, up ? "1" : "0"));
}

static void
sample_database(Sampler *sampler, const char *database, Arena *arena, List *lines)
{
    Error error = {.arena = arena};
    DbRows rows = {0};
    bool read = read_catalog(sampler, database, &rows, &error);
    if (!read && !context_is_stopping(sampler->context))
        log_write(LOG_WARNING, "could not read the metrics of database \"%s\": SQLSTATE %s",
                  database, error.sqlstate);
    if (!read || rows.count)
        add_database_up(database, read, arena, lines);
    const char *labels[MOST_LABELS] = {database};
    for (int row = 0; read && row < rows.count; row++) {
        for (int i = 1; i < MOST_LABELS; i++)
            labels[i] = db_cell(&rows, row, i);
        for (int i = 0; i < FAMILY_COUNT; i++)
            if (strcmp(families[i].name, db_cell(&rows, row, 0)) == 0)
                list_add(arena, &lines[i],
                         exposition_sample(arena, &families[i], labels,
                                           db_cell(&rows, row, MOST_LABELS)));
    }
}

static const char *
join_families(const List *lines, Arena *arena)
{
    List text = {0};
    for (int i = 0; i < FAMILY_COUNT; i++) {
        if (lines[i].count)
            list_add(arena, &text, exposition_heading(arena, &families[i]));
        list_extend(arena, &text, &lines[i]);
    }
    return list_join(arena, &text, "");
}

const char *
samples_collect(Sampler *sampler, Arena *arena)
{
    const Context *context = sampler->context;
    List lines[FAMILY_COUNT] = {0};
    List databases = scheduler_databases(context->scheduler, arena);
    for (int i = 0; i < databases.count; i++)
        if (!context_is_stopping(context) && !scheduler_is_idle(context->scheduler))
            sample_database(sampler, databases.items[i], arena, lines);
    return join_families(lines, arena);
}

const char *
samples_unavailable(const Sampler *sampler, Arena *arena)
{
    List lines[FAMILY_COUNT] = {0};
    List databases = scheduler_databases(sampler->context->scheduler, arena);
    for (int i = 0; i < databases.count; i++)
        add_database_up(databases.items[i], false, arena, lines);
    return join_families(lines, arena);
}
