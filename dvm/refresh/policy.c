/*
 * Keeps track of which entries have work and what readers wait for. Rounds are in policy_rounds.c.
 */
#include "dvm/refresh/policy.h"

#include <math.h>
#include <string.h>

#include "dvm/commands/schedule.h"
#include "dvm/refresh/pipeline.h"

enum {
    FEW_WRITES = 4, /* with more tables written, a probe comes first, unless they share a round */
    STUCK_RETRIES = 3
};

static const double SWEEP_SECONDS = 1;
static const double LIVELY_SECONDS = 10;
static const double OVERDUE_SECONDS = 1;
static const double SHORT_WAIT =
    0.01; /* a reader sits out this much of a failing table's back-off */

static bool
follows_writes(const Entry *entry)
{
    return entry->follows && !entry->polled;
}

static bool
is_manual(const Entry *entry)
{
    return !entry->follows && strcmp(entry->definition.schedule, "manual") == 0;
}

bool
policy_is_wanted(const Entry *entry)
{
    return entry->state.goal > entry->state.fresh;
}

bool
policy_is_lively(const Entry *entry, double now)
{
    return entry->state.active && now <= entry->state.active + LIVELY_SECONDS;
}

bool
policy_is_slow(const Entry *entry)
{
    return entry->state.preempted || entry->state.cost > QUICK_SECONDS ||
           !(entry->compiled || entry->is_schema);
}

bool
policy_is_stuck(const Entry *entry)
{
    return entry->state.retries >= STUCK_RETRIES;
}

bool
policy_is_overdue(const Entry *entry, double now)
{
    return now > fmax(entry->state.due, entry->state.rest_until) + OVERDUE_SECONDS;
}

/* A lone parent that follows commits keeps up by itself, so it is not refreshed with the table. */
bool
policy_trails_one_parent(const Entry *entry)
{
    return entry->derived && entry->follows && entry->parents.count == 1;
}

void
policy_attend(TableList *list, Entry *entry)
{
    if (!entry->attended)
        list_add(list->arena, &list->attended, entry);
    entry->attended = true;
}

void
policy_make_due(TableList *list, Entry *entry, double moment)
{
    entry->state.due = fmin(entry->state.due, moment);
    policy_attend(list, entry);
}

/* Sets when a table that goes by the clock is next due. */
void
policy_schedule(TableList *list, Entry *entry, double refreshed_at)
{
    double due =
        schedule_next(entry->definition.schedule, refreshed_at + list->epoch) - list->epoch;
    entry->state.due = entry->follows ? fmin(due, refreshed_at + POLL_SECONDS) : due;
    if (entry->state.due < list->next_sweep)
        policy_attend(list, entry);
}

static void
adopt_table(Entry *entry, const Entry *known, double now)
{
    RunState *state = &entry->state;
    *state = known ? known->state
                   : (RunState){.due = INFINITY, .unchecked = true, .verification.time = now};
    if (known && strcmp(known->definition.schedule, entry->definition.schedule) != 0 &&
        !state->failures && !state->retries)
        state->due = INFINITY;
    if (follows_writes(entry) && state->due > now)
        state->due = INFINITY; /* it went by the clock until now */
    if (!entry->compiled && !is_manual(entry))
        state->due = fmin(state->due, now);
    if (known && known->frozen && state->due < now)
        state->due = state->behind_since = now;
    /* Whatever changed the catalog may have mended it. */
    state->rest_until = fmin(state->rest_until, state->retry_after + 1);
}

static bool
is_indifferent(const TableList *list, int slot)
{
    for (const Entry *entry = list->slots[slot]; entry; entry = entry->next_in_slot)
        if (follows_writes(entry) && !entry->derived && !entry->frozen &&
            !(entry->attended &&
              (entry->state.running || entry->state.written || !isinf(entry->state.due))))
            return false;
    return true;
}

