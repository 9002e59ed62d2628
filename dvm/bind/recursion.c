/* Binds WITH RECURSIVE: the step becomes a relation that reads the recursion's own rows. */
#include "base/sql.h"
#include "dvm/bind/binder.h"

static bool
reads_self(const Query *query, const Cte *cte)
{
    for (int i = 0; i < query->outer.count; i++) {
        const Hole *hole = query->outer.items[i];
        if (hole->kind == HOLE_CTE && hole->column.range->cte == cte)
            return true;
    }
    return false;
}

/* Whether each row of the recursion gives its successors regardless of the other rows. */
static bool
is_linear(const Query *query, const Cte *cte)
{
    if (query_is_grouped(query) || query_has_call(query, HOLE_WINDOW) || query->distinct ||
        query->distinct_on.count || query->limit.count || query->offset.count)
        return false;
    for (int i = 0; i < query->arms.count; i++)
        if (reads_self(query->arms.items[i], cte))
            return query->kind == QUERY_UNION && query->all && is_linear(query->arms.items[i], cte);
    for (int i = 0; i < query->ranges.count; i++) {
        const Range *range = query->ranges.items[i];
        if (range->is_self && range->cte == cte)
            return true;
        if (range->query && reads_self(range->query, cte))
            return !range->cte && is_linear(range->query, cte);
    }
    return false;
}

Rows
recursion_feedback(Binder *binder, const Cte *cte)
{
    const Rel *feedback = binder->feedback;
    if (!feedback || feedback->recursion.cte != cte)
        scope_abandon(binder, cte->query, "a recursion is read from inside another");
    return (Rows){.rel = feedback, .values = expr_of_columns(binder->arena, &feedback->columns)};
}

/* Only a type is known of each, since the step may give other lengths and collations. */
static List
recursion_columns(Arena *arena, const Cte *cte, const List *seeds)
{
    List assignments = {0};
    for (int i = 0; i < seeds->count; i++) {
        Type type = type_of(((Column *)seeds->items[i])->type.data);
        type.collation = "";
        const char *name =
            arena_printf(arena, "%s.%s", cte->name, (const char *)list_at(&cte->names, i));
        list_add(arena, &assignments, assignment_new(arena, column_new(arena, name, type), NULL));
    }
    return assignments;
}

static Rows
bind_seeds(Binder *binder, const Query *query)
{
    List arms = {0};
    for (int i = 0; i < query->arms.count - 1; i++) {
        Rows *arm = arena_make(binder->arena, Rows);
        *arm = binder->bind(binder, query->arms.items[i], NULL);
        list_add(binder->arena, &arms, arm);
    }
    return block_union(binder, &arms, "starting rows");
}

static const Rel *
bind_fixpoint(Binder *binder, const Cte *cte, const Query *step)
{
    Arena *arena = binder->arena;
    Rows seeds = bind_seeds(binder, cte->query);
    Block block = block_start(binder, seeds.rel);
    Rel draft = {.kind = REL_FIXPOINT, .recursion = {.cte = cte, .is_distinct = !cte->query->all}};
    draft.recursion.seeds = block_pin_all(&block, &seeds.values);
    draft.assignments = recursion_columns(arena, cte, &draft.recursion.seeds);
    draft.recursion.step = text_query(binder, cte->query->arms.items[cte->query->arms.count - 1]);
    draft.recursion.guarded = text_guarded(arena, cte, sql_format(arena, "%I", cte->name));

    binder->feedback =
        rel_make(arena, (Rel){.kind = REL_FEEDBACK,
                              .origin = scope_origin(binder),
                              .assignments = recursion_columns(arena, cte, &draft.recursion.seeds),
                              .recursion.cte = cte});
    Rows derived = binder->bind(binder, step, NULL);
    Block steps = block_start(binder, derived.rel);
    draft.recursion.derived = block_pin_all(&steps, &derived.values);
    /* A row that loses one derivation must not seem to keep it through another parent's. */
    if (draft.recursion.is_distinct)
        draft.recursion.parents = binder->feedback->columns;
    draft.inputs = list_of(arena, steps.top);
    block_push(&block, draft);
    return block.top;
}

Rows
recursion_bind(Binder *binder, const Cte *cte)
{
    const Query *query = cte->query;
    if (query_is_correlated(query))
        scope_abandon(binder, binder->query, "a recursion in it names an outer column");
    Query *step = arena_make(binder->arena, Query);
    if (query->arms.count)
        *step = *(Query *)query->arms.items[query->arms.count - 1];
    step->distinct &= query->all || step->order.count;
    if (!query->arms.count || cte->added.count || query->ctes.count || !query_varies(query) ||
        !is_linear(step, cte) || !regular_query(step) ||
        scope_level(binder, query) != FALLBACK_NONE ||
        scope_level(binder, step) == FALLBACK_AS_WRITTEN)
        return apply_as_written(binder, text_cte(binder, cte), query, cte->names.count);

    const Query *outer = binder->query;
    const Rel *outer_feedback = binder->feedback;
    binder->query = query;
    const Rel *fixpoint = bind_fixpoint(binder, cte, step);
    binder->query = outer;
    binder->feedback = outer_feedback;
    return (Rows){.rel = fixpoint, .values = expr_of_columns(binder->arena, &fixpoint->columns)};
}
