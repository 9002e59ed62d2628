/* The policy's account of an entry that has work: when it may start, and why it is late. */
#include <math.h>

#include "dvm/commands/schedule.h"
#include "dvm/refresh/policy.h"

static const double DELAY_SECONDS = 3;

/* One that is overdue queues at the server behind quick rounds, which might never all be over. */
static bool
is_in_the_way(const Entry *ancestor, const Entry *entry, double now)
{
    const RunState *state = &ancestor->state;
    return (state->running || state->locked) && !policy_trails_one_parent(entry) &&
           !(policy_is_overdue(entry, now) && now < state->started + QUICK_SECONDS);
}

static bool
has_stuck_ancestor(const Entry *entry)
{
    for (int i = 0; !entry->immediate && i < entry->ancestors.count; i++) {
        const Entry *ancestor = entry->ancestors.items[i];
        if (ancestor->state.failures || policy_is_stuck(ancestor))
            return true;
    }
    return false;
}

static bool
has_busy_ancestor(const Entry *entry, double now)
{
    for (int i = 0; !entry->immediate && i < entry->ancestors.count; i++)
        if (is_in_the_way(entry->ancestors.items[i], entry, now))
            return true;
    return false;
}

double
policy_start_time(const Entry *entry, double now)
{
    const RunState *state = &entry->state;
    if (isinf(state->due) || state->running || state->locked || entry->frozen ||
        has_stuck_ancestor(entry) || has_busy_ancestor(entry, now))
        return INFINITY;
    return fmax(state->due, policy_is_wanted(entry) ? state->retry_after : state->rest_until);
}

double
policy_next_time(const TableList *list, double now)
{
    double next = list->next_sweep;
    for (int i = 0; i < list->attended.count; i++) {
        double start = policy_start_time(list->attended.items[i], now);
        next = start > now ? fmin(next, start) : next;
    }
    return next;
}

/* A table that goes by the clock keeps up as long as a refresh is over before the next is due. */
static bool
runs_too_long(const Entry *entry, double now)
{
    const RunState *state = &entry->state;
    double period = entry->follows ? 0 : schedule_period(entry->definition.schedule, fmin);
    return now - state->behind_since >
           fmax(DELAY_SECONDS, entry->polled && entry->follows ? POLL_SECONDS : period);
}

Delay
policy_delay(const Entry *entry, double now)
{
    const RunState *state = &entry->state;
    double since = state->running || state->retries ? state->behind_since : state->due;
    if (!entry->is_schema && !entry->frozen && state->failures && !state->recorded)
        return DELAY_FAILING;
    if (entry->is_schema || entry->frozen || state->failures || now - since < DELAY_SECONDS ||
        has_stuck_ancestor(entry))
        return DELAY_NONE;
    if (state->running && now - state->started >= DELAY_SECONDS)
        return runs_too_long(entry, now) ? DELAY_SLOW : DELAY_NONE;
    if (state->retries && state->outcome != OUTCOME_PREEMPTED)
        return state->outcome == OUTCOME_BLOCKED        ? DELAY_BLOCKED
               : state->outcome == OUTCOME_DISCONNECTED ? DELAY_DISCONNECTED
                                                        : DELAY_INTERRUPTED;
    if (state->running)
        return state->delay;
    if (state->locked || has_busy_ancestor(entry, now))
        return DELAY_BLOCKED;
    return now < state->rest_until ? DELAY_SLOW : DELAY_QUEUED;
}
