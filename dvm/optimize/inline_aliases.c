/* An alias of a relation with no other use is a projection, through which other passes see. */
#include "dvm/optimize/pass.h"

static const Rel *
as_projection(Arena *arena, const Rel *alias)
{
    List renamed = {0};
    for (int i = 0; i < alias->assignments.count; i++) {
        const Assignment *assignment = alias->assignments.items[i];
        if (assignment->column != assignment->value->column)
            list_add(arena, &renamed, assignment);
    }
    return rel_narrow(arena, rel_project(arena, alias->origin, rel_input(alias, 0), renamed),
                      &alias->columns);
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel, const Rel *was, const List *nodes)
{
    Arena *arena = optimizer->arena;
    return was->kind == REL_ALIAS && walk_aliases(arena, nodes, rel_input(was, 0)).count == 1
               ? as_projection(arena, rel)
               : rel;
}

const Rel *
inline_aliases(Optimizer *optimizer, const Rel *rel)
{
    return walk_plan(optimizer, rel, step);
}
