#include "dvm/lower/indexes.h"

#include "dvm/ir/predicate.h"

enum {
    MOST_KEY_FIELDS = 6,
    LARGEST_KEY_BYTES = 2000 /* a B-tree takes a third of a page */
};

/* Adds the fields that give a value, down to those of sources and state tables. */
static void
trace(Arena *arena, const Input *input, const Expr *value, List *found)
{
    const Column *column = value ? expr_plain_column(value) : NULL;
    Field *field = input && column ? input_field(input, column) : NULL;
    if (!field || list_has(found, field) || (field->attribute && field->attribute->before))
        return;
    const Stage *stage = field->stage;
    list_add(arena, found, field);
    if (stage->kind == STAGE_SOURCE || stage_keeps_state(stage))
        return;
    for (int i = 0; i < field->arms.count; i++)
        trace(arena, stage_input(stage, i), field->arms.items[i], found);
    if (field->value && expr_plain_column(field->value))
        trace(arena, stage_input_with(stage, expr_plain_column(field->value)), field->value, found);
}

/* An aggregate's state holds no result. */
static bool
is_stored(const Field *field)
{
    return stage_keeps_state(field->stage) && field->type.index_method &&
           (!field->stage->running || list_has(&field->stage->keys, field));
}

static bool
fits_btree(const Field *field)
{
    return field->type.most_bytes && name_among(field->type.index_method, "btree");
}

static bool
is_prefix(const List *wanted, const List *index)
{
    List start = {.items = index->items, .count = wanted->count};
    return wanted->count <= index->count && list_has_all(&start, wanted);
}

static void
add_index(Arena *arena, Stage *stage, List fields)
{
    for (int i = 0; i < stage->indexes.count; i++)
        if (is_prefix(&fields, stage->indexes.items[i]))
            return;
    List *index = arena_make(arena, List);
    *index = fields;
    list_add(arena, &stage->indexes, index);
}

/*
 * Each index costs every write to its table, so a lookup gets one: on its best value, and what
 * fits.
 */
static void
add_indexes(Arena *arena, const Lookup *lookup, const List *found)
{
    List stages = {0};
    for (int i = 0; i < found->count; i++) {
        const Field *first = found->items[i];
        if (!is_stored(first) || list_has(&stages, first->stage))
            continue;
        list_add(arena, &stages, first->stage);
        List fields = list_of(arena, first);
        int bytes = first->type.most_bytes;
        for (int j = i + 1; j < found->count && lookup->is_by_row && fits_btree(first); j++) {
            const Field *field = found->items[j];
            if (field->stage != first->stage || !is_stored(field) || !fits_btree(field) ||
                bytes + field->type.most_bytes > LARGEST_KEY_BYTES ||
                fields.count == MOST_KEY_FIELDS)
                continue;
            bytes += field->type.most_bytes;
            list_add(arena, &fields, field);
        }
        add_index(arena, first->stage, fields);
    }
}

static void
add_source_lookups(Arena *arena, const List *fields, List *lookups)
{
    List sources = {0};
    for (int i = 0; i < fields->count; i++)
        if (((Field *)fields->items[i])->stage->kind == STAGE_SOURCE)
            list_add_once(arena, &sources, ((Field *)fields->items[i])->stage);
    for (int i = 0; i < sources.count; i++) {
        SourceLookup *lookup = arena_make(arena, SourceLookup);
        lookup->relation = ((Stage *)sources.items[i])->source.relation;
        for (int j = 0; j < fields->count; j++) {
            const Field *field = fields->items[j];
            if (field->stage == sources.items[i])
                list_add(arena, &lookup->columns, field->attribute->name);
        }
        list_add(arena, lookups, lookup);
    }
}

/* The source's lookup by which a window would read runs of rows, or NULL if there is none to ask
 * for. */
static SourceLookup *
ordered_lookup(Arena *arena, const Stage *stage)
{
    const Column *sorted = stage->kind == STAGE_BY_KEY ? stage->keyed.unindexed : NULL;
    if (!sorted || !stage->varies || !stage_can_carry(stage) ||
        !field_has_ranges(input_field(stage->input, sorted)))
        return NULL;
    List found = {0};
    for (int i = 0; i < stage->keys.count; i++)
        trace(arena, stage->input, ((Field *)stage->keys.items[i])->value, &found);
    trace(arena, stage->input, expr_column(arena, sorted), &found);
    List lookups = {0};
    add_source_lookups(arena, &found, &lookups);
    SourceLookup *lookup = lookups.count ? lookups.items[0] : NULL;
    if (!lookup || lookup->columns.count != stage->keys.count + 1)
        return NULL;
    list_add(arena, &lookup->columns, lookup->columns.items[stage->keys.count]);
    lookup->columns.items[stage->keys.count] = (void *)"";
    return lookup;
}

List
indexes_choose(Arena *arena, const Plan *plan)
{
    List lookups = {0};
    for (int i = 0; i < plan->stages.count; i++) {
        const Stage *stage = plan->stages.items[i];
        const SourceLookup *ordered = ordered_lookup(arena, stage);
        if (ordered) {
            list_add(arena, &lookups, ordered);
            continue;
        }
        for (int j = 0; j < stage->lookups.count && stage->running != RUNNING_ALWAYS; j++) {
            const Lookup *lookup = stage->lookups.items[j];
            List found = {0};
            for (int k = 0; k < lookup->values.count; k++)
                trace(arena, lookup->input, lookup->values.items[k], &found);
            add_indexes(arena, lookup, &found);
            add_source_lookups(arena, &found, &lookups);
        }
    }
    return lookups;
}
