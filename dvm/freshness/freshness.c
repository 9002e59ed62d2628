/* Where a database's sessions and the scheduler meet. */
#include "dvm/freshness/freshness.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* How long reads allow for writes that an earlier map, or an earlier process, did not post. */
static const double UNPOSTED_SECONDS = 5;
/* And for the commit of a session that was cut off. */
static const double LOST_COMMIT_SECONDS = 60;

typedef struct Slot {
    _Atomic double fresh;    /* these three are read without the mutex */
    _Atomic double altered;  /* when the catalog last changed, if the table is immediate */
    _Atomic double unposted; /* when the map did */
    double stalled;          /* since when it has been wanted and has made no progress, or 0 */
    double failed;
    double wanted;
    double uncaptured_at;
    int open_uncaptured;
} Slot;

struct Freshness {
    atomic_int holders;
    _Atomic(DependencyMap *) map; /* compared without the mutex */
    pthread_mutex_t mutex;
    void (*wake)(void *context);
    void *context;
    _Atomic double map_as_of; /* these three are read without the mutex */
    _Atomic double unsettled_at;
    atomic_int activities[ACTIVITY_COUNT];
    Login *logins;
    FreshnessListener *listeners;
    Events events;
    Tables muted;
    atomic_int table_listeners;
    atomic_bool blind;
    _Atomic double read_as_of; /* map_as_of, when the catalog could last be read */
    Slot slots[TABLE_SLOTS];
};

Freshness *
freshness_new(void (*wake)(void *context), void *context)
{
    Freshness *freshness = memory_checked(calloc(1, sizeof *freshness));
    pthread_mutex_init(&freshness->mutex, NULL);
    freshness->wake = wake;
    freshness->context = context;
    return freshness_hold(freshness);
}

Freshness *
freshness_hold(Freshness *freshness)
{
    atomic_fetch_add(&freshness->holders, 1);
    return freshness;
}

void
freshness_release(Freshness *freshness)
{
    if (!freshness || atomic_fetch_sub(&freshness->holders, 1) > 1)
        return;
    dependency_map_release(atomic_load(&freshness->map));
    logins_prune(&freshness->logins, NULL, NULL);
    free(freshness);
}

bool
freshness_is_shared(Freshness *freshness)
{
    return atomic_load(&freshness->holders) > 1;
}

static bool
is_behind(void *context, Login *login)
{
    Freshness *freshness = context;
    const DependencyMap *map = atomic_load(&freshness->map);
    Tables tables = {0};
    tables_join(&tables, map ? map->anything.reads : NULL);
    return freshness_keep_behind(freshness, login, &tables) > 0;
}

Login *
freshness_join(Freshness *freshness, const char *login)
{
    pthread_mutex_lock(&freshness->mutex);
    Login *joined = logins_join(&freshness->logins, login);
    logins_prune(&freshness->logins, is_behind, freshness);
    pthread_mutex_unlock(&freshness->mutex);
    return joined;
}

bool
freshness_has_other_map(Freshness *freshness, const DependencyMap *map)
{
    return map != atomic_load(&freshness->map);
}

void
freshness_update_map(Freshness *freshness, DependencyMap **map)
{
    dependency_map_release(*map);
    pthread_mutex_lock(&freshness->mutex);
    *map = dependency_map_hold(atomic_load(&freshness->map));
    pthread_mutex_unlock(&freshness->mutex);
}

void
freshness_listen(Freshness *freshness, FreshnessListener *listener)
{
    pthread_mutex_lock(&freshness->mutex);
    listener->next = freshness->listeners;
    freshness->listeners = listener;
    freshness->table_listeners += listener->table != NULL;
    pthread_mutex_unlock(&freshness->mutex);
}

void
freshness_unlisten(Freshness *freshness, FreshnessListener *listener)
{
    pthread_mutex_lock(&freshness->mutex);
    FreshnessListener **link = &freshness->listeners;
    while (*link != listener)
        link = &(*link)->next;
    *link = listener->next;
    freshness->table_listeners -= listener->table != NULL;
    pthread_mutex_unlock(&freshness->mutex);
}

static void
notify_waiters(const Freshness *freshness)
{
    for (FreshnessListener *each = freshness->listeners; each; each = each->next)
        if (!each->table)
            each->notify(each->context);
}

void
freshness_post_change(Freshness *freshness, const char *table)
{
    pthread_mutex_lock(&freshness->mutex);
    for (FreshnessListener *each = freshness->listeners; each; each = each->next)
        if (each->table && (!table || strcmp(each->table, table) == 0))
            each->notify(each->context);
    pthread_mutex_unlock(&freshness->mutex);
}

