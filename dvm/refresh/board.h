/*
 * Where a database's sessions and its watcher meet. Sessions post what they commit and what they
 * wait for, and the watcher posts how far each stream table has come. Times are clock_now()'s.
 * Every call is safe from any thread, and only those named await can block.
 */
#ifndef DVM_REFRESH_BOARD_H
#define DVM_REFRESH_BOARD_H

#include "dvm/refresh/atlas.h"
#include "dvm/refresh/logins.h"

typedef struct Board Board;

Board *board_new(void);
Board *board_hold(Board *board);
void board_release(Board *board);
bool board_is_shared(Board *board);

/* For sessions. */

/* The record of a login's writes. Each call needs its login_leave, before the board's release. */
Login *board_join(Board *board, const char *login);

/* Whether `atlas` is no longer the latest. It takes no lock. */
bool board_has_other_atlas(Board *board, const Atlas *atlas);
/* Exchanges `*atlas` for the latest, which is NULL where there is no stream table. */
void board_update_atlas(Board *board, Atlas **atlas);

/* A transaction may write what these tables will miss. Each call needs its board_commit. */
void board_doubt(Board *board, const Tables *doubts);

typedef struct Commit {
    Login *login;
    const Tables *writes;
    const Tables *doubts;
    bool defines;   /* it may have changed the catalog */
    bool unsettles; /* and in a way that the atlas must show */
} Commit;

/* A transaction has ended. Returns the time. */
double board_commit(Board *board, const Commit *commit);

/* A session was cut off while the server may have been on its way to committing these writes. */
void board_lose_commit(Board *board, Login *login, const Tables *writes);

/* The time of the last commit that unsettled the atlas, or 0 if the atlas has caught up. */
double board_unsettled_at(Board *board);

/*
 * A rewritten write relies on the atlas until the server has run it, and DDL may make it fail. So
 * each side counts itself in, and then looks at the other's count.
 */
typedef enum {
    ACTIVITY_UNSETTLING, /* sessions with such DDL uncommitted */
    ACTIVITY_REWRITING,  /* sessions with a rewritten write in flight */
    ACTIVITY_COUNT
} Activity;

/* Returns the new count. */
int board_count(Board *board, Activity activity, int change);

/*
 * Keeps the tables that a migration may have left behind, and unless `login` is NULL, those that
 * may lack its writes. Returns a moment by which they will not. It takes no lock.
 */
double board_keep_behind(Board *board, Login *login, Tables *tables);

/* Removes the tables that have been waited for in vain since before `since`. */
void board_drop_stuck(Board *board, Tables *tables, double since);

/* Removes the tables that have all that was committed before `since`. */
void board_drop_fresh(Board *board, Tables *tables, double since);

/*
 * Waits until all of `tables` have reached `since`, and removes each that has. Returns -1, or at
 * once the slot of one that fails in an attempt which began after `asked`.
 */
int board_await_fresh(Board *board, Tables *tables, double since, double asked, double deadline);

/* Waits for an atlas that is no older than `since`. */
bool board_await_atlas(Board *board, double since, double deadline);

/* Whether there is one already. If not, it asks for one. */
bool board_has_atlas_since(Board *board, double since);

/* For the watcher. */

typedef struct News {
    double time; /* it tells of all that was posted before this */
    Tables written;
    Tables doubted;
    Tables wanted;
    bool defines;
    bool atlas_wanted;
} News;

/* Waits for news, a ring or the deadline. A write to `absorbed` tables does not end the wait. */
void board_await_news(Board *board, const Tables *absorbed, double deadline, News *news);
void board_ring(Board *board);

/* The latest moment that anyone waits for the table to reach. */
double board_wanted(Board *board, int slot);

/* Whether a transaction that doubts the table is open, or has ended since a moment. */
bool board_is_doubted(Board *board, int slot, double since);

/* With `failed`, the table could not be brought to that moment. */
void board_post_progress(Board *board, int slot, double moment, bool failed);

/*
 * Takes over the caller's hold. A NULL atlas with `changed` means that there is no stream table.
 * Returns whether it differs from the last. If so, writes that were judged by that one are doubted.
 */
bool board_post_atlas(Board *board, Atlas *atlas, bool changed, double as_of);

#endif
