/* The progress of every table is read after commits, about once a second. */
#include "dvm/refresh/progress.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/sql.h"
#include "dvm/embedded.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/pipeline.h"

enum {
    PROGRESS_OID,
    PROGRESS_VERSION,
    PROGRESS_FAILED,
    PROGRESS_AGE,
    PROGRESS_COMPARISON_AGE,
    PROGRESS_UNFILLED,
    PROGRESS_BACKLOG_EXCEEDED,
    PROGRESS_FULL_SECONDS
};

static const double SHORTEST_REST = 1;
static const double LONGEST_REST = 5;
static const double REST_PER_SECOND = 50;

bool
progress_read(Job *job, Db *db, const List *oids, ProgressReport *report)
{
    Arena *arena = db->arena;
    const char *most = sql_format(arena, "%d", job->connection->settings->max_backlog);
    const char *filter =
        oids ? sql_format(arena, "p.stream_table = ANY ('{%s}')", list_join(arena, oids, ","))
             : "true";
    bool read = db_query(db, sql_fill(arena, progress_sql, {"most", most}, {"filter", filter}),
                         &report->rows);
    report->received = clock_now();
    return read;
}

static double
number(const DbRows *rows, int row, int column)
{
    const char *cell = db_cell(rows, row, column);
    return cell ? strtod(cell, NULL) : NAN;
}

void
progress_apply(const Job *job, const ProgressReport *report)
{
    Database *database = job->database;
    const DbRows *rows = &report->rows;
    for (int i = 0; i < rows->count; i++) {
        Entry *entry = pipeline_find(database->list, db_cell(rows, i, PROGRESS_OID));
        if (!entry)
            continue;
        Progress progress = {.version = db_cell_int(rows, i, PROGRESS_VERSION),
                             .failed = db_cell_true(rows, i, PROGRESS_FAILED),
                             .refreshed_at = report->received - number(rows, i, PROGRESS_AGE),
                             .compared_at =
                                 report->received - number(rows, i, PROGRESS_COMPARISON_AGE),
                             .unfilled = db_cell_true(rows, i, PROGRESS_UNFILLED),
                             .backlog_exceeded = db_cell_true(rows, i, PROGRESS_BACKLOG_EXCEEDED),
                             .full_seconds = number(rows, i, PROGRESS_FULL_SECONDS)};
        if (progress.version != entry->state.version)
            freshness_post_change(database->freshness, entry->definition.oid);
        policy_note_progress(database->list, entry, &progress, job->started);
    }
}

static double
due(const Database *database, double now)
{
    (void)now;
    const ChoreState *last = &database->chores[CHORE_PROGRESS];
    if (!database->list->tables.count)
        return INFINITY;
    if (last->started < database->loaded)
        return last->finished + last->seconds * 4;
    return last->failures || last->started < database->list->last_commit + STATISTICS_SECONDS
               ? last->started +
                     fmax(SHORTEST_REST, fmin(LONGEST_REST, last->seconds * REST_PER_SECOND))
               : INFINITY;
}

static bool
prepare(Job *job)
{
    job->data = arena_make(job->arena, ProgressReport);
    return true;
}

static bool
run(Job *job, Db *db)
{
    return progress_read(job, db, NULL, job->data);
}

static void
finish(Job *job, double now)
{
    (void)now;
    progress_apply(job, job->data);
}

const Chore progress_chore = {due, prepare, run, finish, .may_be_slow = true};
