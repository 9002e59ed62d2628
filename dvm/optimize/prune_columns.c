/*
 * A column that nothing reads is neither logged, computed nor stored, and a node that adds only
 * such columns is left out. A shared relation keeps what any of its uses reads.
 */
#include "dvm/optimize/pass.h"

typedef struct Demand {
    bool is_used;
    List columns;
    Rel draft;
    const Rel *pruned;
} Demand;

/* Set functions decide the number of rows, and a recursion's rows are stored whole. */
static bool
keeps_assignments(const Rel *rel)
{
    return rel->kind == REL_PROJECT_SET || rel->kind == REL_FIXPOINT || rel->kind == REL_FEEDBACK ||
           (rel->kind == REL_APPLY && rel->conditions.count);
}

/* Whether it gives each row of its first input once, and nothing else that is read. */
static bool
is_needless(const Rel *draft)
{
    return !draft->assignments.count &&
           (draft->kind == REL_PROJECT || draft->kind == REL_COMPARE || draft->kind == REL_WINDOW ||
            rel_is_join(draft, JOIN_MARK) || (draft->kind == REL_APPLY && draft->apply.is_one_row));
}

static Rel
without_unread(Arena *arena, const Rel *rel, const List *wanted)
{
    Rel draft = *rel_narrow(arena, rel, wanted);
    if (keeps_assignments(rel))
        return draft;
    draft.assignments = (List){0};
    List arms = {0};
    for (int i = 0; i < rel->assignments.count; i++) {
        if (!list_has(wanted, ((Assignment *)rel->assignments.items[i])->column))
            continue;
        list_add(arena, &draft.assignments, rel->assignments.items[i]);
        if (rel->kind == REL_UNION)
            list_add(arena, &arms, rel->arms.items[i]);
    }
    if (rel->kind == REL_UNION)
        draft.arms = arms;
    return draft;
}

static Demand *
demand_on(const List *nodes, Demand *demands, const Rel *rel, int input)
{
    return &demands[list_index(nodes, rel_input(rel, input))];
}

static void
pass_down(Arena *arena, const List *nodes, Demand *demands, const Demand *own)
{
    const Rel *draft = &own->draft;
    bool needless = is_needless(draft);
    List reads = needless ? (List){0} : rel_reads(arena, draft);
    for (int i = 0; i < (needless ? 1 : draft->inputs.count); i++) {
        Demand *demand = demand_on(nodes, demands, draft, i);
        demand->is_used = true;
        list_merge(arena, &demand->columns, &reads);
        if (rel_passes_columns(draft, i))
            list_merge(arena, &demand->columns, &draft->columns);
    }
}

static const Rel *
rebuild(Arena *arena, const List *nodes, Demand *demands, const Demand *own)
{
    Rel draft = own->draft;
    if (is_needless(&draft))
        return demand_on(nodes, demands, &draft, 0)->pruned;
    draft.inputs = (List){0};
    for (int i = 0; i < own->draft.inputs.count; i++)
        list_add(arena, &draft.inputs, demand_on(nodes, demands, &own->draft, i)->pruned);
    return rel_narrow(arena, rel_make(arena, draft), &own->draft.columns);
}

const Rel *
prune_columns(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    List nodes = rel_nodes(arena, rel);
    Demand *demands = arena_alloc(arena, sizeof(Demand) * (size_t)nodes.count);
    demands[nodes.count - 1] = (Demand){.is_used = true, .columns = *optimizer->outputs};
    for (int i = nodes.count - 1; i >= 0; i--) {
        if (!demands[i].is_used)
            continue;
        demands[i].draft = without_unread(arena, nodes.items[i], &demands[i].columns);
        pass_down(arena, &nodes, demands, &demands[i]);
    }
    for (int i = 0; i < nodes.count; i++)
        if (demands[i].is_used)
            demands[i].pruned = rebuild(arena, &nodes, demands, &demands[i]);
    return demands[nodes.count - 1].pruned;
}
