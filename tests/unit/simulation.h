/* The scheduling policy, driven by a simulated clock against a model of a server. */
#ifndef TESTS_UNIT_SIMULATION_H
#define TESTS_UNIT_SIMULATION_H

#include <math.h>
#include <stdlib.h>

#include "dvm/refresh/lanes.h"
#include "dvm/refresh/pipeline.h"
#include "dvm/refresh/probing.h"
#include "tests/unit/unit.h"

enum {
    WORKERS = 4,
    MOST_TABLES = 2100
};

static const double STEP = 0.001;
static const double START = 1000;

/* What the server knows of a stream table. */
typedef struct Model {
    Entry *entry;
    double seconds;  /* that a refresh with work takes */
    Outcome outcome; /* of each refresh */
    bool is_fast;    /* it takes the fast path */
    int pending;     /* changes in its logs */
    int rounds;      /* that it was the subject of */
    int refreshes;   /* that had work */
    int preemptions;
    int probes;
} Model;

typedef struct Simulated {
    Round round;
    double ends;
} Simulated;

static struct {
    double now;
    TableList *list;
    Lanes lanes;
    Model models[MOST_TABLES];
    Probe probe; /* the one in progress, if it has questions */
    int most_running;
} world;

static Model *
model_of(const char *oid)
{
    return &world.models[strtol(oid, NULL, 10)];
}

/* It reads an ordinary table, until it is told otherwise. */
static Model *
add(const char *schedule, double seconds)
{
    if (!world.list || world.now) {
        memset(&world, 0, sizeof world);
        world.list = arena_make(arena, TableList);
        world.list->arena = arena;
    }
    int number = world.list->tables.count;
    Entry *entry = arena_make(arena, Entry);
    entry->definition = catalog_copy(
        arena, &(Definition){.oid = arena_printf(arena, "%d", number), .schedule = schedule});
    entry->incremental = entry->compiled = true;
    list_add(arena, &entry->sources, "99999");
    list_add(arena, &world.list->tables, entry);
    world.models[number] = (Model){entry, .seconds = seconds};
    return &world.models[number];
}

static Model *
add_recomputed(const char *schedule, double seconds)
{
    Model *model = add(schedule, seconds);
    model->entry->incremental = false;
    model->entry->polled = true;
    model->entry->keeps_own_schedule = strcmp(schedule, "manual") != 0;
    return model;
}

static Model *
reading(Model *model, const Model *parent)
{
    list_add(arena, &model->entry->sources, parent->entry->definition.oid);
    return model;
}

/* Every table has just been refreshed. */
static void
begin(void)
{
    const TableList *none = arena_make(arena, TableList);
    world.now = START;
    world.lanes = lanes_new(arena, WORKERS);
    pipeline_link(world.list, none);
    policy_adopt(world.list, none, START);
    for (int i = 0; i < world.list->tables.count; i++) {
        Progress progress = {1, .refreshed_at = START, .compared_at = NAN};
        policy_note_progress(world.list, world.models[i].entry, &progress, START);
    }
}

static void
write_directly(Model *model)
{
    model->pending++;
    policy_note_commit(world.list, world.now);
}

static void
write_through_proxy(Model *model)
{
    write_directly(model);
    policy_note_writes(world.list, &model->entry->followers, world.now);
}

static void
start_round(Entry *entry)
{
    Simulated *job = arena_make(arena, Simulated);
    lanes_enter(&world.lanes, entry, job, world.now);
    job->round = policy_start(arena, world.list, entry, world.now);
    Model *subject = model_of(entry->definition.oid);
    subject->rounds++;
    job->round.outcome = subject->outcome;
    job->ends = world.now + STEP;
    for (int i = 0; i < job->round.tables.count; i++) {
        RoundTable *table = job->round.tables.items[i];
        const Model *model = model_of(table->definition.oid);
        table->changed = model->pending || model->entry->polled;
        job->ends += table->changed ? model->seconds : 0;
    }
    if (subject->outcome == OUTCOME_BLOCKED)
        job->ends = world.now + (job->round.patient ? 0.25 : 0.05);
}

static void
apply(const Round *round, RoundTable *table)
{
    Model *model = model_of(table->definition.oid);
    table->done = true;
    table->was_fast = model->is_fast;
    model->pending = 0;
    model->refreshes += table->changed;
    for (int i = 0; table->changed && i < model->entry->children.count; i++)
        model_of(((Entry *)model->entry->children.items[i])->definition.oid)->pending++;
    if (table->changed || round->tables.count > 1)
        policy_note_commit(world.list, world.now);
}

static void
end_round(Simulated *job)
{
    Round *round = &job->round;
    for (int i = 0; round->outcome == OUTCOME_SUCCEEDED && i < round->tables.count; i++)
        apply(round, round->tables.items[i]);
    lanes_leave(&world.lanes, job);
    policy_finish(world.list, round, world.now - round->started, world.now);
}

static void
preempt(Simulated *job)
{
    model_of(job->round.subject.oid)->preemptions++;
    job->round.outcome = OUTCOME_PREEMPTED;
    end_round(job);
}

/* A probe takes one step. */
static void
probe(void)
{
    if (world.probe.questions.count)
        probing_finish(world.list, &world.probe, true, world.now);
    world.probe = (Probe){0};
    if (probing_next_time(world.list, world.now) <= world.now)
        world.probe = probing_start(arena, world.list, world.now);
    for (int i = 0; i < world.probe.questions.count; i++) {
        Question *question = world.probe.questions.items[i];
        question->has_work = model_of(question->oid)->pending;
        model_of(question->oid)->probes++;
    }
}

static void
step(void)
{
    Lanes *lanes = &world.lanes;
    world.now += STEP;
    for (int i = lanes->count - 1; i >= 0; i--) {
        Simulated *job = lanes->running[i].job;
        if (job->ends <= world.now)
            end_round(job);
        else if (policy_delays_ancestors(world.list, &job->round, world.now))
            preempt(job);
    }
    policy_tick(world.list, world.now);
    probe();
    Simulated *victim = lanes_victim(lanes, world.now);
    if (victim && lanes_has_quick(world.list, world.now))
        preempt(victim);
    for (Entry *entry; (entry = lanes_choose(lanes, world.list, NULL, world.now));)
        start_round(entry);
    world.most_running = lanes->count > world.most_running ? lanes->count : world.most_running;
}

static void
pass(double seconds)
{
    for (double end = world.now + seconds; world.now < end;)
        step();
}

/* How long a read waits for a write that was made just before it. */
static double
write_and_read(Model *model)
{
    double written = world.now;
    write_through_proxy(model);
    policy_note_reader(world.list, model->entry->slot, written);
    while (policy_slot_fresh(world.list, model->entry->slot) < written && world.now < written + 100)
        step();
    return world.now - written;
}

static Delay
delay_of(const Model *model)
{
    return policy_delay(model->entry, world.now);
}

#define assert_at_most(value, limit)                                                               \
    do {                                                                                           \
        double actual = (value);                                                                   \
        if (actual > (limit))                                                                      \
            fail_msg("%s is %g, which is over %g", #value, actual, (double)(limit));               \
    } while (0)

#endif
