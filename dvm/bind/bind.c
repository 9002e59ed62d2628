#include "dvm/bind/binder.h"
#include "dvm/ir/checker.h"

static Rows
bind_block(Binder *binder, const Query *query, const Correlation *correlation)
{
    if (!correlation && ((!query_varies(query) && !query->outer.count) || !regular_query(query) ||
                         scope_level(binder, query) == FALLBACK_AS_WRITTEN)) {
        if (query->outer.count)
            scope_abandon(binder, binder->query, "a subquery in it cannot be joined");
        return apply_as_written(binder, text_query(binder, query), query, query->names.count);
    }
    const Query *outer = binder->query;
    binder->query = query;
    scope_forget(binder, 0); /* it may have been bound before, for another place that names it */
    Rows rows = query->kind == QUERY_SELECT ? select_bind(binder, query, correlation)
                                            : setop_bind(binder, query);
    binder->query = outer;
    return rows;
}

static Binder *
new_binder(Arena *arena, const BindOptions *options, Fallbacks *fallbacks)
{
    Binder *binder = arena_make(arena, Binder);
    *binder =
        (Binder){.arena = arena, .options = options, .fallbacks = fallbacks, .bind = bind_block};
    return binder;
}

static const Result *
bind_result(Binder *binder, const Query *query)
{
    Rows rows = bind_block(binder, query, NULL);
    if (scope_level(binder, query) != FALLBACK_AS_WRITTEN)
        binder->query = query;
    Block block = block_start(binder, rows.rel);
    Result *result = arena_make(binder->arena, Result);
    result->columns = block_pin_all(&block, &rows.values);
    result->rel = block.top;

    const char *problem = NULL;
    const Rel *fault = checker_find_fault(binder->arena, result, &problem);
    if (fault)
        fallbacks_keep_as_written(binder->arena, binder->fallbacks, fault->origin.block, problem);
    return fault ? NULL : result;
}

const Result *
bind_query(Arena *arena, const BindOptions *options, const Query *query, Fallbacks *fallbacks)
{
    Binder *binder = new_binder(arena, options, fallbacks);
    if (setjmp(binder->abandoned))
        return NULL;
    return bind_result(binder, query);
}

const char *
bind_guarded_text(Arena *arena, const Query *query, bool keeps_views)
{
    BindOptions *options = arena_make(arena, BindOptions);
    options->keeps_views = keeps_views;
    Binder *binder = new_binder(arena, options, arena_make(arena, Fallbacks));
    if (setjmp(binder->abandoned))
        return NULL;
    return expr_print(arena, text_query(binder, query), NULL, NULL);
}