List
freshness_listened_tables(Freshness *freshness, Arena *arena)
{
    List tables = {0};
    pthread_mutex_lock(&freshness->mutex);
    for (const FreshnessListener *each = freshness->listeners; each; each = each->next)
        if (each->table && list_find(&tables, each->table) < 0)
            list_add(arena, &tables, arena_strdup(arena, each->table));
    pthread_mutex_unlock(&freshness->mutex);
    return tables;
}

bool
freshness_has_table_listeners(Freshness *freshness)
{
    return atomic_load(&freshness->table_listeners) > 0;
}

void
freshness_open_uncaptured(Freshness *freshness, const Tables *uncaptured)
{
    pthread_mutex_lock(&freshness->mutex);
    EACH_SLOT(slot, uncaptured)
        freshness->slots[slot].open_uncaptured++;
    pthread_mutex_unlock(&freshness->mutex);
}

/* Writes no longer maintain an immediate table whose sources were altered, whoever did that. */
static void
note_catalog_change(Freshness *freshness, const DependencyMap *map, double moment)
{
    EACH_SLOT(slot, &map->immediate)
        if (atomic_load(&freshness->slots[slot].altered) < moment)
            atomic_store(&freshness->slots[slot].altered, moment);
}

double
freshness_commit(Freshness *freshness, const Commit *commit)
{
    pthread_mutex_lock(&freshness->mutex);
    const DependencyMap *map = atomic_load(&freshness->map);
    double now = clock_now();
    EACH_SLOT(slot, commit->uncaptured) {
        freshness->slots[slot].open_uncaptured--;
        freshness->slots[slot].uncaptured_at = now;
    }
    login_note_commit(commit->login, commit->writes, now);
    if (commit->defines && map) {
        login_note_commit(commit->login, &map->refreshed, now);
        note_catalog_change(freshness, map, now);
    }
    if (commit->unsettles)
        atomic_store(&freshness->unsettled_at, now);
    tables_join(&freshness->events.uncaptured, commit->uncaptured);
    tables_join(&freshness->events.written, commit->writes);
    freshness->events.defines |= commit->defines;
    if (tables_join(&freshness->muted, commit->writes) || commit->defines)
        freshness->wake(freshness->context);
    pthread_mutex_unlock(&freshness->mutex);
    return now;
}

void
freshness_lose_commit(Freshness *freshness, Login *login, const Tables *writes)
{
    pthread_mutex_lock(&freshness->mutex);
    login_note_commit(login, writes, clock_now() + LOST_COMMIT_SECONDS);
    pthread_mutex_unlock(&freshness->mutex);
}

double
freshness_unsettled_at(Freshness *freshness)
{
    double moment = atomic_load(&freshness->unsettled_at);
    return moment > atomic_load(&freshness->map_as_of) ? moment : 0;
}

int
freshness_count(Freshness *freshness, Activity activity, int change)
{
    atomic_int *count = &freshness->activities[activity];
    return change ? atomic_fetch_add(count, change) + change : atomic_load(count);
}

double
freshness_keep_behind(Freshness *freshness, Login *login, Tables *tables)
{
    double now = clock_now();
    double latest = 0;
    EACH_SLOT(slot, tables) {
        Slot *state = &freshness->slots[slot];
        double needed = atomic_load(&state->altered);
        double unposted = atomic_load(&state->unposted);
        if (login)
            needed = fmax(fmax(needed, login_needs(login, slot, now)),
                          now < unposted + UNPOSTED_SECONDS ? unposted : 0);
        if (needed > atomic_load(&state->fresh))
            latest = fmax(latest, needed);
        else
            tables_remove(tables, slot);
    }
    return latest;
}

void
freshness_drop_stuck(Freshness *freshness, Tables *tables, double since)
{
    pthread_mutex_lock(&freshness->mutex);
    EACH_SLOT(slot, tables)
        if (freshness->slots[slot].stalled && freshness->slots[slot].stalled <= since)
            tables_remove(tables, slot);
    pthread_mutex_unlock(&freshness->mutex);
}

void
freshness_drop_fresh(Freshness *freshness, Tables *tables, double since)
{
    EACH_SLOT(slot, tables)
        if (atomic_load(&freshness->slots[slot].fresh) >= since)
            tables_remove(tables, slot);
}

static int
find_failed(const Freshness *freshness, const Tables *tables, double since)
{
    EACH_SLOT(slot, tables)
        if (freshness->slots[slot].failed >= since)
            return slot;
    return -1;
}

int
freshness_request(Freshness *freshness, Tables *tables, double since, double asked)
{
    bool is_news = false;
    pthread_mutex_lock(&freshness->mutex);
    freshness_drop_fresh(freshness, tables, since);
    EACH_SLOT(slot, tables) {
        Slot *state = &freshness->slots[slot];
        if (state->stalled && since <= state->wanted)
            continue;
        state->wanted = fmax(state->wanted, since);
        state->stalled = state->stalled ? state->stalled : asked;
        tables_add(&freshness->events.wanted, slot);
        is_news = true;
    }
    int failed = find_failed(freshness, tables, asked);
    pthread_mutex_unlock(&freshness->mutex);
    if (is_news)
        freshness->wake(freshness->context);
    return failed;
}

