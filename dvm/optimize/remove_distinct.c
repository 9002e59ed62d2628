/* DISTINCT(R) = R, if the columns hold a proven key of R in which not even NULLs repeat. */
#include "dvm/ir/keys.h"
#include "dvm/optimize/pass.h"

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    bool is_distinct = rel->kind == REL_AGGREGATE && rel->keys.count && !rel->assignments.count;
    return is_distinct && keys_prove_distinct(optimizer->arena, rel_input(rel, 0), &rel->keys,
                                              &optimizer->proofs)
               ? rel_narrow(optimizer->arena, rel_input(rel, 0), &rel->columns)
               : rel;
}

const Rel *
remove_distinct(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
