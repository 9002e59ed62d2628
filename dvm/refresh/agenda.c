/* Reads the agenda from the catalog. */
#include "dvm/refresh/agenda.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sql.h"
#include "dvm/commands/schedule.h"
#include "dvm/embedded.h"

enum {
    TABLE_TRACKED = CATALOG_DEFINITION_WIDTH,
    TABLE_INCREMENTAL,
    TABLE_USES_CLOCK,
    TABLE_BY_PROXY,
    TABLE_SERVED,
    TABLE_SOURCES,
    TABLE_COMPLAINT,
    TABLE_RISK
};
enum {
    PROGRESS_OID,
    PROGRESS_TURN,
    PROGRESS_AGE,
    PROGRESS_COMPARISON_AGE,
    PROGRESS_UNFILLED,
    PROGRESS_SWAMPED,
    PROGRESS_FULL_SECONDS
};

static const double POLL_SECONDS = 60;

static int
compare_oids(const void *oid, const void *entry)
{
    unsigned long oids[] = {strtoul(oid, NULL, 10),
                            strtoul((*(Entry *const *)entry)->definition.oid, NULL, 10)};
    return (oids[0] > oids[1]) - (oids[0] < oids[1]);
}

Entry *
agenda_find(const Agenda *agenda, const char *oid)
{
    const List *tables = &agenda->tables;
    Entry **found = tables->count ? bsearch(oid, tables->items, (size_t)tables->count,
                                            sizeof(void *), compare_oids)
                                  : NULL;
    return found ? *found : NULL;
}

Entry *
agenda_find_home(const Agenda *agenda, const Definition *definition)
{
    for (int i = 0; i < agenda->homes.count; i++) {
        Entry *home = agenda->homes.items[i];
        if (strcmp(home->definition.owner, definition->owner) == 0 &&
            strcmp(home->definition.home, definition->home) == 0)
            return home;
    }
    return NULL;
}

static Entry *
read_table(Arena *arena, const DbRows *rows, int row, const Agenda *old)
{
    Entry *entry = arena_make(arena, Entry);
    Definition *definition = &entry->definition;
    *definition = catalog_definition(arena, rows, row);
    const Entry *known = agenda_find(old, definition->oid);
    entry->slot = known ? known->slot : -1;
    entry->is = known ? known->is
                      : (Standing){.due = INFINITY,
                                   .unprobed = true,
                                   .unchecked = true,
                                   .verification.time = clock_now()};
    entry->risk = db_cell_int(rows, row, TABLE_RISK);
    entry->immediate = strcmp(definition->refresh_mode, "immediate") == 0 && !definition->suspended;
    entry->follows = entry->immediate || strcmp(definition->schedule, "continuous") == 0;
    entry->polled = !db_cell_true(rows, row, TABLE_TRACKED);
    entry->awaited = entry->follows && db_cell_true(rows, row, TABLE_INCREMENTAL);
    entry->frozen = definition->suspended || !db_cell_true(rows, row, TABLE_SERVED);
    entry->broken = db_cell(rows, row, TABLE_COMPLAINT);
    if (entry->broken && !(known && known->broken))
        log_write(LOG_WARNING, "%s", db_cell(rows, row, TABLE_COMPLAINT));
    entry->compiled = db_cell(rows, row, TABLE_SOURCES);
    entry->uses_clock = db_cell_true(rows, row, TABLE_USES_CLOCK);
    entry->by_proxy = db_cell_true(rows, row, TABLE_BY_PROXY);
    if (known && strcmp(known->definition.schedule, definition->schedule) != 0)
        entry->is.due = INFINITY;
    if (!entry->compiled && (entry->follows || strcmp(definition->schedule, "manual") != 0))
        entry->is.due = 0;
    /* Whatever changed the catalog may have mended it. */
    entry->is.rested = fmin(entry->is.rested, entry->is.cooled + 1);
    return entry;
}

static void
assign_slots(Agenda *agenda, Freshness *freshness)
{
    Tables taken = {0};
    for (int i = 0; i < agenda->tables.count; i++)
        if (((Entry *)agenda->tables.items[i])->slot >= 0)
            tables_add(&taken, ((Entry *)agenda->tables.items[i])->slot);
    int next = 0;
    for (int i = 0; i < agenda->tables.count; i++) {
        Entry *entry = agenda->tables.items[i];
        if (entry->slot >= 0)
            continue;
        while (next < TABLE_SLOTS && tables_has(&taken, next))
            next++;
        entry->slot = next++ % TABLE_SLOTS;
        freshness_post_progress(freshness, entry->slot, 0, false);
    }
}

