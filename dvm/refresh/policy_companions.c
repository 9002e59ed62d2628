/*
 * Which tables share a round. Those that are due on the same sources do, if each is expected to
 * take the fast path and very little time. One that then fails or is left out runs alone, until it
 * has taken the fast path again.
 */
#include <math.h>

#include "dvm/refresh/policy.h"

enum {
    MOST_COMPANIONS = 63 /* each holds about ten locks */
};

static const double LONGEST_SHARE = 0.005;
static const double LONGEST_ROUND = 0.1;

static bool
can_share(const Entry *entry)
{
    const RunState *state = &entry->state;
    return state->was_fast && state->cost <= LONGEST_SHARE && !state->failures && !state->retries &&
           !state->verification.awaits_refresh && !entry->immediate && !entry->parents.count &&
           !entry->suppliers.count;
}

static bool
share_source(const Entry *one, const Entry *other)
{
    for (int i = 0; i < one->sources.count; i++)
        if (list_find(&other->sources, one->sources.items[i]) >= 0)
            return true;
    return false;
}

/* One that only rests comes along, so that they fall into step. No reader waits for others. */
List
policy_companions(Arena *arena, const TableList *list, const Entry *subject, double now)
{
    List companions = {0};
    double seconds = subject->state.cost;
    for (int i = 0; can_share(subject) && i < list->attended.count; i++) {
        Entry *entry = list->attended.items[i];
        if (entry == subject || !can_share(entry) || entry->schema != subject->schema ||
            entry->state.due > now || isinf(policy_start_time(entry, now)) ||
            (policy_is_wanted(subject) && !policy_is_wanted(entry)) ||
            !share_source(entry, subject))
            continue;
        seconds += entry->state.cost;
        if (seconds > LONGEST_ROUND || companions.count == MOST_COMPANIONS)
            break;
        list_add(arena, &companions, entry);
    }
    return companions;
}
