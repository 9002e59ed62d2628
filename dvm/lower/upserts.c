/*
 * Where the result has a key, it is enough to know the current rows of the keys that a change may
 * have reached: the stream table itself has the old ones. This finds the last stages that can give
 * just those. Such a stage needs no state, and a join among them no terms that cancel.
 */
#include "dvm/ir/keys.h"
#include "dvm/lower/lowering.h"

static bool
prove_key(Arena *arena, const Input *input, const List *fields, List *proofs)
{
    List columns = {0};
    for (int i = 0; i < input->columns.count; i++)
        if (list_has(fields, input->fields.items[i]))
            list_add(arena, &columns, input->columns.items[i]);
    return fields->count && input->rel && keys_prove_distinct(arena, input->rel, &columns, proofs);
}

/* Whether each of its rows comes from one row of its first input. */
static bool
extends_rows(const Stage *stage)
{
    return stage->kind == STAGE_JOIN
               ? stage->join.kind != JOIN_FULL && !stage->join.identical[0].count
               : stage->kind == STAGE_LINEAR && !stage->linear.multiplies;
}

/* Whether it is evaluated by key, and a row leaves it only if one with that row key leaves its
 * input. */
static bool
can_do_without_state(Arena *arena, const Stage *stage, const List *key, List *proofs)
{
    List origins = stage_origins(arena, stage, key);
    if (!origins.count || !stage->varies ||
        (stage->kind != STAGE_AGGREGATE && stage->kind != STAGE_BY_KEY) || stage->keyed.item)
        return false;
    const Ranking *ranking = stage->keyed.ranking;
    if (stage->kind == STAGE_BY_KEY && !ranking)
        return prove_key(arena, stage->input, &origins, proofs);
    return list_has_all(&stage->keys, key) && list_has_all(key, &stage->keys) &&
           (!ranking || (ranking->limit == 1 && !ranking->with_ties));
}

/* A running window starts from its own old results, which the table must then have as they are. */
static bool
has_what_it_reads(Arena *arena, const Plan *plan, const List *above, const Stage *stage)
{
    if (stage->kind != STAGE_BY_KEY || !stage->keyed.runs || !stage->keyed.runs->reach_end)
        return true;
    for (int i = 0; i < above->count; i++)
        if (((Stage *)above->items[i])->conditions.count)
            return false;
    for (int i = 0; i < stage->fields.count; i++) {
        const Field *field = stage->fields.items[i];
        if (call_is_running(field->value) && lower_output_of(arena, plan, field) < 0)
            return false;
    }
    return true;
}

int
lower_output_of(Arena *arena, const Plan *plan, const Field *field)
{
    for (int i = 0; i < plan->outputs.count; i++) {
        List copy = list_of(arena, plan->outputs.items[i]);
        while (copy.count && copy.items[0] != field)
            copy = stage_origins(arena, ((Field *)copy.items[0])->stage, &copy);
        if (copy.count)
            return i;
    }
    return -1;
}

void
upserts_choose(Lowering *lowering)
{
    Arena *arena = lowering->arena;
    Plan *plan = lowering->plan;
    List key = plan->key;
    plan->key_is_proven =
        !lowering->inexact_text && prove_key(arena, &plan->root, &key, &plan->proofs);
    List above = {0};
    List keys = {0};
    List proofs = {0};
    int count = 0;
    for (Stage *stage = plan->root.stage; plan->key_is_proven; stage = stage->input->stage) {
        if (stage_readers(arena, &plan->stages, stage).count > (above.count > 0))
            break;
        /* A join looks its first input's rows up, so those must be stored or come from a source. */
        bool is_last = !count && can_do_without_state(arena, stage, &key, &proofs) &&
                       has_what_it_reads(arena, plan, &above, stage);
        List origins = stage_origins(arena, stage, &key);
        if (!is_last && !(extends_rows(stage) && prove_key(arena, stage->input, &origins, &proofs)))
            break;
        List *own = arena_make(arena, List);
        *own = key;
        list_add(arena, &above, stage);
        list_add(arena, &keys, own);
        if (stage->kind != STAGE_LINEAR) {
            count = above.count;
            list_merge(arena, &plan->proofs, &proofs);
        }
        if (is_last)
            break;
        key = origins;
    }
    for (int i = count - 1; i >= 0; i--) {
        Stage *stage = above.items[i];
        stage->may_upsert = true;
        stage->row_key = *(List *)keys.items[i];
        list_add(arena, &plan->upserting, stage);
    }
}
