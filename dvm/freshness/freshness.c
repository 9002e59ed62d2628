/* Where a database's sessions and its watcher meet. */
#include "dvm/freshness/freshness.h"

#include <math.h>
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
    pthread_cond_t has_events;
    pthread_cond_t has_progress;
    _Atomic double map_as_of; /* these three are read without the mutex */
    _Atomic double unsettled_at;
    atomic_int activities[ACTIVITY_COUNT];
    Login *logins;
    FreshnessListener *listeners;
    Events events;
    Tables absorbed;
    bool rung;
    Slot slots[TABLE_SLOTS];
};

Freshness *
freshness_new(void)
{
    Freshness *freshness = memory_checked(calloc(1, sizeof *freshness));
    pthread_mutex_init(&freshness->mutex, NULL);
    pthread_cond_init(&freshness->has_events, NULL);
    pthread_cond_init(&freshness->has_progress, NULL);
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

static void
ring(Freshness *freshness)
{
    freshness->rung = true;
    pthread_cond_signal(&freshness->has_events);
}

void
freshness_notify(Freshness *freshness)
{
    pthread_mutex_lock(&freshness->mutex);
    ring(freshness);
    pthread_mutex_unlock(&freshness->mutex);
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
    tables_join(&freshness->events.uncaptured_at, commit->uncaptured);
    tables_join(&freshness->events.written, commit->writes);
    freshness->events.defines |= commit->defines;
    if (tables_join(&freshness->absorbed, commit->writes) || commit->defines)
        ring(freshness);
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
freshness_await_fresh(Freshness *freshness, Tables *tables, double since, double asked,
                      double deadline)
{
    pthread_mutex_lock(&freshness->mutex);
    freshness_drop_fresh(freshness, tables, since);
    EACH_SLOT(slot, tables) {
        freshness->slots[slot].wanted = fmax(freshness->slots[slot].wanted, since);
        if (!freshness->slots[slot].stalled)
            freshness->slots[slot].stalled = asked;
        tables_add(&freshness->events.wanted, slot);
        ring(freshness);
    }
    int failed = find_failed(freshness, tables, asked);
    while (tables_any(tables) && failed < 0 && clock_now() < deadline) {
        clock_wait(&freshness->has_progress, &freshness->mutex, deadline);
        freshness_drop_fresh(freshness, tables, since);
        failed = find_failed(freshness, tables, asked);
    }
    pthread_mutex_unlock(&freshness->mutex);
    return failed;
}

bool
freshness_await_map(Freshness *freshness, double since, double deadline)
{
    pthread_mutex_lock(&freshness->mutex);
    if (freshness->map_as_of < since) {
        freshness->events.map_wanted = true;
        ring(freshness);
    }
    while (freshness->map_as_of < since && clock_now() < deadline)
        clock_wait(&freshness->has_progress, &freshness->mutex, deadline);
    bool current = freshness->map_as_of >= since;
    pthread_mutex_unlock(&freshness->mutex);
    return current;
}

bool
freshness_has_map_since(Freshness *freshness, double since)
{
    return atomic_load(&freshness->map_as_of) >= since || freshness_await_map(freshness, since, 0);
}

void
freshness_await_events(Freshness *freshness, const Tables *absorbed, double deadline,
                       Events *events)
{
    pthread_mutex_lock(&freshness->mutex);
    freshness->absorbed = *absorbed;
    freshness->rung |= tables_join(&freshness->absorbed, &freshness->events.written);
    while (!freshness->rung && clock_now() < deadline)
        clock_wait(&freshness->has_events, &freshness->mutex, deadline);
    *events = freshness->events;
    events->time = clock_now();
    freshness->events = (Events){0};

    freshness->rung = false;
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
    bool uncaptured_at =
        freshness->slots[slot].open_uncaptured > 0 || freshness->slots[slot].uncaptured_at >= since;
    pthread_mutex_unlock(&freshness->mutex);
    return uncaptured_at;
}

void
freshness_post_progress(Freshness *freshness, int slot, double moment, bool failed)
{
    pthread_mutex_lock(&freshness->mutex);
    if (failed || moment != atomic_load(&freshness->slots[slot].fresh))
        freshness->slots[slot].stalled = 0;
    if (failed)
        freshness->slots[slot].failed = moment;
    else
        atomic_store(&freshness->slots[slot].fresh, moment);
    bool awaited = freshness->slots[slot].wanted > 0;
    if (awaited)
        notify_waiters(freshness);
    pthread_mutex_unlock(&freshness->mutex);
    if (awaited)
        pthread_cond_broadcast(&freshness->has_progress);
}

bool
freshness_post_map(Freshness *freshness, DependencyMap *map, bool changed, double as_of)
{
    pthread_mutex_lock(&freshness->mutex);
    const DependencyMap *known = atomic_load(&freshness->map);
    if (map)
        note_catalog_change(freshness, map, as_of);
    changed &= !(known && map && known->hash == map->hash);
    if (changed && map && map->anything.uncaptured)
        EACH_SLOT(slot, map->anything.uncaptured)
            freshness->slots[slot].uncaptured_at = clock_now();
    if (changed && map)
        EACH_SLOT(slot, &map->refreshed)
            atomic_store(&freshness->slots[slot].unposted, clock_now());
    if (changed)
        map = atomic_exchange(&freshness->map, map);
    freshness->map_as_of = as_of;
    notify_waiters(freshness);
    pthread_cond_broadcast(&freshness->has_progress);
    pthread_mutex_unlock(&freshness->mutex);
    dependency_map_release(map);
    return changed;
}
