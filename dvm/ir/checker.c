#include "dvm/ir/checker.h"

#include "dvm/ir/join_graph.h"
#include "dvm/ir/traversal.h"

static bool
arms_are_apart(const Rel *rel)
{
    for (int i = 0; i < rel->arms.count; i++) {
        const List *values = rel->arms.items[i];
        for (int j = 0; j < values->count; j++)
            if (values->items[j] && !expr_is_over(values->items[j], &rel_input(rel, j)->columns))
                return false;
    }
    return true;
}

static const char *
check(Arena *arena, const Rel *rel)
{
    List reads = rel_reads(arena, rel);
    for (int i = 0; i < reads.count; i++)
        if (rel_input_with(rel, reads.items[i]) < 0)
            return arena_printf(arena, "column %s is not available where it is used",
                                ((Column *)reads.items[i])->name);
    if (rel->kind == REL_UNION)
        return arms_are_apart(rel) ? NULL : "an arm of a union names a column of another";
    for (int i = 1; i < rel->inputs.count; i++)
        for (int j = 0; j < i; j++)
            if (list_has_any(&rel_input(rel, i)->columns, &rel_input(rel, j)->columns))
                return "two inputs have the same column";
    if (rel->kind == REL_JOIN &&
        (rel->join.kind == JOIN_INNER ? rel->inputs.count > MOST_JOIN_INPUTS
                                      : rel->inputs.count != 2))
        return "a join has the wrong number of inputs";
    return NULL;
}

const Rel *
checker_find_fault(Arena *arena, const Result *result, const char **problem)
{
    List nodes = rel_nodes(arena, result->rel);
    for (int i = 0; i < nodes.count; i++) {
        *problem = list_index(&nodes, nodes.items[i]) < i ? "a relation is shared without an alias"
                                                          : check(arena, nodes.items[i]);
        if (*problem)
            return nodes.items[i];
    }
    *problem = "a column of the result is missing";
    return list_has_all(&result->rel->columns, &result->columns) ? NULL : result->rel;
}
