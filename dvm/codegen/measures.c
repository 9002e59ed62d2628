/* The running state of an aggregate stage: that of each of its calls, and of its keys. */
#include "dvm/codegen/measure.h"

static const MeasureKind *const KINDS[] = {
    &count_measure,   &truth_measure,     &sum_measure,        &spread_measure,
    &extreme_measure, &float_sum_measure, &percentile_measure, &concatenation_measure};

static const MeasureKind *
kind_of(const Measure *measure)
{
    for (size_t i = 0; i < sizeof KINDS / sizeof KINDS[0]; i++)
        if (name_among(measure->call->aggregate, KINDS[i]->aggregates) &&
            (!KINDS[i]->accepts || KINDS[i]->accepts(measure)))
            return KINDS[i];
    return NULL;
}

/* Small groups cost less to read again than to summarize. */
Running
measures_choose(const Program *program, const Stage *stage)
{
    Running running = RUNNING_ALWAYS;
    for (int i = stage->keys.count; i < stage->fields.count; i++) {
        const Field *field = stage->fields.items[i];
        if (!field->value->aggregate)
            return RUNNING_NEVER;
        Measure measure = measure_of(program, stage, field);
        const MeasureKind *kind = kind_of(&measure);
        if (!kind || (kind->rereads && stage->keyed.has_small_groups))
            return RUNNING_NEVER;
        running = kind->rereads ? RUNNING_MOSTLY : running;
    }
    return running;
}

/* Whether a running stage has a value that is as long as its group. */
bool
measures_grow(const Program *program, const Stage *stage)
{
    for (int i = stage->keys.count; i < stage->fields.count; i++) {
        Measure measure = measure_of(program, stage, stage->fields.items[i]);
        if (kind_of(&measure)->grows)
            return true;
    }
    return false;
}

/* A key must be shown as one of its rows has it: not 1.0 once only 1.00 is left. */
static void
add_spelling(Measure *group)
{
    const Program *program = group->program;
    Arena *arena = program->arena;
    Terms keys = terms_input_keys(program, group->stage);
    List given = {0};
    List shown = {0};
    for (int i = 0; i < keys.texts.count; i++) {
        const Field *key = group->stage->keys.items[i];
        if (((Field *)keys.fields.items[i])->type.equal_may_differ && !key->is_exact_key) {
            list_add(arena, &given, keys.texts.items[i]);
            list_add(arena, &shown, measures_key(program, key));
        }
    }
    if (!given.count)
        return;
    measure_quote(group, "given", terms_spelling(program, list_join(arena, &given, ", ")));
    measure_quote(group, "shown", terms_spelling(program, list_join(arena, &shown, ", ")));
    measure_add(
        group,
        (Accumulator){"alike", "CASE WHEN min(${given}) = max(${given}) THEN count(*) ELSE 1 END",
                      "array_agg(${given}) AS spellings, array_agg(w) AS weights",
                      "COALESCE(old$.alike, 0) + (SELECT COALESCE(sum(w), 0)\n"
                      "    FROM unnest(change$.spellings, change$.weights) x$ (spelling, w)\n"
                      "    WHERE spelling = ${shown})",
                      .lost = "(after).alike < 1"});
}

const char *
measures_key(const Program *program, const Field *key)
{
    return sql_format(program->arena,
                      "CASE WHEN old$.t$ IS NULL THEN change$.c%d ELSE old$.c%d END", key->number,
                      key->number);
}

List
measures_accumulators(const Program *program, const Stage *stage, bool is_first_fill)
{
    List accumulators = {0};
    Measure group = measure_of(program, stage, NULL);
    group.accumulators = &accumulators;
    measure_add_sum(&group, "n", "count(*)", "sum(w)", "0");
    for (int i = stage->keys.count; i < stage->fields.count; i++) {
        Measure measure = measure_of(program, stage, stage->fields.items[i]);
        measure.accumulators = &accumulators;
        measure.is_first_fill = is_first_fill;
        kind_of(&measure)->add(&measure);
    }
    add_spelling(&group);
    return accumulators;
}

const char *
measures_result(const Program *program, const Stage *stage, const Field *column)
{
    Measure measure = measure_of(program, stage, column);
    return kind_of(&measure)->result(&measure);
}
