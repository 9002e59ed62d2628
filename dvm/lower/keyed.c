/* Lowers what works within keys, and stores its rows by them. */
#include "dvm/lower/lowering.h"

/* Rows kept past the boundary, so that members can leave without a new search. */
enum {
    SPARE_ROWS = 100,
    SPARE_ROWS_PER_KEY = 8
};

static Stage *
keyed_stage(Lowering *lowering, StageKind kind, const char *label, const Rel *rel,
            const List *inputs, const List *keys)
{
    Arena *arena = lowering->arena;
    Stage *stage = build_stage(lowering, kind, label, rel, inputs);
    build_keys(arena, stage, keys);
    /* An input with the same keys is found by their hash. */
    const List *own = &stage->input->stage->keys;
    bool same = own->count == keys->count;
    for (int i = 0; same && i < keys->count; i++)
        same = input_field(stage->input, keys->items[i]) == own->items[i];
    List values = expr_of_columns(arena, keys);
    if (!same)
        build_lookup(arena, stage, rel_input(rel, 0), 0, &values);
    return stage;
}

Input *
keyed_aggregate(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Stage *stage = keyed_stage(lowering, STAGE_AGGREGATE, rel->label ? rel->label : "aggregate",
                               rel, inputs, &rel->keys);
    stage->keyed.is_scalar = rel->aggregate.is_scalar;
    for (int i = 0; i < rel->keys.count; i++)
        ((Field *)stage->keys.items[i])->is_exact_key =
            list_has(&rel->aggregate.exact_keys, rel->keys.items[i]);
    return build_outputs(lowering->arena, stage, &rel->columns, &rel->assignments);
}

/* The rows of each key that the node's ranking keeps. With a limit, some are stored to spare. */
static Input *
ranked_rows(Lowering *lowering, const char *label, const Rel *rel, const List *inputs)
{
    bool is_buffer = rel->ranking.limit >= 0;
    Stage *stage = keyed_stage(lowering, is_buffer ? STAGE_TOP_K_BUFFER : STAGE_BY_KEY, label, rel,
                               inputs, &rel->keys);
    int wanted = rel->ranking.offset + rel->ranking.limit;
    int spare = rel->keys.count ? SPARE_ROWS_PER_KEY : SPARE_ROWS;
    stage->keyed.ranking = &rel->ranking;
    stage->keyed.capacity = wanted + (wanted > spare ? wanted : spare);
    return build_outputs(lowering->arena, stage, is_buffer ? &stage->input->columns : &rel->columns,
                         &(List){0});
}

Input *
keyed_window(Lowering *lowering, const Rel *rel, const List *inputs)
{
    List rows = rel->ranking.limit < 0
                    ? *inputs
                    : list_of(lowering->arena, ranked_rows(lowering, "leading rows", rel, inputs));
    Stage *stage = keyed_stage(lowering, STAGE_BY_KEY, "window", rel, &rows, &rel->keys);
    return build_outputs(lowering->arena, stage, &rel->columns, &rel->assignments);
}

Input *
keyed_top_k(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Stage *stage = ranked_rows(lowering, rel->label, rel, inputs)->stage;
    return build_outputs(lowering->arena, stage, &rel->columns, &(List){0});
}

/* A stage that evaluates the node's item, again whenever one of its dependencies changes. */
static Stage *
item_stage(Lowering *lowering, const char *label, const Rel *rel, const List *inputs)
{
    Arena *arena = lowering->arena;
    Stage *stage = build_stage(lowering, STAGE_BY_KEY, label, rel, inputs);
    stage->keyed.dependencies = rel->apply.dependencies;
    for (int i = 0; i < rel->apply.dependencies.count; i++) {
        const List *lookups = &((Dependency *)rel->apply.dependencies.items[i])->lookups;
        for (int input = 0; input < inputs->count; input++) {
            List values = {0};
            for (int j = 0; j < lookups->count; j++)
                if (expr_is_over(lookups->items[j], &stage_input(stage, input)->columns))
                    list_add(arena, &values, lookups->items[j]);
            build_lookup(arena, stage, rel_input(rel, input), input, &values);
        }
    }
    return stage;
}

/* The clock, or an item that reads no row. */
Input *
keyed_item(Lowering *lowering, const Rel *rel, const List *inputs)
{
    bool is_clock = rel->kind == REL_CLOCK;
    Stage *stage = is_clock ? build_stage(lowering, STAGE_BY_KEY, "clock", rel, inputs)
                            : item_stage(lowering, "query as written", rel, inputs);
    stage->input = NULL;
    stage->keyed.is_clock = is_clock;
    stage->keyed.item = is_clock ? NULL : rel->apply.item;
    return build_outputs(lowering->arena, stage, &rel->columns, &rel->assignments);
}

/* The item is evaluated once for each distinct set of outer values, and joined back by those. */
Input *
keyed_apply(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Arena *arena = lowering->arena;
    List parameters = expr_columns(arena, rel->apply.item);
    List outer = list_of(arena, inputs->items[0]);
    Stage *distinct =
        keyed_stage(lowering, STAGE_AGGREGATE, "distinct outer values", rel, &outer, &parameters);
    distinct->varies = distinct->input->stage->varies;

    List own = list_clone(arena, inputs);
    own.items[0] = build_outputs(arena, distinct, &parameters, &(List){0});
    Stage *item = item_stage(lowering, "subquery for each outer value", rel, &own);
    item->keyed.item = expr_format(arena, ", LATERAL %T", rel->apply.item);
    build_keys(arena, item, &parameters);
    List results = assigned_columns(arena, &rel->assignments);
    list_add(arena, &outer, build_outputs(arena, item, &results, &rel->assignments));

    Stage *join = build_stage(lowering, STAGE_JOIN, rel->apply.is_left_join ? "left join" : "join",
                              rel, &outer);
    join->join.kind = rel->apply.is_left_join ? JOIN_LEFT : JOIN_INNER;
    join->join.only_equalities = !rel->conditions.count;
    join->conditions = rel->conditions;
    join->join.identical[1] = item->keys;
    for (int i = 0; i < parameters.count; i++) {
        ((Field *)distinct->keys.items[i])->is_exact_key = true;
        list_add(arena, &join->join.identical[0], input_field(join->input, parameters.items[i]));
    }
    List values = expr_of_columns(arena, &parameters);
    build_lookup(arena, join, rel_input(rel, 0), 0, &values);
    return build_outputs(arena, join, &rel->columns, &(List){0});
}
