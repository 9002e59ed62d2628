/*
 * Window(K, Window(L, R)) = one Window over R with the calls of both, if K includes L or L includes
 * K, and the outer calls read no result of the inner ones.
 *
 * A changed row makes the larger of its two partitions be computed again in any case. The smaller
 * lies inside it, so its rows need not be stored, and written, a second time.
 */
#include "dvm/optimize/pass.h"

/* One with a limit sees only the first rows of each partition, and a numbering rereads none. */
static bool
can_merge(const Rel *rel)
{
    return rel->kind == REL_WINDOW && rel->ranking.limit < 0 && !rel->origin.is_plain &&
           !rel_is_numbering(rel);
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (!can_merge(rel) || !can_merge(rel_input(rel, 0)))
        return rel;
    const Rel *inner = rel_input(rel, 0);
    List reads = rel_reads(arena, rel);
    List results = assigned_columns(arena, &inner->assignments);
    const Rel *coarser = list_has_all(&inner->keys, &rel->keys) ? rel : inner;
    if (list_has_any(&reads, &results) || !list_has_all(&rel->keys, &coarser->keys))
        return rel;
    Rel draft = {.kind = REL_WINDOW,
                 .origin = rel->origin,
                 .inputs = inner->inputs,
                 .keys = coarser->keys,
                 .assignments = list_clone(arena, &inner->assignments),
                 .ranking.limit = -1};
    list_extend(arena, &draft.assignments, &rel->assignments);
    return rel_narrow(arena, rel_make(arena, draft), &rel->columns);
}

const Rel *
merge_windows(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