static void
link_sources(Agenda *agenda, Entry *entry, const char *sources)
{
    char *rest = arena_strdup(agenda->arena, sources);
    entry->derived = !entry->uses_clock;
    for (const char *oid; (oid = strsep(&rest, " "));) {
        Entry *source = agenda_find(agenda, oid);
        bool is_parent = source && strcmp(source->definition.owner, entry->definition.owner) == 0;
        if (source)
            list_add(agenda->arena, &source->children, entry);
        if (is_parent)
            list_add(agenda->arena, &entry->parents, source);
        entry->derived &= is_parent && !source->immediate;
    }
    entry->derived &= entry->parents.count > 0;
}

static void
find_ancestors(Arena *arena, Entry *entry, const Entry *from, List *seen)
{
    for (int i = 0; i < from->parents.count; i++) {
        Entry *parent = from->parents.items[i];
        if (list_index(seen, parent) >= 0)
            continue;
        list_add(arena, seen, parent);
        find_ancestors(arena, entry, parent, seen);
        tables_add(&parent->followers, entry->slot);
        if (!parent->immediate)
            list_add(arena, &entry->ancestors, parent);
    }
}

static void
inherit(Arena *arena, Entry *entry)
{
    List seen = {0};
    list_add(arena, &seen, entry);
    tables_add(&entry->followers, entry->slot);
    find_ancestors(arena, entry, entry, &seen);
    for (int i = 0; !entry->immediate && i < entry->ancestors.count; i++) {
        const Entry *ancestor = entry->ancestors.items[i];
        entry->frozen |= ancestor->frozen;
        entry->awaited &= !ancestor->polled;
    }
    entry->awaited &= !entry->polled;
}

/* A table that follows commits makes its ancestors do so, whatever their own schedules. */
static void
hurry_ancestors(const Entry *entry)
{
    if (!entry->follows || entry->frozen || entry->immediate)
        return;
    for (int i = 0; i < entry->ancestors.count; i++)
        ((Entry *)entry->ancestors.items[i])->follows = true;
}

/* An immediate table hurries no ancestor, and is as fresh as those that follow commits anyway. */
static void
keep_awaited_ancestors(Arena *arena, Entry *entry)
{
    List all = entry->ancestors;
    entry->ancestors = (List){0};
    for (int i = 0; i < all.count; i++) {
        const Entry *ancestor = all.items[i];
        if (ancestor->awaited && !ancestor->frozen)
            list_add(arena, &entry->ancestors, ancestor);
    }
}

/* Another owner's table is not refreshed with `entry`, which is still only as fresh as that one. */
static void
add_supplier(Arena *arena, Entry *entry, Entry *supplier)
{
    if (list_index(&entry->suppliers, supplier) >= 0)
        return;
    list_add(arena, &entry->suppliers, supplier);
    for (int i = 0; i < entry->children.count; i++) {
        Entry *child = entry->children.items[i];
        if (list_index(&child->parents, entry) >= 0)
            add_supplier(arena, child, supplier);
    }
}

static void
trace_suppliers(Agenda *agenda)
{
    const List *tables = &agenda->tables;
    for (int i = 0; i < tables->count; i++) {
        Entry *entry = tables->items[i];
        for (int j = 0; entry->awaited && !entry->frozen && j < entry->children.count; j++) {
            Entry *child = entry->children.items[j];
            if (list_index(&child->parents, entry) < 0)
                add_supplier(agenda->arena, child, entry);
        }
    }
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = 0; i < tables->count; i++) {
            Entry *entry = tables->items[i];
            for (int j = 0; j < entry->children.count; j++) {
                const Entry *child = entry->children.items[j];
                if (list_index(&child->parents, entry) >= 0 ||
                    list_index(&child->suppliers, entry) >= 0)
                    grew |= tables_join(&entry->followers, &child->followers);
            }
        }
    }
}

static void
trace_ancestry(Agenda *agenda)
{
    const List *tables = &agenda->tables;
    for (int i = 0; i < tables->count; i++)
        inherit(agenda->arena, tables->items[i]);
    for (int i = 0; i < tables->count; i++) {
        Entry *entry = tables->items[i];
        hurry_ancestors(entry);
        if (entry->immediate)
            keep_awaited_ancestors(agenda->arena, entry);
    }
    trace_suppliers(agenda);
}

static Entry *
read_home(Arena *arena, const DbRows *rows, int row, const Agenda *old)
{
    Entry *home = arena_make(arena, Entry);
    const char *name = db_cell(rows, row, 1);
    home->definition = catalog_copy(
        arena, &(Definition){.name = name, .owner = db_cell(rows, row, 0), .home = name});
    const Entry *known = agenda_find_home(old, &home->definition);
    home->is = known ? known->is : (Standing){.due = INFINITY};
    home->is_home = true;
    home->sweeps = db_cell_true(rows, row, 2);
    if (home->sweeps)
        home->is.due = 0;
    return home;
}

