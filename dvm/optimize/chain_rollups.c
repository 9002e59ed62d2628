/*
 * Aggregate(K, R) = Aggregate(K, Aggregate(K + L, R)), for calls that decompose.
 *
 * So each grouping set is computed from the smallest one that has all of its keys, and only the
 * finest reads the input.
 */
#include "dvm/optimize/decomposition.h"

typedef struct Level {
    const Rel *written;
    const Rel *rel; /* the aggregate that replaces it, with the calls of decomposition.h */
} Level;

/* The union's arms are made alike, so an alias that keeps its names is all that has to be seen. */
static const Rel *
grouped_rows(const Rel *arm)
{
    const Rel *alias = arm->kind == REL_AGGREGATE ? rel_input(arm, 0) : NULL;
    if (!alias || alias->kind != REL_ALIAS || !decomposition_is_possible(arm))
        return NULL;
    for (int i = 0; i < alias->assignments.count; i++) {
        const Assignment *assignment = alias->assignments.items[i];
        if (assignment->column != assignment->value->column)
            return NULL;
    }
    return rel_input(alias, 0);
}

static bool
are_levels(const Rel *a, const Rel *b)
{
    bool same = grouped_rows(a) && grouped_rows(a) == grouped_rows(b) &&
                a->assignments.count == b->assignments.count;
    for (int i = 0; same && i < a->assignments.count; i++)
        same = expr_equal(((Assignment *)a->assignments.items[i])->value,
                          ((Assignment *)b->assignments.items[i])->value);
    return same;
}

/* A level with no keys has a row even of no rows, so it is no other's source. */
static bool
is_finer(const Rel *fine, const Rel *coarse)
{
    return fine->keys.count > coarse->keys.count && list_has_all(&fine->keys, &coarse->keys) &&
           list_has_all(&fine->aggregate.exact_keys, &coarse->aggregate.exact_keys);
}

static const Rel *
make_level(const Optimizer *optimizer, Level *levels, int count, int index)
{
    Arena *arena = optimizer->arena;
    Level *level = &levels[index];
    if (level->rel)
        return level->rel;
    int source = -1;
    for (int i = 0; i < count; i++) {
        const Rel *other = levels[i].written;
        if (is_finer(other, level->written) &&
            (source < 0 || is_finer(levels[source].written, other) ||
             other->properties.rows < levels[source].written->properties.rows))
            source = i;
    }
    Rel draft = *level->written;
    draft.assignments = decomposition_partial(optimizer, level->written);
    if (source >= 0) {
        const Rel *finer = make_level(optimizer, levels, count, source);
        draft.inputs = list_of(arena, rel_share(arena, finer));
        draft.assignments = decomposition_combine(optimizer, &finer->assignments);
    }
    return level->rel = rel_make(arena, draft);
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    int count = rel->kind == REL_UNION ? rel->inputs.count : 0;
    Level *levels = arena_alloc(arena, sizeof(Level) * (size_t)count);
    for (int i = 0; i < count; i++) {
        levels[i].written = rel_input(rel, i);
        if (!are_levels(levels[0].written, levels[i].written))
            return rel;
    }
    if (!count)
        return rel;
    Rel draft = *rel;
    draft.inputs = (List){0};
    draft.arms = (List){0};
    for (int i = 0; i < rel->arms.count; i++)
        list_add(arena, &draft.arms, arena_make(arena, List));
    for (int i = 0; i < count; i++) {
        const Rel *level = make_level(optimizer, levels, count, i);
        List results = decomposition_finish(optimizer, levels[i].written, &level->assignments);
        list_add(arena, &draft.inputs, rel_share(arena, level));
        for (int j = 0; j < rel->arms.count; j++) {
            const Expr *value = list_at(rel->arms.items[j], i);
            list_add(arena, draft.arms.items[j],
                     value ? expr_substitute(arena, value, &results) : NULL);
        }
    }
    return rel_make(arena, draft);
}

const Rel *
chain_rollups(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
