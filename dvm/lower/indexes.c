#include "dvm/lower/indexes.h"

#include "dvm/ir/predicate.h"

/* Adds the fields of sources and state tables that give a value. */
static void
trace(Arena *arena, const Input *input, const Expr *value, List *found)
{
    const Column *column = value ? expr_plain_column(value) : NULL;
    Field *field = input && column ? input_field(input, column) : NULL;
    if (!field || list_has(found, field))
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

List
indexes_choose(Arena *arena, const Plan *plan)
{
    List lookups = {0};
    for (int i = 0; i < plan->stages.count; i++) {
        const Stage *stage = plan->stages.items[i];
        for (int j = 0; j < stage->lookups.count && !stage->running; j++) {
            const Lookup *lookup = stage->lookups.items[j];
            List found = {0};
            /* Each index costs every write to its table, so only the best is made. */
            trace(arena, lookup->input, lookup->values.items[0], &found);
            for (int k = 0; k < found.count; k++)
                ((Field *)found.items[k])->needs_index = true;
            for (int k = 1; k < lookup->values.count; k++)
                trace(arena, lookup->input, lookup->values.items[k], &found);
            add_source_lookups(arena, &found, &lookups);
        }
    }
    return lookups;
}
