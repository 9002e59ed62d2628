/* The policy's part in a round: what goes into it, and how long its table rests afterwards. */
#include <math.h>
#include <string.h>

#include "dvm/refresh/pipeline.h"
#include "dvm/refresh/policy.h"

enum {
    RETRIES_PER_PATIENT_ONE = 3
};

static const double SHORTEST_REST = 0.01;
static const double LONGEST_REST = 16;
static const double REST_PER_SECOND = 2; /* so that one table takes about a third of a core */
static const double BURST_SECONDS = 2;   /* of rest that an idle table has saved up */
/* Under many writes it rests longer, to apply more at once. */
static const double ROWS_PER_REST = 4;
static const double MOST_RESTS = 12;
static const double LONGEST_EXTRA_REST = 0.1;

static const double FIRST_BACKOFF = 0.1;
static const double FIRST_RETRY = 0.005;
static const double LONGEST_RETRY = 1;
static const double LONGEST_AWAITED_RETRY = 0.1;
static const double UPKEEP_SECONDS = 1;

static void
add_table(Arena *arena, Round *round, Entry *entry)
{
    RoundTable *table = arena_make(arena, RoundTable);
    *table = (RoundTable){.definition = catalog_copy(arena, &entry->definition),
                          .slot = entry->slot,
                          .by_proxy = entry->by_proxy,
                          .compared = entry->state.compared,
                          .compare_due = round->started >= entry->state.compare_after};
    list_add(arena, &round->tables, table);
}

static void
plan_upkeep(Arena *arena, const TableList *list, Entry *schema, Round *round)
{
    round->is_upkeep = true;
    round->cleans_up = schema->needs_cleanup;
    schema->needs_cleanup = false;
    for (int i = 0; i < list->tables.count; i++) {
        Entry *table = list->tables.items[i];
        if (table->schema != schema || !table->state.untrimmed)
            continue;
        list_add(arena, &round->untrimmed, arena_strdup(arena, table->definition.prefix));
        if (table->state.backlog_exceeded)
            list_add(arena, &round->backlogged, arena_strdup(arena, table->definition.oid));
        table->state.untrimmed = false;
    }
}

static bool
has_polled_ancestor(const Entry *entry)
{
    for (int i = 0; i < entry->ancestors.count; i++)
        if (((Entry *)entry->ancestors.items[i])->polled)
            return true;
    return false;
}

/* Whether the server can tell, without refreshing them, that the table's ancestors are current. */
static bool
has_checkable_ancestors(const Entry *entry)
{
    for (int i = 0; i < entry->ancestors.count; i++) {
        const Entry *ancestor = entry->ancestors.items[i];
        if (ancestor->polled || ancestor->uses_clock || ancestor->by_proxy)
            return false;
    }
    return true;
}

/*
 * A table that only has to take up a polled ancestor's change leaves that alone, or two such tables
 * would take turns at recomputing it for ever. A slow one lets go of its ancestors first, if it
 * can.
 */
static void
plan_refresh(Arena *arena, Entry *entry, Round *round)
{
    bool trails = policy_trails_one_parent(entry);
    round->optimistic = !trails && entry->state.parent_changed && has_polled_ancestor(entry);
    round->apart =
        entry->derived || round->optimistic ||
        (entry->ancestors.count && policy_is_slow(entry) && has_checkable_ancestors(entry));
    round->basis = round->started;
    for (int i = 0; i < entry->suppliers.count; i++)
        round->basis = fmin(round->basis, ((Entry *)entry->suppliers.items[i])->state.fresh);

    bool alone = entry->immediate || trails || round->optimistic;
    if (alone)
        round->basis = policy_basis(entry, round->started);
    round->locks_ancestors = !alone && !round->apart;
    for (int i = 0; !alone && i < entry->ancestors.count; i++) {
        Entry *ancestor = entry->ancestors.items[i];
        add_table(arena, round, ancestor);
        if (round->locks_ancestors && !ancestor->state.locked++ && !ancestor->state.running)
            ancestor->state.started = round->started;
    }
    add_table(arena, round, entry);
    round->nowait = !entry->follows && round->tables.count == 1;
}

