/* Where a database's sessions and its watcher meet. */
#include "dvm/refresh/board.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

/* How long reads allow for writes that an earlier atlas, or an earlier process, did not post. */
static const double UNPOSTED_SECONDS = 5;
/* And for the commit of a session that was cut off. */
static const double LOST_COMMIT_SECONDS = 60;

typedef struct Slot {
    _Atomic double fresh;    /* these three are read without the mutex */
    _Atomic double altered;  /* when the catalog last changed, if the table is immediate */
    _Atomic double unposted; /* when the atlas did */
    double stalled;          /* since when it has been wanted and has made no progress, or 0 */
    double failed;
    double wanted;
    double doubted;
    int open_doubts;
} Slot;

struct Board {
    atomic_int holders;
    _Atomic(Atlas *) atlas; /* compared without the mutex */
    pthread_mutex_t mutex;
    pthread_cond_t has_news;
    pthread_cond_t has_progress;
    _Atomic double atlas_as_of; /* these three are read without the mutex */
    _Atomic double unsettled_at;
    atomic_int activities[ACTIVITY_COUNT];
    Login *logins;
    News news;
    Tables absorbed;
    bool rung;
    Slot slots[TABLE_SLOTS];
};

Board *
board_new(void)
{
    Board *board = memory_checked(calloc(1, sizeof *board));
    pthread_mutex_init(&board->mutex, NULL);
    pthread_cond_init(&board->has_news, NULL);
    pthread_cond_init(&board->has_progress, NULL);
    return board_hold(board);
}

Board *
board_hold(Board *board)
{
    atomic_fetch_add(&board->holders, 1);
    return board;
}

void
board_release(Board *board)
{
    if (!board || atomic_fetch_sub(&board->holders, 1) > 1)
        return;
    atlas_release(atomic_load(&board->atlas));
    logins_prune(&board->logins, NULL, NULL);
    free(board);
}

bool
board_is_shared(Board *board)
{
    return atomic_load(&board->holders) > 1;
}

static bool
is_behind(void *context, Login *login)
{
    Board *board = context;
    const Atlas *atlas = atomic_load(&board->atlas);
    Tables tables = {0};
    tables_join(&tables, atlas ? atlas->anything.reads : NULL);
    return board_keep_behind(board, login, &tables) > 0;
}

Login *
board_join(Board *board, const char *login)
{
    pthread_mutex_lock(&board->mutex);
    Login *joined = logins_join(&board->logins, login);
    logins_prune(&board->logins, is_behind, board);
    pthread_mutex_unlock(&board->mutex);
    return joined;
}

bool
board_has_other_atlas(Board *board, const Atlas *atlas)
{
    return atlas != atomic_load(&board->atlas);
}

void
board_update_atlas(Board *board, Atlas **atlas)
{
    atlas_release(*atlas);
    pthread_mutex_lock(&board->mutex);
    *atlas = atlas_hold(atomic_load(&board->atlas));
    pthread_mutex_unlock(&board->mutex);
}

static void
ring(Board *board)
{
    board->rung = true;
    pthread_cond_signal(&board->has_news);
}

void
board_ring(Board *board)
{
    pthread_mutex_lock(&board->mutex);
    ring(board);
    pthread_mutex_unlock(&board->mutex);
}

void
board_doubt(Board *board, const Tables *doubts)
{
    pthread_mutex_lock(&board->mutex);
    EACH_SLOT(slot, doubts)
        board->slots[slot].open_doubts++;
    pthread_mutex_unlock(&board->mutex);
}

/* Writes no longer maintain an immediate table whose sources were altered, whoever did that. */
static void
note_catalog_change(Board *board, const Atlas *atlas, double moment)
{
    EACH_SLOT(slot, &atlas->immediate)
        if (atomic_load(&board->slots[slot].altered) < moment)
            atomic_store(&board->slots[slot].altered, moment);
}

double
board_commit(Board *board, const Commit *commit)
{
    pthread_mutex_lock(&board->mutex);
    const Atlas *atlas = atomic_load(&board->atlas);
    double now = clock_now();
    EACH_SLOT(slot, commit->doubts) {
        board->slots[slot].open_doubts--;
        board->slots[slot].doubted = now;
    }
    login_note_commit(commit->login, commit->writes, now);
    if (commit->defines && atlas) {
        login_note_commit(commit->login, &atlas->tended, now);
        note_catalog_change(board, atlas, now);
    }
    if (commit->unsettles)
        atomic_store(&board->unsettled_at, now);
    tables_join(&board->news.doubted, commit->doubts);
    tables_join(&board->news.written, commit->writes);
    board->news.defines |= commit->defines;
    if (tables_join(&board->absorbed, commit->writes) || commit->defines)
        ring(board);
    pthread_mutex_unlock(&board->mutex);
    return now;
}

void
board_lose_commit(Board *board, Login *login, const Tables *writes)
{
    pthread_mutex_lock(&board->mutex);
    login_note_commit(login, writes, clock_now() + LOST_COMMIT_SECONDS);
    pthread_mutex_unlock(&board->mutex);
}

double
board_unsettled_at(Board *board)
{
    double moment = atomic_load(&board->unsettled_at);
    return moment > atomic_load(&board->atlas_as_of) ? moment : 0;
}

