/* Lowers what works within keys, and stores its rows by them. */
#include "dvm/ir/estimates.h"
#include "dvm/lower/lowering.h"

/* Rows kept past the boundary, so that members can leave without a new search. */
enum {
    SPARE_ROWS = 100,
    SPARE_ROWS_PER_KEY = 8,
    FEW_FETCHED = 16 /* reading so many rows again costs less than keeping state for them */
};

Stage *
keyed_stage(Lowering *lowering, StageKind kind, const char *label, const Rel *rel,
            const List *inputs, const List *keys)
{
    Arena *arena = lowering->arena;
    Stage *stage = build_stage(lowering, kind, label, rel, inputs);
    build_keys(arena, stage, keys);
    stage->keyed.has_small_groups = estimate_groups_are_small(rel_input(rel, 0), keys);
    /* An input with the same keys is found by their hash. */
    const List *own = &stage->input->stage->keys;
    bool same = own->count == keys->count && !stage->input->stage->row_key.count;
    for (int i = 0; same && i < keys->count; i++)
        same = input_field(stage->input, keys->items[i]) == own->items[i];
    List values = expr_of_columns(arena, keys);
    if (!same)
        build_lookup(arena, stage, rel_input(rel, 0), 0, &values);
    return stage;
}

/* One of the node's keys by which an index finds only a few rows of its input, or NULL. */
static const Column *
cheap_key(const Rel *rel)
{
    const Rel *input = rel_input(rel, 0);
    for (int i = 0; i < rel->keys.count && estimate_groups_are_small(input, &rel->keys); i++) {
        const ColumnFacts *facts = rel_facts(input, rel->keys.items[i]);
        if (facts->access == ACCESS_INDEX && facts->fetched <= FEW_FETCHED &&
            input->properties.tables == 1)
            return facts->column;
    }
    return NULL;
}

/* Compiles the table again if the index that finds rows by a column goes. */
static void
rely_on_index(Lowering *lowering, const Rel *input, const Column *column)
{
    list_merge(lowering->arena, &lowering->plan->proofs, &rel_facts(input, column)->indexes);
}

/* The rows of each key that the node's ranking keeps. Unless they are cheap to find again, some are
 * stored to spare. */
Input *
keyed_ranked_rows(Lowering *lowering, const char *label, const Rel *rel, const List *inputs)
{
    const Column *cheap = rel->ranking.limit > 0 ? cheap_key(rel) : NULL;
    bool is_buffer = rel->ranking.limit >= 0 && !cheap;
    Stage *stage = keyed_stage(lowering, is_buffer ? STAGE_TOP_K_BUFFER : STAGE_BY_KEY, label, rel,
                               inputs, &rel->keys);
    int wanted = rel->ranking.offset + rel->ranking.limit;
    int spare = rel->keys.count ? SPARE_ROWS_PER_KEY : SPARE_ROWS;
    stage->keyed.ranking = &rel->ranking;
    stage->keyed.capacity = wanted + (wanted > spare ? wanted : spare);
    if (cheap)
        rely_on_index(lowering, rel_input(rel, 0), cheap);
    bool needs_all = is_buffer || rel->kind == REL_WINDOW;
    return build_outputs(lowering->arena, stage, needs_all ? &stage->input->columns : &rel->columns,
                         &(List){0});
}

/* Whether nothing looks its rows up, so that it need only give its delta. */
static bool
is_never_searched(Lowering *lowering, const Stage *stage)
{
    List readers = stage_readers(lowering->arena, &lowering->plan->stages, stage);
    for (int i = 0; i < readers.count; i++) {
        const Stage *reader = readers.items[i];
        bool passes = reader->kind == STAGE_LINEAR || reader->kind == STAGE_UNION;
        bool adds = reader->kind == STAGE_AGGREGATE;
        for (int j = reader->keys.count; adds && j < reader->fields.count; j++) {
            const char *name = ((Field *)reader->fields.items[j])->value->aggregate;
            adds = name && name_among(name, "count sum avg");
        }
        if (passes ? !is_never_searched(lowering, reader) : !adds)
            return false;
    }
    return !stage->loop;
}

/* A DISTINCT with a cheap key needs no counts, unless they would also serve to look its rows up. */
void
keyed_choose_probes(Lowering *lowering)
{
    const List *stages = &lowering->plan->stages;
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i];
        if (stage->kind != STAGE_AGGREGATE || !stage->keyed.probe)
            continue;
        if (is_never_searched(lowering, stage))
            rely_on_index(lowering, stage->input->rel, stage->keyed.probe);
        else
            stage->keyed.probe = NULL;
    }
}

Input *
keyed_aggregate(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Stage *stage = keyed_stage(lowering, STAGE_AGGREGATE, rel->label ? rel->label : "aggregate",
                               rel, inputs, &rel->keys);
    stage->keyed.group_rows = rel_input(rel, 0)->properties.rows / rel->properties.rows;
    stage->keyed.is_scalar = rel->aggregate.is_scalar;
    stage->keyed.probe = rel->assignments.count ? NULL : cheap_key(rel);
    for (int i = 0; i < rel->keys.count; i++)
        ((Field *)stage->keys.items[i])->is_exact_key =
            list_has(&rel->aggregate.exact_keys, rel->keys.items[i]);
    return build_outputs(lowering->arena, stage, &rel->columns, &rel->assignments);
}

Input *
keyed_top_k(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Stage *stage = keyed_ranked_rows(lowering, rel->label, rel, inputs)->stage;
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
