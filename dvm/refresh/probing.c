/* Tables that are in use are probed after every commit, and the others a few at a time, in turn. */
#include "dvm/refresh/probing.h"

#include <math.h>
#include <string.h>

#include "dvm/refresh/pipeline.h"

enum {
    LARGEST_PROBE = 64,
    LARGEST_QUIET_PROBE = 8
};

static const double QUIET_REST_PER_SECOND = 15;
/* The clock and the catalog are looked at no more often than this, unless a reader waits. */
static const double CHECK_SECONDS = 1;
static const double UNPROBED_SECONDS = 10;

/* Whether a reader waits for a table, and its parents have come far enough for that. */
static bool
is_urgent(const Entry *entry)
{
    return policy_is_wanted(entry) && policy_basis(entry, INFINITY) >= entry->state.goal;
}

static double
check_time(const Entry *entry)
{
    return entry->state.unchecked || entry->uses_clock ? entry->state.checked + CHECK_SECONDS
                                                       : INFINITY;
}

static bool
is_quiet(const Entry *entry, double now)
{
    return !entry->state.written && !is_urgent(entry) &&
           (entry->derived || !policy_is_lively(entry, now));
}

static double
probe_time(const TableList *list, const Entry *entry)
{
    const RunState *state = &entry->state;
    if (!entry->follows || entry->polled || entry->frozen || state->running || !isinf(state->due))
        return INFINITY;
    if (is_urgent(entry))
        return state->goal;
    for (int i = 0; !state->written && i < entry->ancestors.count; i++) {
        const RunState *ancestor = &((Entry *)entry->ancestors.items[i])->state;
        if (ancestor->running || ancestor->due <= list->last_commit)
            return INFINITY;
    }
    /* It is asked during a long rest too, so that it is known to be behind. */
    double rested = fmin(state->rest_until, state->finished + CHECK_SECONDS);
    if (state->probed < state->unprobed_until)
        rested = fmax(rested, state->probed + CHECK_SECONDS);
    bool unprobed = state->written || state->probed < list->last_commit;
    return fmax(rested, unprobed ? state->probed : check_time(entry));
}

double
probing_next_time(const TableList *list, double now)
{
    double next = list->next_quiet_probe;
    for (int i = 0; i < list->attended.count; i++) {
        const Entry *entry = list->attended.items[i];
        if (!entry->is_schema && !is_quiet(entry, now))
            next = fmin(next, probe_time(list, entry));
    }
    return list->any_follows ? next : INFINITY;
}

static void
add_question(Arena *arena, TableList *list, Probe *probe, Entry *entry)
{
    RunState *state = &entry->state;
    double now = probe->started;
    bool urgent = is_urgent(entry);
    bool checks = urgent || now >= check_time(entry);
    Question *question = arena_make(arena, Question);
    *question = (Question){.oid = arena_strdup(arena, entry->definition.oid),
                           .checks_catalog = checks && (state->unchecked || urgent),
                           .checks_clock = checks,
                           .basis = checks || !state->unchecked ? policy_basis(entry, now) : 0};
    state->written = false;
    state->probed = now;
    state->unchecked &= !checks;
    state->checked = checks ? now : state->checked;
    if (now < state->unprobed_until) {
        policy_make_due(list, entry, now);
        return;
    }
    if (!probe->questions.count)
        probe->first = catalog_copy(arena, &entry->definition);
    list_add(arena, &probe->questions, question);
}

static bool
can_join(const Entry *entry, const Entry *first)
{
    return !entry->state.probes_alone && !first->state.probes_alone &&
           strcmp(entry->definition.owner, first->definition.owner) == 0;
}

/* The one that has waited longest decides whose tables are asked about. */
static void
ask_lively(Arena *arena, TableList *list, Probe *probe)
{
    double now = probe->started;
    List ready = {0};
    Entry *first = NULL;
    for (int i = 0; i < list->attended.count; i++) {
        Entry *entry = list->attended.items[i];
        if (entry->is_schema || is_quiet(entry, now) || probe_time(list, entry) > now)
            continue;
        list_add(arena, &ready, entry);
        if (!first || entry->state.probed < first->state.probed)
            first = entry;
    }
    if (!first)
        return;
    add_question(arena, list, probe, first);
    for (int i = 0; i < ready.count && probe->questions.count < LARGEST_PROBE; i++)
        if (ready.items[i] != first && can_join(ready.items[i], first))
            add_question(arena, list, probe, ready.items[i]);
}

static void
ask_quiet(Arena *arena, TableList *list, Probe *probe)
{
    const List *tables = &list->tables;
    const Entry *first = NULL;
    probe->is_quiet = true;
    for (int i = 0; i < tables->count && probe->questions.count < LARGEST_QUIET_PROBE; i++) {
        Entry *entry = tables->items[list->probe_cursor % tables->count];
        if (probe_time(list, entry) <= probe->started) {
            if (first && !can_join(entry, first))
                break;
            first = first ? first : entry;
            add_question(arena, list, probe, entry);
        }
        list->probe_cursor = (list->probe_cursor + 1) % tables->count;
    }
    /* With nothing to ask, it waits for the next commit or sweep. */
    list->next_quiet_probe = first ? probe->started : INFINITY;
}

Probe
probing_start(Arena *arena, TableList *list, double now)
{
    Probe probe = {.started = now};
    /* A stream of questions about the others must not keep the quiet tables waiting for ever. */
    if (now < list->next_quiet_probe + CHECK_SECONDS / 10)
        ask_lively(arena, list, &probe);
    if (!probe.questions.count && now >= list->next_quiet_probe)
        ask_quiet(arena, list, &probe);
    return probe;
}

/*
 * A probe can fail because of one table, whose log is locked or whose clock condition is slow. So
 * each is then asked alone. Where that fails too, as without the TEMP privilege, a refresh finds
 * out.
 */
static void
note_no_answer(TableList *list, const Probe *probe, Entry *entry, const Question *question)
{
    RunState *state = &entry->state;
    state->unchecked |= question->checks_catalog;
    if (state->probes_alone) {
        state->unprobed_until = probe->started + UNPROBED_SECONDS;
        policy_make_due(list, entry, probe->started);
    }
    state->probes_alone = state->written = true;
    state->checked = 0;
    policy_attend(list, entry);
}

void
probing_finish(TableList *list, const Probe *probe, bool answered, double now)
{
    if (probe->is_quiet && probe->questions.count)
        list->next_quiet_probe =
            now + fmin(CHECK_SECONDS, (now - probe->started) * QUIET_REST_PER_SECOND);
    for (int i = 0; i < probe->questions.count; i++) {
        const Question *question = probe->questions.items[i];
        Entry *entry = pipeline_find(list, question->oid);
        if (!entry)
            continue;
        RunState *state = &entry->state;
        if (!answered) {
            note_no_answer(list, probe, entry, question);
            continue;
        }
        state->probes_alone = false;
        if (!question->has_work) {
            state->parent_changed &= state->written;
            policy_advance(list, entry, question->basis);
        } else if (!state->running || state->started < probe->started) {
            policy_make_due(list, entry, probe->started);
        }
    }
}