int
board_count(Board *board, Activity activity, int change)
{
    atomic_int *count = &board->activities[activity];
    return change ? atomic_fetch_add(count, change) + change : atomic_load(count);
}

double
board_keep_behind(Board *board, Login *login, Tables *tables)
{
    double now = clock_now();
    double latest = 0;
    EACH_SLOT(slot, tables) {
        Slot *state = &board->slots[slot];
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
board_drop_stuck(Board *board, Tables *tables, double since)
{
    pthread_mutex_lock(&board->mutex);
    EACH_SLOT(slot, tables)
        if (board->slots[slot].stalled && board->slots[slot].stalled <= since)
            tables_remove(tables, slot);
    pthread_mutex_unlock(&board->mutex);
}

void
board_drop_fresh(Board *board, Tables *tables, double since)
{
    EACH_SLOT(slot, tables)
        if (atomic_load(&board->slots[slot].fresh) >= since)
            tables_remove(tables, slot);
}

static int
find_failed(const Board *board, const Tables *tables, double since)
{
    EACH_SLOT(slot, tables)
        if (board->slots[slot].failed >= since)
            return slot;
    return -1;
}

int
board_await_fresh(Board *board, Tables *tables, double since, double asked, double deadline)
{
    pthread_mutex_lock(&board->mutex);
    board_drop_fresh(board, tables, since);
    EACH_SLOT(slot, tables) {
        board->slots[slot].wanted = fmax(board->slots[slot].wanted, since);
        if (!board->slots[slot].stalled)
            board->slots[slot].stalled = asked;
        tables_add(&board->news.wanted, slot);
        ring(board);
    }
    int failed = find_failed(board, tables, asked);
    while (tables_any(tables) && failed < 0 && clock_now() < deadline) {
        clock_wait(&board->has_progress, &board->mutex, deadline);
        board_drop_fresh(board, tables, since);
        failed = find_failed(board, tables, asked);
    }
    pthread_mutex_unlock(&board->mutex);
    return failed;
}

bool
board_await_atlas(Board *board, double since, double deadline)
{
    pthread_mutex_lock(&board->mutex);
    if (board->atlas_as_of < since) {
        board->news.atlas_wanted = true;
        ring(board);
    }
    while (board->atlas_as_of < since && clock_now() < deadline)
        clock_wait(&board->has_progress, &board->mutex, deadline);
    bool current = board->atlas_as_of >= since;
    pthread_mutex_unlock(&board->mutex);
    return current;
}

bool
board_has_atlas_since(Board *board, double since)
{
    return atomic_load(&board->atlas_as_of) >= since || board_await_atlas(board, since, 0);
}

void
board_await_news(Board *board, const Tables *absorbed, double deadline, News *news)
{
    pthread_mutex_lock(&board->mutex);
    board->absorbed = *absorbed;
    board->rung |= tables_join(&board->absorbed, &board->news.written);
    while (!board->rung && clock_now() < deadline)
        clock_wait(&board->has_news, &board->mutex, deadline);
    *news = board->news;
    news->time = clock_now();
    board->news = (News){0};

    board->rung = false;
    pthread_mutex_unlock(&board->mutex);
}

double
board_wanted(Board *board, int slot)
{
    pthread_mutex_lock(&board->mutex);
    double wanted = board->slots[slot].wanted;
    pthread_mutex_unlock(&board->mutex);
    return wanted;
}

bool
board_is_doubted(Board *board, int slot, double since)
{
    pthread_mutex_lock(&board->mutex);
    bool doubted = board->slots[slot].open_doubts > 0 || board->slots[slot].doubted >= since;
    pthread_mutex_unlock(&board->mutex);
    return doubted;
}

void
board_post_progress(Board *board, int slot, double moment, bool failed)
{
    pthread_mutex_lock(&board->mutex);
    if (failed || moment != atomic_load(&board->slots[slot].fresh))
        board->slots[slot].stalled = 0;
    if (failed)
        board->slots[slot].failed = moment;
    else
        atomic_store(&board->slots[slot].fresh, moment);
    bool awaited = board->slots[slot].wanted > 0;
    pthread_mutex_unlock(&board->mutex);
    if (awaited)
        pthread_cond_broadcast(&board->has_progress);
}

bool
board_post_atlas(Board *board, Atlas *atlas, bool changed, double as_of)
{
    pthread_mutex_lock(&board->mutex);
    const Atlas *known = atomic_load(&board->atlas);
    if (atlas)
        note_catalog_change(board, atlas, as_of);
    changed &= !(known && atlas && known->hash == atlas->hash);
    if (changed && atlas && atlas->anything.doubts)
        EACH_SLOT(slot, atlas->anything.doubts)
            board->slots[slot].doubted = clock_now();
    if (changed && atlas)
        EACH_SLOT(slot, &atlas->tended)
            atomic_store(&board->slots[slot].unposted, clock_now());
    if (changed)
        atlas = atomic_exchange(&board->atlas, atlas);
    board->atlas_as_of = as_of;
    pthread_cond_broadcast(&board->has_progress);
    pthread_mutex_unlock(&board->mutex);
    atlas_release(atlas);
    return changed;
}
