/* Decides when each entry of the agenda runs. */
#include "dvm/refresh/pacing.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    FEW_HINTS = 4 /* with no more, tables are refreshed unasked */
};

static const double SHORTEST_REST = 0.01;
static const double REST_PER_SECOND = 2; /* so that one table takes at most a third of a core */
static const double BURST_SECONDS = 2;   /* of rest that an idle table has saved up */
static const double ROWS_PER_REST =
    4; /* under many writes it rests longer, to apply more at once */
static const double MOST_RESTS = 12;
static const double LONGEST_EXTRA_REST = 0.1;
static const double LONGEST_BACKOFF = 16;
static const double RETRY_SECONDS = 0.005;
static const double TIDY_SECONDS = 1;

static bool
is_wanted(const Entry *entry)
{
    return entry->is.goal > entry->is.fresh;
}

bool
pacing_is_urgent(const Entry *entry)
{
    return is_wanted(entry) && pacing_basis(entry, INFINITY) >= entry->is.goal;
}

static double
least_fresh(const List *entries, double now)
{
    for (int i = 0; i < entries->count; i++)
        now = fmin(now, ((Entry *)entries->items[i])->is.fresh);
    return now;
}

double
pacing_basis(const Entry *entry, double now)
{
    return least_fresh(&entry->ancestors, least_fresh(&entry->suppliers, now));
}

void
pacing_advance(Agenda *agenda, Freshness *freshness, Entry *entry, double moment)
{
    moment = entry->is.fresh = fmax(entry->is.fresh, moment);
    for (int i = 0; agenda->tables.count > TABLE_SLOTS && i < agenda->tables.count; i++) {
        const Entry *other = agenda->tables.items[i];
        if (other->slot == entry->slot && other->awaited)
            moment = fmin(moment, other->is.fresh);
    }
    freshness_post_progress(freshness, entry->slot, moment, false);
}

/* Lets go of the readers of a table and of its followers. */
static void
give_up(Agenda *agenda, Freshness *freshness, const Entry *entry, double moment)
{
    for (int i = 0; i < agenda->tables.count; i++) {
        Entry *follower = agenda->tables.items[i];
        if (!tables_has(&entry->followers, follower->slot))
            continue;
        freshness_post_progress(freshness, follower->slot, moment, true);
        follower->is.goal = 0;
        follower->is.wanted = follower->is.wanted > moment ? follower->is.wanted : 0;
    }
}

/* A goal stays put until it is reached, or a stream of readers would keep a dependent waiting. */
static void
set_goal(Agenda *agenda, Freshness *freshness, Entry *entry, double now)
{
    Standing *is = &entry->is;
    if (!is_wanted(entry) && is->wanted > is->fresh) {
        is->goal = is->wanted;
        for (int i = 0; i < entry->ancestors.count; i++) {
            Standing *ancestor = &((Entry *)entry->ancestors.items[i])->is;
            ancestor->wanted = fmax(ancestor->wanted, is->goal);
            ancestor->goal = ancestor->goal > ancestor->fresh ? ancestor->goal : ancestor->wanted;
        }
        for (int i = 0; i < entry->suppliers.count; i++) {
            Standing *supplier = &((Entry *)entry->suppliers.items[i])->is;
            supplier->wanted = fmax(supplier->wanted, is->goal);
        }
    }
    if (is_wanted(entry) && (entry->frozen || (is->failures && now + SHORTEST_REST < is->cooled)))
        give_up(agenda, freshness, entry, now);
}

void
pacing_take_events(Agenda *agenda, Freshness *freshness, const Events *events)
{
    int hints = 0;
    EACH_SLOT(slot, &events->written)
        hints++;
    for (int i = 0; i < agenda->tables.count; i++) {
        Entry *entry = agenda->tables.items[i];
        Standing *is = &entry->is;
        is->unchecked |= events->defines;
        if (tables_has(&events->wanted, entry->slot))
            is->wanted = fmax(is->wanted, freshness_wanted(freshness, entry->slot));
        set_goal(agenda, freshness, entry, events->time);
        if (!entry->follows || entry->polled)
            continue;
        bool written = tables_has(&events->written, entry->slot);
        is->hinted |= written && !entry->derived;
        if (tables_has(&events->uncaptured_at, entry->slot) ||
            (entry->by_proxy && !is->running && (!is->compared || events->time >= is->recompare)) ||
            (written && hints <= FEW_HINTS && !is->in_vain && !entry->immediate &&
             !entry->parents.count))
            is->due = fmin(is->due, events->time);
    }
}

/* A lone parent that follows commits keeps up by itself, so it is not refreshed with the table. */
static bool
trails_one_parent(const Entry *entry)
{
    return entry->derived && entry->follows && entry->parents.count == 1;
}

double
pacing_start_time(const Entry *entry)
{
    for (int i = 0; !entry->immediate && i < entry->ancestors.count; i++) {
        const Entry *ancestor = entry->ancestors.items[i];
        if (ancestor->is.failures || (ancestor->is.running && !trails_one_parent(entry)))
            return INFINITY;
    }
    if (entry->is.running || entry->frozen)
        return INFINITY;
    return fmax(entry->is.due, is_wanted(entry) ? entry->is.cooled : entry->is.rested);
}

Entry *
pacing_next(const Agenda *agenda, double now)
{
    Entry *next = NULL;
    for (int i = 0; i < agenda->tables.count + agenda->homes.count; i++) {
        Entry *entry = i < agenda->tables.count ? agenda->tables.items[i]
                                                : agenda->homes.items[i - agenda->tables.count];
        if (entry->is.due <= now && pacing_start_time(entry) <= now &&
            (!next || is_wanted(entry) > is_wanted(next) ||
             (is_wanted(entry) == is_wanted(next) && entry->is.due < next->is.due)))
            next = entry;
    }
    return next;
}

