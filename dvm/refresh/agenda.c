/* Decides when each stream table is refreshed. */
#include "dvm/refresh/agenda.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sql.h"
#include "dvm/commands/options.h"
#include "dvm/embedded.h"

enum {
    KIND = CATALOG_DEFINITION_WIDTH,
    TRACKED,
    USES_CLOCK,
    AGE,
    WANTING,
    PROGRESS
};

static const double SHORTEST_REST = 0.01;
static const double REST_PER_SECOND = 2; /* so that one table takes at most a third of a core */
static const double LONGEST_BACKOFF = 16;
static const double TIDY_SECONDS = 1;
static const double UNTRACKED_SECONDS = 60;

static Entry *
find(const Agenda *agenda, JobKind kind, const Definition *definition)
{
    for (int i = 0; i < agenda->entries.count; i++) {
        Entry *entry = agenda->entries.items[i];
        if (entry->kind == kind && strcmp(entry->definition.oid, definition->oid) == 0 &&
            strcmp(entry->definition.owner, definition->owner) == 0 &&
            strcmp(entry->definition.home, definition->home) == 0)
            return entry;
    }
    return NULL;
}

/* The catalog has the age, so a restart, a manual refresh and another proxy's all count. */
static void
read_schedule(Entry *entry, const DbRows *rows, int row, double now)
{
    entry->uses_clock = db_cell_true(rows, row, USES_CLOCK);
    if (strcmp(entry->definition.schedule, "continuous") == 0)
        entry->period = db_cell_true(rows, row, TRACKED) ? 0 : UNTRACKED_SECONDS;
    else if (!options_duration(entry->definition.schedule, &entry->period))
        entry->period = INFINITY;
    const char *age = db_cell(rows, row, AGE);
    if (isinf(entry->period))
        entry->due = INFINITY;
    else if (entry->period > 0)
        entry->due = !age || entry->failures || db_cell_true(rows, row, WANTING)
                         ? fmin(entry->due, now)
                         : now + entry->period - strtod(age, NULL);
}

bool
agenda_load(Db *db, Agenda *agenda)
{
    DbRows rows = {0};
    if (!db_query(db,
                  sql_fill(db->arena, agenda_load_sql, {"leftovers", leftovers_sql},
                           {"unread", capture_unread_sql}),
                  &rows))
        return false;
    double now = clock_now();
    Agenda fresh = {.arena = arena_new()};
    for (int i = 0; i < rows.count; i++) {
        Definition definition = catalog_definition(fresh.arena, &rows, i);
        JobKind kind = strcmp(db_cell(&rows, i, KIND), "home") == 0 ? JOB_TIDY : JOB_REFRESH;
        const Entry *known = find(agenda, kind, &definition);
        Entry *entry = arena_make(fresh.arena, Entry);
        *entry = known ? *known
                       : (Entry){kind, .unprobed = true, .unchecked = true,
                                 .due = kind == JOB_TIDY ? now : INFINITY};
        entry->definition = definition;
        entry->sweeps = kind == JOB_TIDY && db_cell_true(&rows, i, WANTING);
        if (kind == JOB_REFRESH)
            read_schedule(entry, &rows, i, now);
        else if (entry->sweeps || entry->progress != db_cell_int(&rows, i, PROGRESS))
            entry->due = fmin(entry->due, now);
        entry->progress = db_cell_int(&rows, i, PROGRESS);
        list_add(fresh.arena, &fresh.entries, entry);
    }
    arena_free(agenda->arena);
    *agenda = fresh;
    return true;
}

void
agenda_note(Agenda *agenda, const Worker *worker)
{
    double now = clock_now();
    Entry *entry = find(agenda, worker->kind, &worker->definition);
    if (!entry)
        return;
    double rest = fmax(worker->seconds * REST_PER_SECOND,
                       entry->kind == JOB_TIDY ? TIDY_SECONDS : SHORTEST_REST);
    if (worker->outcome == JOB_FAILED && !entry->failures++)
        log_write(LOG_WARNING, "%s %s in database %s failed with SQLSTATE %s",
                  entry->kind == JOB_TIDY ? "tidying schema" : "refreshing", entry->definition.name,
                  worker->watcher->database, worker->error.sqlstate);
    if (worker->outcome != JOB_SUCCEEDED)
        rest = fmax(rest, fmin(LONGEST_BACKOFF, ldexp(0.1, entry->failures)));
    entry->running = false;
    entry->rested = now + rest;
    if (worker->outcome != JOB_SUCCEEDED) {
        entry->due = now;
        return;
    }
    entry->failures = 0;
    entry->due = entry->period > 0 ? now - worker->seconds + entry->period : INFINITY;
}

Entry *
agenda_next(const Agenda *agenda, double now)
{
    Entry *next = NULL;
    for (int i = 0; i < agenda->entries.count; i++) {
        Entry *entry = agenda->entries.items[i];
        if (!entry->running && entry->due <= now && entry->rested <= now &&
            (!next || entry->due < next->due))
            next = entry;
    }
    return next;
}