static void
note_start(Entry *entry, double now)
{
    RunState *state = &entry->state;
    if (!state->retries)
        state->behind_since = state->due;
    state->running = true;
    state->started = state->probed = now;
    state->due = INFINITY;
    state->written = state->parent_changed = state->unchecked = false;
}

Round
policy_start(Arena *arena, TableList *list, Entry *entry, double now)
{
    RunState *state = &entry->state;
    Round round = {.subject = catalog_copy(arena, &entry->definition), .started = now};
    /* Giving up would waste much work, or has not helped. */
    round.patient = policy_is_slow(entry) || state->last_seconds > QUICK_SECONDS ||
                    state->retries % RETRIES_PER_PATIENT_ONE == RETRIES_PER_PATIENT_ONE - 1 ||
                    (entry->ancestors.count && policy_is_overdue(entry, now));
    List companions = policy_companions(arena, list, entry, now);
    for (int i = 0; i < companions.count; i++) {
        add_table(arena, &round, companions.items[i]);
        note_start(companions.items[i], now);
    }
    if (entry->is_schema)
        plan_upkeep(arena, list, entry, &round);
    else
        plan_refresh(arena, entry, &round);
    round.is_joint = companions.count;
    round.locks_ancestors &= !round.is_joint;
    round.nowait |= round.is_joint;
    note_start(entry, now);
    return round;
}

bool
policy_delays_ancestors(const TableList *list, const Round *round, double now)
{
    const Entry *entry = round->locks_ancestors && now > round->started + QUICK_SECONDS
                             ? pipeline_find(list, round->subject.oid)
                             : NULL;
    for (int i = 0; entry && i < entry->ancestors.count; i++) {
        const Entry *ancestor = entry->ancestors.items[i];
        if (ancestor->follows && ancestor->state.due > round->started && ancestor->state.due <= now)
            return has_checkable_ancestors(entry);
    }
    return false;
}

static bool
is_in_round(const Round *round, const Entry *entry)
{
    for (int i = 0; i < round->tables.count; i++) {
        const RoundTable *table = round->tables.items[i];
        if (table->done && strcmp(table->definition.oid, entry->definition.oid) == 0)
            return true;
    }
    return false;
}

/* A recomputation may have changed no row, so a probe comes first after one. */
static void
pass_on_change(TableList *list, const Round *round, const Entry *entry)
{
    for (int i = 0; i < entry->children.count; i++) {
        Entry *child = entry->children.items[i];
        if (!child->follows || child->polled || child->immediate || is_in_round(round, child))
            continue;
        child->state.written = child->state.parent_changed = true;
        policy_attend(list, child);
        if (entry->incremental && !entry->polled)
            policy_make_due(list, child, round->started);
    }
}

static void
note_table(TableList *list, const Round *round, const RoundTable *table, bool is_subject)
{
    Entry *entry = pipeline_find(list, table->definition.oid);
    if (!entry)
        return;
    RunState *state = &entry->state;
    if (round->locks_ancestors && !is_subject && state->locked)
        state->locked--;
    if (!table->done)
        return;
    state->had_no_work = !table->changed;
    state->was_fast = table->was_fast;
    if (!table->trusts_keys && round->started >= list->valid_from) {
        state->compared = round->started;
        state->compare_after = round->started + list->compare_interval;
    }
    policy_advance(list, entry, round->basis);
    if (!entry->follows || entry->polled)
        policy_schedule(list, entry, round->started);
    else if (state->due <= round->started && !is_subject && !state->retries && !state->failures)
        state->due = INFINITY;
    if (table->changed) {
        state->active = round->started;
        policy_attend(list, entry);
        pass_on_change(list, round, entry);
    }
}