void
policy_adopt(TableList *list, const TableList *old, double now)
{
    for (int i = 0; i < list->tables.count; i++) {
        Entry *entry = list->tables.items[i];
        adopt_table(entry, pipeline_find(old, entry->definition.oid), now);
        tables_add(&list->advanced, entry->slot);
        if (is_indifferent(list, entry->slot))
            tables_add(&list->indifferent, entry->slot);
    }
    for (int i = 0; i < list->schemas.count; i++) {
        Entry *schema = list->schemas.items[i];
        const Entry *known = pipeline_find_schema(old, &schema->definition);
        schema->state = known ? known->state : (RunState){.due = INFINITY};
        if (schema->needs_cleanup)
            schema->state.due = fmin(schema->state.due, now);
    }
    list->epoch = old->epoch;
    list->compare_interval = old->compare_interval;
    list->last_commit = old->last_commit;
    list->valid_from = old->valid_from;
    list->probe_cursor = old->probe_cursor;
    list->next_quiet_probe = old->next_quiet_probe;
}

void
policy_note_commit(TableList *list, double now)
{
    list->last_commit = now;
    if (isinf(list->next_quiet_probe))
        list->next_quiet_probe = now;
}

void
policy_distrust(TableList *list, double now)
{
    policy_note_commit(list, now);
    list->valid_from = now;
    list->next_sweep = 0;
    for (int i = 0; i < list->tables.count; i++) {
        Entry *entry = list->tables.items[i];
        entry->state.fresh = entry->state.compared = 0;
        entry->state.unchecked = true;
        entry->state.delay = DELAY_NONE;
        tables_add(&list->advanced, entry->slot);
    }
}

void
policy_note_writes(TableList *list, const Tables *written, double now)
{
    int count = 0;
    EACH_SLOT(slot, written)
        count++;
    EACH_SLOT(slot, written) {
        for (Entry *entry = list->slots[slot]; entry; entry = entry->next_in_slot) {
            if (!follows_writes(entry) || entry->derived)
                continue;
            entry->state.written = true;
            policy_attend(list, entry);
            if ((count <= FEW_WRITES || entry->state.was_fast) && !entry->state.had_no_work &&
                !entry->immediate && !entry->parents.count && !entry->suppliers.count)
                policy_make_due(list, entry, now);
        }
    }
}

void
policy_note_uncaptured(TableList *list, const Tables *tables, double now)
{
    EACH_SLOT(slot, tables)
        for (Entry *entry = list->slots[slot]; entry; entry = entry->next_in_slot)
            if (follows_writes(entry))
                policy_make_due(list, entry, now);
}

void
policy_note_migration(TableList *list)
{
    for (int i = 0; i < list->tables.count; i++)
        ((Entry *)list->tables.items[i])->state.unchecked = true;
}

static void
want(TableList *list, Entry *entry, double moment)
{
    entry->state.wanted = fmax(entry->state.wanted, moment);
    policy_attend(list, entry);
}

void
policy_note_reader(TableList *list, int slot, double moment)
{
    for (Entry *entry = list->slots[slot]; entry; entry = entry->next_in_slot)
        if (entry->awaited)
            want(list, entry, moment);
}

void
policy_note_progress(TableList *list, Entry *entry, const Progress *progress, double read_at)
{
    RunState *state = &entry->state;
    bool refreshed = state->version != progress->version;
    state->version = progress->version;
    state->backlog_exceeded = progress->backlog_exceeded;
    state->untrimmed |= refreshed || state->backlog_exceeded;
    if (state->untrimmed && entry->schema)
        policy_make_due(list, entry->schema, read_at);
    state->full_seconds = progress->full_seconds;
    if (!entry->incremental)
        state->cost = progress->full_seconds;
    if (!isnan(progress->compared_at))
        state->compare_after = progress->compared_at + list->compare_interval;
    if (state->running || state->locked || read_at < fmax(state->started, state->finished))
        return;

    /* Someone else's refresh has succeeded, so the cause of the back-off is gone. */
    if (refreshed && !progress->failed && (state->failures || state->retries)) {
        state->failures = state->retries = 0;
        state->rest_until = state->retry_after = 0;
    }
    if (state->failures || state->retries)
        return;
    if (progress->unfilled && !is_manual(entry))
        policy_make_due(list, entry, read_at);
    else if (!isnan(progress->refreshed_at) && !follows_writes(entry) &&
             (refreshed || state->due > read_at))
        policy_schedule(list, entry, progress->refreshed_at);
}