static void
add_part(Arena *arena, Freshness *freshness, const Entry *entry, double now, Task *task)
{
    Part *part = arena_make(arena, Part);
    bool uncaptured_at =
        entry->by_proxy && freshness_has_uncaptured(freshness, entry->slot, entry->is.compared);
    *part = (Part){.definition = catalog_copy(arena, &entry->definition),
                   .slot = entry->slot,
                   .compared = entry->is.compared};
    part->trusts_keys = entry->by_proxy && !uncaptured_at && now < entry->is.recompare;
    part->periodic = entry->by_proxy && !uncaptured_at && !part->trusts_keys;
    list_add(arena, &task->parts, part);
}

Task
pacing_start(Arena *arena, Agenda *agenda, Freshness *freshness, Entry *entry, double now)
{
    Task task = {.definition = catalog_copy(arena, &entry->definition),
                 .tidies = entry->is_home,
                 .sweeps = entry->sweeps,
                 .apart = entry->derived,
                 .hurried = !entry->follows,
                 .basis = least_fresh(&entry->suppliers, now)};
    Standing *is = &entry->is;
    is->running = true;
    is->due = INFINITY;
    is->hinted = is->unprobed = is->unchecked = entry->sweeps = false;
    for (int i = 0; entry->is_home && i < agenda->tables.count; i++) {
        Entry *table = agenda->tables.items[i];
        if (table->is.untrimmed && agenda_find_home(agenda, &table->definition) == entry) {
            list_add(arena, &task.stems, arena_strdup(arena, table->definition.stem));
            if (table->is.swamped)
                list_add(arena, &task.swamped, arena_strdup(arena, table->definition.oid));
            table->is.untrimmed = false;
        }
    }
    bool alone = entry->immediate || trails_one_parent(entry);
    for (int i = 0; !alone && i < entry->ancestors.count; i++)
        add_part(arena, freshness, entry->ancestors.items[i], now, &task);
    if (alone)
        task.basis = pacing_basis(entry, now);
    if (!entry->is_home)
        add_part(arena, freshness, entry, now, &task);
    return task;
}

static void
note_part(Agenda *agenda, Freshness *freshness, const Worker *worker, const Part *part)
{
    Entry *entry = agenda_find(agenda, part->definition.oid);
    if (!entry || !part->done)
        return;
    Standing *is = &entry->is;
    is->in_vain = !part->changed;
    if (!part->trusts_keys) {
        is->compared = worker->started;
        is->recompare = worker->started + worker->watcher->scheduler->settings->compare_interval;
    }
    pacing_advance(agenda, freshness, entry, worker->task.basis);
    if (!entry->follows || entry->polled)
        agenda_schedule(entry, worker->seconds);
    if (part->changed)
        is->active = worker->started;
    for (int i = 0; part->changed && i < entry->children.count; i++) {
        Entry *child = entry->children.items[i];
        bool included = false;
        for (int j = 0; j < worker->task.parts.count; j++)
            included |= ((Part *)worker->task.parts.items[j])->slot == child->slot;
        if (child->follows && !child->polled && !child->immediate && !included)
            child->is.due = fmin(child->is.due, worker->started);
        child->is.hinted |= included && worker->outcome != JOB_SUCCEEDED;
    }
}

static double
rest_until(const Entry *entry, const Worker *worker, double now)
{
    double seconds = worker->seconds;
    double rest = fmax(SHORTEST_REST, seconds * REST_PER_SECOND);
    if (entry->is_home)
        return now + fmax(rest, TIDY_SECONDS);
    double rests = fmin(MOST_RESTS, (double)worker->task.rows / ROWS_PER_REST);
    if (rests > REST_PER_SECOND)
        return now + fmax(rest, fmin(LONGEST_EXTRA_REST, seconds * rests));
    return fmin(now + rest,
                fmax(entry->is.rested, worker->started - BURST_SECONDS) + seconds + rest);
}

void
pacing_finish(Agenda *agenda, Freshness *freshness, const Worker *worker)
{
    double now = clock_now();
    const Task *task = &worker->task;
    for (int i = 0; i < task->parts.count; i++)
        note_part(agenda, freshness, worker, task->parts.items[i]);
    Entry *entry = task->tidies ? agenda_find_home(agenda, &task->definition)
                                : agenda_find(agenda, task->definition.oid);
    if (!entry)
        return;
    Standing *is = &entry->is;
    double rest = worker->seconds * REST_PER_SECOND;
    is->running = false;
    is->rested = rest_until(entry, worker, now);
    is->cooled = now;
    if (worker->outcome == JOB_SUCCEEDED) {
        is->failures = 0;
        return;
    }
    if (worker->outcome == JOB_FAILED && !is->failures++)
        log_write(LOG_WARNING, "%s %s in database %s failed with SQLSTATE %s",
                  entry->is_home ? "tidying schema" : "refreshing", entry->definition.name,
                  worker->watcher->database, worker->error.sqlstate);
    if (worker->outcome == JOB_FAILED && !entry->is_home)
        give_up(agenda, freshness, entry, worker->started);
    is->due = now;
    is->cooled = now + (worker->outcome == JOB_FAILED ? rest : RETRY_SECONDS);
    is->rested = fmax(is->rested, now + fmin(LONGEST_BACKOFF, ldexp(0.1, is->failures)));
    entry->sweeps |= task->sweeps;
}
