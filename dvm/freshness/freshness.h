/*
 * Where a database's sessions and the scheduler meet. Sessions post what they commit and what they
 * wait for, and the scheduler posts how far each stream table has come. Times are clock_now()'s.
 * Every call is safe from any thread, and none blocks.
 */
#ifndef DVM_FRESHNESS_FRESHNESS_H
#define DVM_FRESHNESS_FRESHNESS_H

#include "dvm/freshness/dependency_map.h"
#include "dvm/freshness/logins.h"

typedef struct Freshness Freshness;

/* `wake` is called, from any thread, when there are events for the scheduler. It must not block. */
Freshness *freshness_new(void (*wake)(void *context), void *context);
Freshness *freshness_hold(Freshness *freshness);
void freshness_release(Freshness *freshness);
bool freshness_is_shared(Freshness *freshness);

/* For sessions. */

/*
 * The record of a login's writes. Each call needs its login_leave, before the freshness tracker's
 * release.
 */
Login *freshness_join(Freshness *freshness, const char *login);

/* Whether `map` is no longer the latest. It takes no lock. */
bool freshness_has_other_map(Freshness *freshness, const DependencyMap *map);
/* Exchanges `*map` for the latest, which is NULL where there is no stream table. */
void freshness_update_map(Freshness *freshness, DependencyMap **map);

/* A transaction may write what these tables will miss. Each call needs its freshness_commit. */
void freshness_open_uncaptured(Freshness *freshness, const Tables *uncaptured);

typedef struct Commit {
    Login *login;
    const Tables *writes;
    const Tables *uncaptured;
    bool defines;   /* it may have changed the catalog */
    bool unsettles; /* and in a way that the map must show */
} Commit;

/* A transaction has ended. Returns the time. */
double freshness_commit(Freshness *freshness, const Commit *commit);

/* A session was cut off while the server may have been on its way to committing these writes. */
void freshness_lose_commit(Freshness *freshness, Login *login, const Tables *writes);

/* The time of the last commit that unsettled the map, or 0 if the map has caught up. */
double freshness_unsettled_at(Freshness *freshness);

/*
 * A rewritten write relies on the map until the server has run it, and DDL may make it fail. So
 * each side counts itself in, and then looks at the other's count.
 */
typedef enum {
    ACTIVITY_UNSETTLING, /* sessions with such DDL uncommitted */
    ACTIVITY_REWRITING,  /* sessions with a rewritten write in flight */
    ACTIVITY_COUNT
} Activity;

/* Returns the new count. */
int freshness_count(Freshness *freshness, Activity activity, int change);

/*
 * Keeps the tables that a migration may have left behind, and unless `login` is NULL, those that
 * may lack its writes. Returns a moment by which they will not. It takes no lock.
 */
double freshness_keep_behind(Freshness *freshness, Login *login, Tables *tables);

/* Removes the tables that have been waited for in vain since before `since`. */
void freshness_drop_stuck(Freshness *freshness, Tables *tables, double since);

/* Removes the tables that have all that was committed before `since`. */
void freshness_drop_fresh(Freshness *freshness, Tables *tables, double since);

/*
 * Asks for `tables` to be brought to `since`, and removes each that has been. Returns -1, or the
 * slot of one that has failed in an attempt which began after `asked`. A listener asks again each
 * time that it is notified.
 */
int freshness_request(Freshness *freshness, Tables *tables, double since, double asked);

/*
 * Whether the scheduler has failed to read the catalog, and so there is no map, or none with the
 * latest DDL. It takes no lock.
 */
bool freshness_is_blind(Freshness *freshness);

/* Whether there is a map that is no older than `since`. If not, it asks for one. */
bool freshness_has_map_since(Freshness *freshness, double since);

/*
 * Someone who waits without blocking. `notify` is called from the scheduler's threads, with the
 * tracker locked, so it must do no more than activate an event. A call may be needless.
 */
typedef struct FreshnessListener {
    struct FreshnessListener *next;
    void (*notify)(void *context);
    void *context;
    /*
     * NULL to hear of each new map, and of the progress of tables that were asked for. Or the OID
     * of a stream table, to hear only when its rows or its definition may have changed.
     */
    const char *table;
} FreshnessListener;

void freshness_listen(Freshness *freshness, FreshnessListener *listener);
/* Once this returns, the listener is not called again. */
void freshness_unlisten(Freshness *freshness, FreshnessListener *listener);

/* For the scheduler. */

/* Notifies the listeners to a stream table, or with NULL those to any. */
void freshness_post_change(Freshness *freshness, const char *table);
/* The OIDs of the stream tables that have such listeners. */
List freshness_listened_tables(Freshness *freshness, Arena *arena);
bool freshness_has_table_listeners(Freshness *freshness);

typedef struct Events {
    Tables written;
    Tables uncaptured;
    Tables wanted;
    bool defines;
    double map_wanted; /* a map no older than this, or 0 */
} Events;

/* Takes what sessions have posted since the last call. */
Events freshness_take_events(Freshness *freshness);
/* From now on, a write to these tables is posted without waking the scheduler. */
void freshness_mute(Freshness *freshness, const Tables *muted);
/* Commits have gone unwatched, so reads wait until their tables are known to have them all. */
void freshness_post_gap(Freshness *freshness);

/* The latest moment that anyone waits for the table to reach. */
double freshness_wanted(Freshness *freshness, int slot);

/*
 * Whether a transaction with uncaptured writes to the table is open, or has ended since a moment.
 */
bool freshness_has_uncaptured(Freshness *freshness, int slot, double since);

/* With `failed`, the table could not be brought to that moment. */
void freshness_post_progress(Freshness *freshness, int slot, double moment, bool failed);

/*
 * Takes over the caller's hold. A NULL map with `changed` means that there is no stream table.
 * Returns whether it differs from the last. If so, writes that were judged by that one may be
 * uncaptured.
 */
bool freshness_post_map(Freshness *freshness, DependencyMap *map, bool changed, double as_of);

/* No new map could be made, so nobody is to wait for one. */
void freshness_post_no_map(Freshness *freshness, double as_of);

#endif
