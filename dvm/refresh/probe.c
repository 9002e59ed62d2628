/*
 * Looking into a log can run its owner's code. The gate would confine that, but it writes. A
 * function of the owner's in our temporary schema confines it too, if the call is rolled back.
 */
#include "dvm/refresh/probe.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/sql.h"
#include "dvm/refresh/pacing.h"

/* A table that has had no work for a while is quiet. Those are asked about a few at a time. */
enum {
    QUIET_BATCH = 8
};
static const double QUIET_SECONDS = 10;
static const double QUIET_REST_PER_SECOND = 15;

/* The clock and the catalog are looked at no more often than this, unless a reader waits. */
static const double CHECK_SECONDS = 1;

static double
check_time(const Entry *entry)
{
    return entry->is.unchecked || entry->uses_clock ? entry->is.checked + CHECK_SECONDS : INFINITY;
}

static bool
is_quiet(const Entry *entry, double now)
{
    return !entry->is.hinted && !pacing_is_urgent(entry) &&
           (entry->derived || !entry->is.active || now > entry->is.active + QUIET_SECONDS);
}

static double
probe_time(const Entry *entry)
{
    const Standing *is = &entry->is;
    if (!entry->follows || entry->polled || entry->frozen || is->running || !isinf(is->due))
        return INFINITY;
    if (pacing_is_urgent(entry))
        return 0;
    for (int i = 0; i < entry->ancestors.count; i++) {
        const Standing *ancestor = &((Entry *)entry->ancestors.items[i])->is;
        if (!is->hinted && (ancestor->running || !isinf(ancestor->due)))
            return INFINITY;
    }
    return fmax(is->rested, is->hinted || is->unprobed ? 0 : check_time(entry));
}

double
probe_next_time(const Prober *prober, const Agenda *agenda)
{
    double next = INFINITY;
    double now = clock_now();
    for (int i = 0; i < agenda->tables.count; i++) {
        const Entry *entry = agenda->tables.items[i];
        next = fmin(next, fmax(probe_time(entry), is_quiet(entry, now) ? prober->next_quiet : 0));
    }
    return next;
}

/* The last argument only makes the function go with the home, since it would keep its owner from
 * being dropped. */
static bool
prepare(Db *db, Prober *prober, const Definition *definition, const char *function)
{
    const char *owner = definition->owner;
    if (list_find(&prober->owners, owner) >= 0)
        return true;
    const char *give = sql_format(
        db->arena,
        "BEGIN EXECUTE format('ALTER FUNCTION %%s OWNER TO %%s', %L, %L::oid::regrole); END",
        function, owner);
    if (!db_execute(
            db, sql_format(db->arena,
                           "CREATE OR REPLACE FUNCTION %s(oid, boolean, boolean, regclass = %L)"
                           " RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER"
                           " AS 'BEGIN RETURN freshet.is_due($1, $2, $3); END'; DO %B",
                           function, sql_format(db->arena, "%I.creating", definition->home), give)))
        return false;
    list_add(prober->arena, &prober->owners, arena_strdup(prober->arena, owner));
    return true;
}

static bool
wants_check(const Entry *entry, double now)
{
    return pacing_is_urgent(entry) || now >= check_time(entry);
}

/* The entries must have one owner. */
static bool
ask(Db *db, Prober *prober, const List *entries, double now, DbRows *answers)
{
    Arena *arena = db->arena;
    const Definition *first = &((Entry *)entries->items[0])->definition;
    const char *function =
        sql_format(arena, "pg_temp.%I", arena_printf(arena, "probe_%s", first->owner));
    List questions = {0};
    for (int i = 0; i < entries->count; i++) {
        const Entry *entry = entries->items[i];
        bool checks = wants_check(entry, now);
        list_add(arena, &questions,
                 sql_format(arena, "%s(%L, %s, %s)", function, entry->definition.oid,
                            checks && (entry->is.unchecked || pacing_is_urgent(entry)) ? "true"
                                                                                       : "false",
                            checks ? "true" : "false"));
    }
    const char *script[] = {
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        sql_format(arena, "SELECT unnest(ARRAY[%s])", list_join(arena, &questions, ", ")),
        "ROLLBACK"};
    return prepare(db, prober, first, function) &&
           (db->run(db, script, 3, answers) || db_end(db, false));
}

static bool
probe_entries(Db *db, Prober *prober, Agenda *agenda, Freshness *freshness, const List *entries,
              double now)
{
    DbRows answers = {0};
    /* Where it cannot be asked, as without the TEMP privilege, a refresh finds out instead. */
    bool answered = ask(db, prober, entries, now, &answers) && answers.count == entries->count;
    if (!answered && !libpq_is_connected(db))
        return false;
    if (!answered)
        prober->owners.count = 0;
    double *bases = arena_alloc(db->arena, sizeof *bases * (size_t)entries->count);
    for (int i = 0; i < entries->count; i++) {
        Entry *entry = entries->items[i];
        Standing *is = &entry->is;
        if (wants_check(entry, now)) {
            is->unchecked = false;
            is->checked = now;
        }
        is->hinted = is->unprobed = false;
        is->due = !answered || db_cell_true(&answers, i, 0) ? now : INFINITY;
        is->rested = answered ? is->rested : now + CHECK_SECONDS;
        bases[i] = isinf(is->due) && !is->unchecked ? pacing_basis(entry, now) : 0;
    }
    for (int i = 0; i < entries->count; i++)
        pacing_advance(agenda, freshness, entries->items[i], bases[i]);
    return true;
}

static bool
probe_by_owner(Db *db, Prober *prober, Agenda *agenda, Freshness *freshness, List entries,
               double now)
{
    while (entries.count) {
        const char *owner = ((Entry *)entries.items[0])->definition.owner;
        List parted[2] = {0};
        list_add(db->arena, &parted[0], entries.items[0]);
        for (int i = 1; i < entries.count; i++) {
            Entry *entry = entries.items[i];
            list_add(db->arena, &parted[strcmp(entry->definition.owner, owner) != 0], entry);
        }
        if (!probe_entries(db, prober, agenda, freshness, &parted[0], now))
            return false;
        entries = parted[1];
    }
    return true;
}

bool
probe_agenda(Db *db, Prober *prober, Agenda *agenda, Freshness *freshness, double now)
{
    const List *tables = &agenda->tables;
    List lively = {0};
    List quiet = {0};
    for (int i = 0, first = prober->cursor; i < tables->count; i++) {
        Entry *entry = tables->items[(first + i) % tables->count];
        if (probe_time(entry) > now)
            continue;
        if (!is_quiet(entry, now)) {
            list_add(db->arena, &lively, entry);
        } else if (now >= prober->next_quiet && quiet.count < QUIET_BATCH) {
            list_add(db->arena, &quiet, entry);
            prober->cursor = (first + i + 1) % tables->count;
        }
    }
    if (lively.count && !probe_by_owner(db, prober, agenda, freshness, lively, now))
        return false;
    /* What has been found due goes first. */
    if (!quiet.count || pacing_next(agenda, now))
        return true;
    double start = clock_now();
    bool probed = probe_by_owner(db, prober, agenda, freshness, quiet, now);
    prober->next_quiet = clock_now() + (clock_now() - start) * QUIET_REST_PER_SECOND;
    return probed;
}
