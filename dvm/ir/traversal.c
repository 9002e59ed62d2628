#include "dvm/ir/traversal.h"

static void
visit(Arena *arena, const Rel *rel, List *shared, List *nodes)
{
    for (int i = 0; i < rel->inputs.count; i++) {
        const Rel *input = rel_input(rel, i);
        if (rel->kind == REL_ALIAS && list_has(shared, input))
            continue;
        if (rel->kind == REL_ALIAS)
            list_add(arena, shared, input);
        visit(arena, input, shared, nodes);
    }
    list_add(arena, nodes, rel);
}

List
rel_nodes(Arena *arena, const Rel *rel)
{
    List nodes = {0};
    visit(arena, rel, &(List){0}, &nodes);
    return nodes;
}

typedef struct Rewrite {
    Arena *arena;
    RewriteStep *step;
    void *context;
    List shared;
    List results; /* one for each of those */
} Rewrite;

static const Rel *
rewrite_node(Rewrite *rewrite, const Rel *rel, bool is_shared)
{
    Arena *arena = rewrite->arena;
    int known = is_shared ? list_index(&rewrite->shared, rel) : -1;
    if (known >= 0)
        return list_at(&rewrite->results, known);
    List inputs = {0};
    for (int i = 0; i < rel->inputs.count; i++)
        list_add(arena, &inputs, rewrite_node(rewrite, rel_input(rel, i), rel->kind == REL_ALIAS));
    const Rel *result = rewrite->step(rewrite->context, rel_with_inputs(arena, rel, inputs), rel);
    if (is_shared) {
        list_add(arena, &rewrite->shared, rel);
        list_add(arena, &rewrite->results, result);
    }
    return result;
}

const Rel *
rel_rewrite(Arena *arena, const Rel *rel, RewriteStep *step, void *context)
{
    return rewrite_node(&(Rewrite){.arena = arena, .step = step, .context = context}, rel, false);
}
