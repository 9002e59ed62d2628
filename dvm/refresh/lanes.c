/* Decides which of the entries that may run gets a worker. */
#include "dvm/refresh/lanes.h"

#include <math.h>

/* Those of a lower rank go first, and among equals the one that has been due for longest. */
typedef enum {
    RANK_OVERDUE, /* only at every other start, so that neither it nor the rest can be starved */
    RANK_WANTED,
    RANK_LIVELY,
    RANK_ORDINARY,
    RANK_RETRY,
} Rank;

Lanes
lanes_new(Arena *arena, int workers)
{
    return (Lanes){workers,
                   .running = arena_alloc(arena, sizeof(Occupant) * (size_t)(workers + 1))};
}

static Lane
lane_of(const Entry *entry)
{
    return policy_is_stuck(entry) ? LANE_STUCK : policy_is_slow(entry) ? LANE_SLOW : LANE_QUICK;
}

static bool
has_run_long(const Occupant *occupant, double now)
{
    return now >= occupant->started + QUICK_SECONDS;
}

static int
count_slow(const Lanes *lanes, double now)
{
    int slow = 0;
    for (int i = 0; i < lanes->count; i++)
        slow += lanes->running[i].lane == LANE_SLOW || has_run_long(&lanes->running[i], now);
    return slow;
}

static bool
has_room(const Lanes *lanes, const Entry *entry, double now)
{
    for (int i = 0; policy_is_stuck(entry) && i < lanes->count; i++)
        if (lanes->running[i].lane == LANE_STUCK && !has_run_long(&lanes->running[i], now))
            return false;
    return !policy_is_slow(entry) || count_slow(lanes, now) < lanes->workers;
}

static Rank
rank(const Lanes *lanes, const Entry *entry, double now)
{
    if (lanes->overdue_goes_next && policy_is_overdue(entry, now))
        return RANK_OVERDUE;
    if (policy_is_wanted(entry))
        return RANK_WANTED;
    if (entry->state.retries)
        return RANK_RETRY;
    return policy_is_lively(entry, now) ? RANK_LIVELY : RANK_ORDINARY;
}

static bool
precedes(const Lanes *lanes, const Entry *one, const Entry *other, double now)
{
    Rank ranks[] = {rank(lanes, one, now), rank(lanes, other, now)};
    return ranks[0] != ranks[1] ? ranks[0] < ranks[1] : one->state.due < other->state.due;
}

Entry *
lanes_choose(const Lanes *lanes, const TableList *list, Entry *best, double now)
{
    for (int i = 0; lanes->count <= lanes->workers && i < list->attended.count; i++) {
        Entry *entry = list->attended.items[i];
        if (policy_start_time(entry, now) <= now && has_room(lanes, entry, now) &&
            (!best || precedes(lanes, entry, best, now)))
            best = entry;
    }
    return best;
}

void
lanes_enter(Lanes *lanes, const Entry *entry, void *job, double now)
{
    lanes->overdue_goes_next = rank(lanes, entry, now) != RANK_OVERDUE;
    lanes->running[lanes->count++] = (Occupant){lane_of(entry), now, job};
}

void
lanes_leave(Lanes *lanes, const void *job)
{
    for (int i = 0; i < lanes->count; i++)
        if (lanes->running[i].job == job)
            lanes->running[i] = lanes->running[--lanes->count];
}

bool
lanes_has_quick(const TableList *list, double now)
{
    for (int i = 0; i < list->attended.count; i++) {
        const Entry *entry = list->attended.items[i];
        if (!policy_is_slow(entry) && policy_start_time(entry, now) <= now)
            return true;
    }
    return false;
}

/*
 * Its next try is in the slow lane, where it is never the victim. So each is cancelled only once.
 */
void *
lanes_victim(const Lanes *lanes, double now)
{
    const Occupant *youngest = NULL;
    for (int i = 0; i < lanes->count; i++) {
        const Occupant *occupant = &lanes->running[i];
        if (occupant->lane != LANE_SLOW && (!youngest || occupant->started > youngest->started))
            youngest = occupant;
    }
    return youngest && count_slow(lanes, now) > lanes->workers ? youngest->job : NULL;
}

double
lanes_next_time(const Lanes *lanes, double now)
{
    double next = INFINITY;
    for (int i = 0; i < lanes->count; i++)
        if (!has_run_long(&lanes->running[i], now))
            next = fmin(next, lanes->running[i].started + QUICK_SECONDS);
    return next;
}
