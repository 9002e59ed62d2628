/* Lowers a window: to a numbering, to runs of rows in large partitions, or to whole partitions. */
#include "dvm/ir/keys.h"
#include "dvm/lower/lowering.h"

enum {
    LONGEST_FRAME = 1000
};

/* Finds how far all calls read, or returns false if one of them needs the whole partition. */
static bool
measure_frames(Arena *arena, const Rel *rel, Runs *runs, bool *counts_rows)
{
    for (int i = 0; i < rel->assignments.count; i++) {
        const Expr *call = ((Assignment *)rel->assignments.items[i])->value;
        const Frame *frame = call->frame;
        if (!frame || frame->following == FRAME_UNBOUNDED ||
            frame->partition_keys != rel->keys.count ||
            (call_is_running(call) &&
             !name_among(frame->function, "row_number rank dense_rank count sum min max")))
            return false;
        List order = sort_keys_of_window(arena, call);
        if (!order.count ||
            (i && !expr_equal(sort_keys_text(arena, &order), sort_keys_text(arena, &runs->order))))
            return false;
        runs->order = order;
        runs->preceding = frame->preceding > runs->preceding ? frame->preceding : runs->preceding;
        runs->following = frame->following > runs->following ? frame->following : runs->following;
        runs->reach_end |= call_is_running(call);
        *counts_rows |= frame->counts_rows;
    }
    for (int i = 0; i < runs->order.count; i++)
        if (sort_key_names_operator(runs->order.items[i]))
            return false;
    return runs->order.count && runs->preceding + runs->following <= LONGEST_FRAME;
}

/* The one source that has the partition's keys and `sorted`, or NULL. */
static const Relation *
find_source(const Rel *input, const List *keys, const Column *sorted)
{
    if (rel_is_stored(input))
        return NULL;
    while (input->kind == REL_FILTER || input->kind == REL_PROJECT)
        input = rel_input(input, 0);
    return input->kind == REL_SCAN && list_has_all(&input->columns, keys) &&
                   list_has(&input->columns, sorted)
               ? input->scan.relation
               : NULL;
}

/* A B-tree that starts with the partition's keys, in any order, and then `sorted`. */
static const Constraint *
find_index(Arena *arena, const Relation *source, const List *keys, const Column *sorted)
{
    List attributes = {0};
    for (int i = 0; i < keys->count; i++)
        list_add(arena, &attributes, ((Column *)keys->items[i])->attribute);
    const List *constraints = &source->constraints;
    for (int i = 0; i < constraints->count; i++) {
        const Constraint *index = constraints->items[i];
        if (index->kind == CONSTRAINT_INDEX && index->columns.count == keys->count + 1 &&
            index->columns.items[keys->count] == sorted->attribute &&
            list_has_all(&index->columns, &attributes))
            return index;
    }
    return NULL;
}

/* Without an index on the order, each changed partition is read a few times, and not once for each
 * row. */
static bool
choose_access(Lowering *lowering, const Rel *rel, Stage *stage, Runs *runs, List *proofs)
{
    Arena *arena = lowering->arena;
    const Rel *input = rel_input(rel, 0);
    const Column *sorted = ((SortKey *)runs->order.items[0])->column;
    const Relation *source = find_source(input, &rel->keys, sorted);
    const Constraint *index = source ? find_index(arena, source, &rel->keys, sorted) : NULL;
    if (source && !index && !list_has(&rel->keys, sorted))
        stage->keyed.unindexed = sorted;
    runs->is_indexed = index;
    runs->reach_end |= !index;
    if (index)
        list_add(arena, proofs, index);
    for (int i = 0; !index && i < rel->keys.count; i++) {
        const ColumnFacts *facts = rel_facts(input, rel->keys.items[i]);
        if (facts->access == ACCESS_INDEX) {
            list_merge(arena, proofs, &facts->indexes);
            return true;
        }
    }
    return index || !rel->keys.count;
}

/* Its stored rows are found by a key of its input, and their order must not be left to chance. */
static void
choose_runs(Lowering *lowering, const Rel *rel, Stage *stage)
{
    Arena *arena = lowering->arena;
    const Rel *input = rel_input(rel, 0);
    const Key *key = keys_find(input, &stage->input->columns);
    Runs *runs = arena_make(arena, Runs);
    bool counts_rows = false;
    List proofs = {0};
    if (stage->keyed.has_small_groups || lowering->inexact_text || rel->origin.is_plain ||
        stage->loop || !key || !key->columns.count ||
        !keys_prove_distinct(arena, input, &key->columns, &proofs) ||
        !measure_frames(arena, rel, runs, &counts_rows))
        return;
    List sorted = list_clone(arena, &rel->keys);
    for (int i = 0; i < runs->order.count; i++)
        list_add(arena, &sorted, ((SortKey *)runs->order.items[i])->column);
    if ((counts_rows && !keys_prove_distinct(arena, input, &sorted, &proofs)) ||
        !choose_access(lowering, rel, stage, runs, &proofs))
        return;
    list_merge(arena, &lowering->plan->proofs, &proofs);
    stage->keyed.runs = runs;
    for (int i = 0; i < key->columns.count; i++)
        list_add(arena, &stage->row_key, build_copy(arena, stage, key->columns.items[i]));
}

/* Its keys are those by which a changed row most likely keeps its number. */
static Input *
lower_numbering(Lowering *lowering, const Rel *rel, const List *inputs)
{
    Arena *arena = lowering->arena;
    Stage *stage = build_stage(lowering, STAGE_NUMBERING, "numbering", rel, inputs);
    const List *columns = &stage->input->columns;
    const Key *key = keys_find(rel_input(rel, 0), columns);
    const List *keys = key && key->columns.count ? &key->columns : columns;
    for (int i = 0; i < keys->count; i++)
        list_add_once(arena, &stage->keys, build_copy(arena, stage, keys->items[i]));
    Input *output = build_outputs(arena, stage, &rel->columns, &rel->assignments);
    List *index = arena_make(arena, List);
    *index = list_of(arena, list_at(&stage->fields, stage->fields.count - 1));
    list_add(arena, &stage->indexes, index);
    return output;
}

Input *
windows_lower(Lowering *lowering, const Rel *rel, const List *inputs)
{
    if (rel_is_numbering(rel) && !rel->origin.is_plain && !rel->properties.feedback)
        return lower_numbering(lowering, rel, inputs);
    bool is_limited = rel->ranking.limit >= 0;
    List rows = *inputs;
    if (is_limited) {
        Input *leading = keyed_ranked_rows(lowering, "leading rows", rel, inputs);
        leading->rel = rel_input(rel, 0); /* its keys hold of any part of it */
        rows = list_of(lowering->arena, leading);
    }
    Stage *stage = keyed_stage(lowering, STAGE_BY_KEY, "window", rel, &rows, &rel->keys);
    if (!is_limited)
        choose_runs(lowering, rel, stage);
    return build_outputs(lowering->arena, stage, &rel->columns, &rel->assignments);
}
