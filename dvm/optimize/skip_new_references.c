/*
 * Under a foreign key, a referenced row that is new had no partner before. A join's term for an
 * input reads the inputs before it as they were, so it can skip the new rows of one that those
 * reference.
 *
 * Relying on a foreign key means checking all its rows once. So this is done only where the lookup
 * would scan, or where the referenced rows are so many that new ones will come all the time.
 */
#include "dvm/optimize/references.h"

static const double MOST_ROWS_PER_KEY = 10;

static bool
is_worthwhile(const Rel *referencing, const Reference *reference)
{
    const ColumnFacts *facts = rel_facts(referencing, reference->columns.items[0]);
    return facts->access != ACCESS_INDEX || facts->fetched <= MOST_ROWS_PER_KEY;
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (!rel_is_join(rel, JOIN_INNER) || rel->properties.feedback)
        return rel;
    JoinGraph graph = join_graph(arena, rel);
    Rel draft = *rel;
    draft.join.referenced = (List){0};
    for (int to = 0; to < rel->inputs.count; to++) {
        List *columns = NULL;
        Reference reference;
        for (int from = 0; from < to && !columns; from++) {
            if (!references_find(&graph, from, to, &reference) ||
                !is_worthwhile(rel_input(rel, from), &reference))
                continue;
            columns = arena_make(arena, List);
            *columns = reference.referenced;
            list_add_once(arena, &optimizer->proofs, reference.constraint);
        }
        list_add(arena, &draft.join.referenced, columns);
    }
    return rel_narrow(arena, rel_make(arena, draft), &rel->columns);
}

const Rel *
skip_new_references(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
