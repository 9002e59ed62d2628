/*
 * DISTINCT(R) = R, if the columns hold a proven key of R in which not even NULLs repeat.
 * The same goes for DISTINCT ON, and for a LIMIT on what has at most one row.
 */
#include "dvm/ir/keys.h"
#include "dvm/optimize/pass.h"

static bool
keeps_one_of_each(const Rel *rel)
{
    if (rel->kind == REL_TOP_K)
        return !rel->ranking.offset && rel->ranking.limit != 0;
    return rel->kind == REL_AGGREGATE && rel->keys.count && !rel->assignments.count;
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    return keeps_one_of_each(rel) &&
                   keys_prove_distinct(arena, rel_input(rel, 0), &rel->keys, &optimizer->proofs)
               ? rel_narrow(arena, rel_input(rel, 0), &rel->columns)
               : rel;
}

const Rel *
remove_distinct(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
