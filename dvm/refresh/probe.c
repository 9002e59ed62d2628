/*
 * Looking into a log can run its owner's code. The gate would confine that, but it writes. A
 * function of the owner's in our temporary schema confines it too, if the call is rolled back.
 */
#include "dvm/refresh/probe.h"

#include <math.h>
#include <string.h>

#include "base/sql.h"

/* The clock and the catalog are looked at no more often than this. */
static const double CHECK_SECONDS = 1;

static bool
wants_check(const Entry *entry, double now)
{
    return (entry->unchecked || entry->uses_clock) && now >= entry->checked + CHECK_SECONDS;
}

static bool
wants_probe(const Entry *entry, double now)
{
    return entry->kind == JOB_REFRESH && entry->period == 0 && !entry->running &&
           isinf(entry->due) && entry->rested <= now &&
           (entry->unprobed || wants_check(entry, now));
}

static bool
prepare(Db *db, Prober *prober, const char *owner, const char *function)
{
    if (list_find(&prober->owners, owner) >= 0)
        return true;
    const char *give = sql_format(
        db->arena,
        "BEGIN EXECUTE format('ALTER FUNCTION %%s OWNER TO %%s', %L, %L::oid::regrole); END",
        function, owner);
    if (!db_execute(
            db, sql_format(
                    db->arena,
                    "CREATE OR REPLACE FUNCTION %s(oid, boolean, boolean) RETURNS boolean"
                    " LANGUAGE plpgsql SECURITY DEFINER"
                    " AS 'BEGIN RETURN freshet.is_due(freshet.definition($1), $2, $3); END'; DO %B",
                    function, give)))
        return false;
    list_add(prober->arena, &prober->owners, arena_strdup(prober->arena, owner));
    return true;
}

static bool
ask(Db *db, Prober *prober, const Entry *entry, bool checks, bool *due)
{
    const Definition *definition = &entry->definition;
    const char *function =
        sql_format(db->arena, "pg_temp.%I", arena_printf(db->arena, "probe_%s", definition->owner));
    const char *script[] = {
        "BEGIN READ ONLY",
        sql_format(db->arena, "SELECT %s(%L, %s, %s)", function, definition->oid,
                   checks && entry->unchecked ? "true" : "false", checks ? "true" : "false"),
        "ROLLBACK"};
    DbRows rows = {0};
    if (!prepare(db, prober, definition->owner, function) ||
        !(db->run(db, script, 3, &rows) || db_end(db, false)))
        return false;
    *due = db_cell_true(&rows, 0, 0);
    return true;
}

bool
probe_agenda(Db *db, Prober *prober, Agenda *agenda, double now)
{
    for (int i = 0; i < agenda->entries.count; i++) {
        Entry *entry = agenda->entries.items[i];
        if (!wants_probe(entry, now))
            continue;
        bool checks = wants_check(entry, now);
        bool due = false;
        /* Where it cannot be asked, as without the TEMP privilege, a refresh finds out instead. */
        if (!ask(db, prober, entry, checks, &due)) {
            if (!libpq_is_connected(db))
                return false;
            prober->owners.count = 0;
            entry->rested = now + CHECK_SECONDS;
            due = true;
        }
        entry->due = due ? now : INFINITY;
        entry->unprobed = false;
        entry->unchecked &= !checks;
        entry->checked = checks ? now : entry->checked;
    }
    return true;
}