static double
rest_until(const Entry *entry, const Round *round, double seconds, double now)
{
    double rest = fmin(LONGEST_REST, fmax(SHORTEST_REST, seconds * REST_PER_SECOND));
    if (entry->is_schema)
        return now + fmax(rest, UPKEEP_SECONDS);
    /* One large change says little about the next. */
    if (seconds > QUICK_SECONDS && !policy_is_slow(entry))
        return now + SHORTEST_REST;
    double rests = fmin(MOST_RESTS, (double)round->rows / ROWS_PER_REST);
    if (rests > REST_PER_SECOND)
        return now + fmax(rest, fmin(LONGEST_EXTRA_REST, seconds * rests));
    return fmin(now + rest,
                fmax(entry->state.rest_until, round->started - BURST_SECONDS) + seconds + rest);
}

static double
doubled(double first, int times, double most)
{
    return fmin(most, ldexp(first, times < 30 ? times : 30));
}

static void
back_off(TableList *list, Entry *entry, const Round *round, double seconds, double now)
{
    RunState *state = &entry->state;
    double rest = fmin(LONGEST_REST, seconds * REST_PER_SECOND);
    if (round->outcome == OUTCOME_FAILED) {
        state->recorded = round->recorded || (state->failures && state->recorded);
        state->failures++;
        state->retries = 0;
        state->retry_after = now + rest;
        state->rest_until = now + fmax(rest, doubled(FIRST_BACKOFF, state->failures, LONGEST_REST));
        if (!entry->is_schema)
            policy_abandon(list, entry, round->started);
    } else {
        /* Time that went on waiting for a lock calls for no rest. */
        rest = policy_is_stuck(entry) && round->outcome != OUTCOME_BLOCKED ? rest : 0;
        state->retry_after = now + doubled(FIRST_RETRY, state->retries, LONGEST_AWAITED_RETRY);
        state->rest_until = now + fmax(rest, doubled(FIRST_RETRY, state->retries, LONGEST_RETRY));
        state->retries++;
    }
    if (entry->is_schema)
        state->rest_until = fmax(state->rest_until, now + FIRST_BACKOFF);
    entry->needs_cleanup |= round->cleans_up;
    state->due = INFINITY;
    policy_make_due(list, entry, now);
}

/* One slow refresh says little: the change may have been large, or the connection new to it. */
static void
note_cost(Entry *entry, double seconds)
{
    RunState *state = &entry->state;
    state->cost = entry->incremental ? fmin(seconds, state->last_seconds) : seconds;
    state->last_seconds = seconds;
}

/* All rest as if each had done the whole round's work. One that was left out goes again at once. */
static void
finish_joint(TableList *list, const Round *round, double seconds, double now)
{
    for (int i = 0; i < round->tables.count; i++) {
        const RoundTable *table = round->tables.items[i];
        Entry *entry = pipeline_find(list, table->definition.oid);
        if (!entry)
            continue;
        note_table(list, round, table, true);
        RunState *state = &entry->state;
        state->running = false;
        state->finished = now;
        state->was_fast = table->was_fast && seconds <= QUICK_SECONDS;
        if (table->done) {
            note_cost(entry, seconds / round->tables.count);
            state->rest_until = rest_until(entry, round, seconds, now);
        } else {
            state->rest_until = now;
            policy_make_due(list, entry, state->behind_since);
        }
        state->retry_after = now;
    }
}

void
policy_finish(TableList *list, const Round *round, double seconds, double now)
{
    if (round->is_joint) {
        finish_joint(list, round, seconds, now);
        return;
    }
    for (int i = 0; i < round->tables.count; i++)
        note_table(list, round, round->tables.items[i], i == round->tables.count - 1);
    Entry *entry = round->is_upkeep ? pipeline_find_schema(list, &round->subject)
                                    : pipeline_find(list, round->subject.oid);
    if (!entry)
        return;
    RunState *state = &entry->state;
    state->running = false;
    state->finished = now;
    state->outcome = round->outcome;
    state->preempted |= round->outcome == OUTCOME_PREEMPTED;
    if (round->outcome == OUTCOME_SUCCEEDED || round->outcome == OUTCOME_FAILED) {
        state->preempted = false;
        note_cost(entry, seconds);
    }
    if (round->outcome != OUTCOME_SUCCEEDED) {
        back_off(list, entry, round, seconds, now);
        return;
    }
    state->failures = state->retries = 0;
    state->rest_until = rest_until(entry, round, seconds, now);
    state->retry_after = now;
}