bool
freshness_has_map_since(Freshness *freshness, double since)
{
    if (atomic_load(&freshness->map_as_of) >= since)
        return true;
    pthread_mutex_lock(&freshness->mutex);
    freshness->events.map_wanted = fmax(freshness->events.map_wanted, since);
    pthread_mutex_unlock(&freshness->mutex);
    freshness->wake(freshness->context);
    return false;
}

Events
freshness_take_events(Freshness *freshness)
{
    pthread_mutex_lock(&freshness->mutex);
    Events events = freshness->events;
    freshness->events = (Events){0};
    pthread_mutex_unlock(&freshness->mutex);
    return events;
}

void
freshness_mute(Freshness *freshness, const Tables *muted)
{
    pthread_mutex_lock(&freshness->mutex);
    freshness->muted = *muted;
    if (tables_join(&freshness->muted, &freshness->events.written))
        freshness->wake(freshness->context);
    pthread_mutex_unlock(&freshness->mutex);
}

static void
note_unposted_writes(Freshness *freshness, const DependencyMap *map)
{
    double now = clock_now();
    if (map->anything.uncaptured)
        EACH_SLOT(slot, map->anything.uncaptured)
            freshness->slots[slot].uncaptured_at = now;
    EACH_SLOT(slot, &map->refreshed)
        atomic_store(&freshness->slots[slot].unposted, now);
}

void
freshness_post_gap(Freshness *freshness)
{
    pthread_mutex_lock(&freshness->mutex);
    const DependencyMap *map = atomic_load(&freshness->map);
    if (map)
        note_unposted_writes(freshness, map);
    pthread_mutex_unlock(&freshness->mutex);
}

double
freshness_wanted(Freshness *freshness, int slot)
{
    pthread_mutex_lock(&freshness->mutex);
    double wanted = freshness->slots[slot].wanted;
    pthread_mutex_unlock(&freshness->mutex);
    return wanted;
}

bool
freshness_has_uncaptured(Freshness *freshness, int slot, double since)
{
    pthread_mutex_lock(&freshness->mutex);
    bool uncaptured =
        freshness->slots[slot].open_uncaptured > 0 || freshness->slots[slot].uncaptured_at >= since;
    pthread_mutex_unlock(&freshness->mutex);
    return uncaptured;
}

void
freshness_post_progress(Freshness *freshness, int slot, double moment, bool failed)
{
    pthread_mutex_lock(&freshness->mutex);
    bool awaited = freshness->slots[slot].wanted > atomic_load(&freshness->slots[slot].fresh);
    if (failed || moment != atomic_load(&freshness->slots[slot].fresh))
        freshness->slots[slot].stalled = 0;
    if (failed)
        freshness->slots[slot].failed = moment;
    else
        atomic_store(&freshness->slots[slot].fresh, moment);
    if (awaited)
        notify_waiters(freshness);
    pthread_mutex_unlock(&freshness->mutex);
}

bool
freshness_post_map(Freshness *freshness, DependencyMap *map, bool changed, double as_of)
{
    pthread_mutex_lock(&freshness->mutex);
    const DependencyMap *known = atomic_load(&freshness->map);
    if (map)
        note_catalog_change(freshness, map, as_of);
    changed &= !(known && map && known->hash == map->hash);
    if (changed && map) {
        note_unposted_writes(freshness, map);
        /* What was asked for may have meant nothing until now. */
        EACH_SLOT(slot, &map->all)
            if (freshness->slots[slot].stalled)
                tables_add(&freshness->events.wanted, slot);
    }
    if (changed)
        map = atomic_exchange(&freshness->map, map);
    freshness->blind = false;
    freshness->read_as_of = freshness->map_as_of = as_of;
    notify_waiters(freshness);
    pthread_mutex_unlock(&freshness->mutex);
    dependency_map_release(map);
    return changed;
}

void
freshness_post_no_map(Freshness *freshness, double as_of)
{
    pthread_mutex_lock(&freshness->mutex);
    freshness->blind = true;
    freshness->map_as_of = as_of;
    notify_waiters(freshness);
    pthread_mutex_unlock(&freshness->mutex);
}

bool
freshness_is_blind(Freshness *freshness)
{
    return freshness && atomic_load(&freshness->blind) &&
           (!atomic_load(&freshness->map) ||
            atomic_load(&freshness->unsettled_at) > atomic_load(&freshness->read_as_of));
}