void
policy_advance(TableList *list, Entry *entry, double moment)
{
    if (moment <= entry->state.fresh || moment < list->valid_from)
        return;
    entry->state.fresh = moment;
    tables_add(&list->advanced, entry->slot);
}

double
policy_slot_fresh(const TableList *list, int slot)
{
    double fresh = INFINITY;
    for (const Entry *entry = list->slots[slot]; entry; entry = entry->next_in_slot)
        if (entry->awaited)
            fresh = fmin(fresh, entry->state.fresh);
    return isinf(fresh) ? 0 : fresh;
}

static double
least_fresh(const List *entries, double now)
{
    for (int i = 0; i < entries->count; i++)
        now = fmin(now, ((Entry *)entries->items[i])->state.fresh);
    return now;
}

double
policy_basis(const Entry *entry, double now)
{
    return least_fresh(&entry->ancestors, least_fresh(&entry->suppliers, now));
}

/* Lets go of the readers of a table and of its followers. */
void
policy_abandon(TableList *list, const Entry *entry, double moment)
{
    tables_join(&list->abandoned, &entry->followers);
    list->abandoned_at = fmax(list->abandoned_at, moment);
    EACH_SLOT(slot, &entry->followers) {
        for (Entry *follower = list->slots[slot]; follower; follower = follower->next_in_slot) {
            follower->state.goal = 0;
            follower->state.wanted = follower->state.wanted > moment ? follower->state.wanted : 0;
        }
    }
}

/* A goal stays put until it is reached, or a stream of readers would keep a dependent waiting. */
static void
set_goal(TableList *list, Entry *entry, double now)
{
    RunState *state = &entry->state;
    if (!policy_is_wanted(entry) && state->wanted > state->fresh) {
        state->goal = state->wanted;
        int ancestors = entry->ancestors.count;
        for (int i = 0; i < ancestors + entry->suppliers.count; i++) {
            Entry *input =
                i < ancestors ? entry->ancestors.items[i] : entry->suppliers.items[i - ancestors];
            want(list, input, state->goal);
            set_goal(list, input, now);
        }
    }
    if (policy_is_wanted(entry) &&
        (entry->frozen || (state->failures && now + SHORT_WAIT < state->retry_after)))
        policy_abandon(list, entry, now);
}

static void
sweep_entries(TableList *list, const List *entries, double now)
{
    for (int i = 0; i < entries->count; i++) {
        Entry *entry = entries->items[i];
        RunState *state = &entry->state;
        if (entry->by_proxy && follows_writes(entry) && !state->running && !state->locked &&
            (!state->compared || now >= state->compare_after))
            state->due = fmin(state->due, now);
        entry->attended = false;
        if (state->running || state->written || state->due < list->next_sweep || state->delay ||
            state->failures || state->wanted > state->fresh || policy_is_lively(entry, now))
            policy_attend(list, entry);
    }
}

void
policy_tick(TableList *list, double now)
{
    if (now >= list->next_sweep) {
        list->next_sweep = now + SWEEP_SECONDS;
        list->next_quiet_probe = isinf(list->next_quiet_probe) ? now : list->next_quiet_probe;
        list->attended.count = 0;
        sweep_entries(list, &list->tables, now);
        sweep_entries(list, &list->schemas, now);
    }
    for (int i = 0; i < list->attended.count; i++)
        set_goal(list, list->attended.items[i], now);
}

Tables
policy_indifferent(const TableList *list)
{
    Tables slots = list->indifferent;
    for (int i = 0; i < list->attended.count; i++) {
        const Entry *entry = list->attended.items[i];
        if (!entry->is_schema && is_indifferent(list, entry->slot))
            tables_add(&slots, entry->slot);
    }
    return slots;
}