bool
agenda_load(Db *db, Freshness *freshness, Agenda *agenda)
{
    DbRows tables = {0};
    DbRows homes = {0};
    if (!db_query(db, agenda_tables_sql, &tables) ||
        !db_query(db,
                  sql_fill(db->arena, agenda_homes_sql, {"leftovers", leftovers_sql},
                           {"unread", capture_unread_sql}, {"unprepared", unprepared_sql}),
                  &homes))
        return false;
    Agenda fresh = {.arena = arena_new()};
    for (int i = 0; i < tables.count; i++)
        list_add(fresh.arena, &fresh.tables, read_table(fresh.arena, &tables, i, agenda));
    for (int i = 0; i < homes.count; i++)
        list_add(fresh.arena, &fresh.homes, read_home(fresh.arena, &homes, i, agenda));
    assign_slots(&fresh, freshness);
    for (int i = 0; i < tables.count; i++)
        link_sources(&fresh, fresh.tables.items[i], db_cell(&tables, i, TABLE_SOURCES));
    trace_ancestry(&fresh);
    for (int i = 0; i < tables.count; i++) {
        Entry *entry = fresh.tables.items[i];
        if (entry->follows && !entry->polled && entry->is.due > clock_now())
            entry->is.due = INFINITY; /* it went by the clock until now */
    }
    arena_free(agenda->arena);
    *agenda = fresh;
    return true;
}

void
agenda_schedule(Entry *entry, double age)
{
    double now = clock_wall();
    double wait = schedule_next(entry->definition.schedule, now - age) - now;
    if (entry->follows)
        wait = entry->polled ? fmin(wait, POLL_SECONDS - age) : INFINITY;
    entry->is.due = clock_now() + wait;
}

static void
read_progress(Entry *entry, const DbRows *rows, int row, double compare_interval)
{
    Standing *is = &entry->is;
    const char *age = db_cell(rows, row, PROGRESS_AGE);
    const char *comparison_age = db_cell(rows, row, PROGRESS_COMPARISON_AGE);
    bool manual = !entry->follows && strcmp(entry->definition.schedule, "manual") == 0;
    is->untrimmed |= is->turn != db_cell_int(rows, row, PROGRESS_TURN);
    is->swamped = db_cell_true(rows, row, PROGRESS_SWAMPED);
    is->untrimmed |= is->swamped;
    is->turn = db_cell_int(rows, row, PROGRESS_TURN);
    is->full_seconds = strtod(db_cell(rows, row, PROGRESS_FULL_SECONDS), NULL);
    if (comparison_age)
        is->recompare = clock_now() + compare_interval - strtod(comparison_age, NULL);
    if (is->running || is->failures)
        return;
    if (db_cell_true(rows, row, PROGRESS_UNFILLED) && !manual)
        is->due = 0;
    else if (age && (!entry->follows || entry->polled))
        agenda_schedule(entry, strtod(age, NULL));
}

bool
agenda_read_progress(Db *db, Agenda *agenda, const SchedulerSettings *settings)
{
    DbRows rows = {0};
    if (!db_query(db,
                  sql_fill(db->arena, agenda_progress_sql,
                           {"most", sql_format(db->arena, "%d", settings->max_backlog)}),
                  &rows))
        return false;
    for (int i = 0; i < rows.count; i++) {
        Entry *entry = agenda_find(agenda, db_cell(&rows, i, PROGRESS_OID));
        Entry *home = entry ? agenda_find_home(agenda, &entry->definition) : NULL;
        if (entry)
            read_progress(entry, &rows, i, settings->compare_interval);
        if (home && entry->is.untrimmed)
            home->is.due = 0;
    }
    return true;
}

DependencyMap *
agenda_load_map(Db *db, const Agenda *agenda)
{
    List subjects = {0};
    for (int i = 0; i < agenda->tables.count; i++) {
        const Entry *entry = agenda->tables.items[i];
        MapSubject *subject = arena_make(db->arena, MapSubject);
        *subject = (MapSubject){entry->definition.oid,   entry->definition.name,
                                entry->definition.title, entry->slot,
                                entry->awaited,          entry->immediate,
                                entry->compiled,         entry->broken,
                                entry->frozen,           entry->ancestors.count > 0,
                                &entry->followers};
        list_add(db->arena, &subjects, subject);
    }
    return dependency_map_load(db, &subjects);
}
