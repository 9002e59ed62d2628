/* The way into the planner, and what is planned once however often it is used. */
#include <stdint.h>

#include "dvm/plan/planning.h"

/* Past this many tables, rows are stored rather than joined again at every use. */
enum {
    HEAVIEST = 12
};

static const void *
serial_item(int serial)
{
    return (const void *)(intptr_t)serial; // NOLINT(performance-no-int-to-ptr)
}

void
plan_demote(Arena *arena, Cautions *cautions, int blame)
{
    const void *item = serial_item(blame);
    if (blame == NO_QUERY || list_index(&cautions->whole, item) >= 0)
        cautions->hopeless = true;
    list_add(arena, list_index(&cautions->plain, item) < 0 ? &cautions->plain : &cautions->whole,
             item);
}

Caution
planner_caution(const Planner *planner, int serial)
{
    if (list_index(&planner->cautions->whole, serial_item(serial)) >= 0)
        return CAUTION_WHOLE;
    return list_index(&planner->cautions->plain, serial_item(serial)) >= 0 ? CAUTION_PLAIN
                                                                           : CAUTION_NONE;
}

_Noreturn void
planner_abandon(Planner *planner, int serial)
{
    list_add_once(planner->arena, &planner->cautions->plain, serial_item(serial));
    plan_demote(planner->arena, planner->cautions, serial);
    longjmp(planner->abandoned, 1);
}

Rows
planner_query(Planner *planner, Query *query)
{
    Arena *arena = planner->arena;
    if ((!query_varies(query) && !query->outer.count) || !select_is_regular(query) ||
        planner_caution(planner, query->serial) == CAUTION_WHOLE) {
        if (query->outer.count)
            planner_abandon(planner, planner->current);
        return memo_whole(planner, render_query(planner, query), query, query->names.count);
    }
    int outer = planner->current;
    planner->current = query->serial;
    Rows rows = query->kind == QUERY_SELECT ? select_plan(planner, query, NULL)
                                            : setop_plan(planner, query);
    if (rows.stage->weight > HEAVIEST && query->parent && !stage_keeps_state(rows.stage))
        rows.stage = stage_new(arena, STAGE_COPY, "stored rows", query->serial, rows.stage);
    planner->current = outer;
    return rows;
}

/* Every value of `shared` must be a column. */
Rows
planner_alias(Planner *planner, Rows shared)
{
    Arena *arena = planner->arena;
    Rows rows = {.stage = stage_new(arena, STAGE_ALIAS, NULL, planner->current, shared.stage)};
    rows.stage->single = shared.stage->single;
    for (int i = 0; i < shared.values.count; i++) {
        Column *column = stage_add_column(arena, rows.stage, shared.values.items[i]);
        list_add(arena, &rows.values, fragment_format(arena, "%C", column));
    }
    return rows;
}

Rows
planner_source(Planner *planner, const Range *range)
{
    Arena *arena = planner->arena;
    const List *names = &range->relation->columns;
    Stage *source = NULL;
    for (int i = 0; i < planner->sources.count; i++) {
        Stage *known = planner->sources.items[i];
        if (known->relation == range->relation && known->only == range->only)
            source = known;
    }
    if (!source) {
        source = stage_new(arena, range->relation->compared ? STAGE_SOURCE_COPY : STAGE_SOURCE,
                           range->relation->name, NO_QUERY, NULL);
        source->relation = range->relation;
        source->only = range->only;
        source->varies = true;
        for (int i = 0; i < names->count; i++)
            stage_add_column(arena, source, NULL)->name = names->items[i];
        for (int i = 0; range->relation->keyed && i < range->relation->key.count; i++)
            list_add(arena, &source->keys,
                     source->columns.items[list_find(names, range->relation->key.items[i])]);
        list_add(arena, &planner->sources, source);
    }
    Rows rows = {.stage = source};
    for (int i = 0; i < names->count; i++)
        list_add(arena, &rows.values, fragment_format(arena, "%C", source->columns.items[i]));
    return planner_alias(planner, rows);
}

Plan *
plan_make(Arena *arena, Query *query, Cautions *cautions)
{
    Planner *planner = arena_make(arena, Planner);
    *planner = (Planner){.arena = arena, .cautions = cautions, .current = NO_QUERY};
    if (setjmp(planner->abandoned))
        return NULL;
    Rows rows = planner_query(planner, query);
    if (planner_caution(planner, query->serial) != CAUTION_WHOLE)
        planner->current = query->serial;
    return finish_plan(planner, rows);
}

const Fragment *
plan_guard(Arena *arena, const Query *query, bool keeps_views)
{
    Planner *planner = arena_make(arena, Planner);
    *planner =
        (Planner){.arena = arena, .cautions = arena_make(arena, Cautions), .current = NO_QUERY};
    planner->cautions->keeps_views = keeps_views;
    if (setjmp(planner->abandoned))
        return NULL;
    return render_query(planner, query);
}
