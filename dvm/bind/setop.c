/* Binds UNION, INTERSECT and EXCEPT: all rows in one relation, then counted for each side. */
#include "dvm/bind/binder.h"

/* INTERSECT or EXCEPT of two inputs. */
static Rows
compare_counts(Binder *binder, const Query *query, Rows left, Rows right)
{
    Arena *arena = binder->arena;
    Rows tagged[2] = {left, right};
    List arms = {0};
    for (int i = 0; i < 2; i++) {
        tagged[i].values = list_clone(arena, &tagged[i].values);
        for (int tag = 0; tag < 2; tag++)
            list_add(arena, &tagged[i].values,
                     tag == i ? scope_true(binder) : expr_format(arena, "NULL::boolean"));
        list_add(arena, &arms, &tagged[i]);
    }
    Rows both = block_union(binder, &arms, "both sides");

    List calls = {0};
    Call counts[2];
    for (int i = 0; i < 2; i++) {
        counts[i] =
            (Call){.name = "count", .argument = list_at(&both.values, left.values.count + i)};
        list_add(arena, &calls, &counts[i]);
    }
    both.values.count = left.values.count;

    /* With no columns there would be one group even of no rows, but its counts of 0 add nothing. */
    Block block = block_start(binder, both.rel);
    bool intersect = query->kind == QUERY_INTERSECT;
    Rows counted = aggregation_bind(&block, &both.values, &(List){0}, &calls,
                                    intersect ? "INTERSECT" : "EXCEPT");
    const Expr *copies = expr_format(arena,
                                     intersect    ? "LEAST(%E, %E)"
                                     : query->all ? "%E - %E"
                                                  : "%E * (%E = 0)::integer",
                                     counted.values.items[0], counted.values.items[1]);
    block_filter(&block, list_of(arena, expr_format(arena, "%E > 0", copies)));
    if (query->all)
        block_push(&block, (Rel){.kind = REL_REPEAT, .copies = copies});
    return (Rows){.rel = block.top, .values = counted.keys};
}

Rows
setop_bind(Binder *binder, const Query *query)
{
    Arena *arena = binder->arena;
    List arms = {0};
    for (int i = 0; i < query->arms.count; i++) {
        Rows *arm = arena_make(arena, Rows);
        *arm = binder->bind(binder, query->arms.items[i], NULL);
        list_add(arena, &arms, arm);
    }
    Rows rows =
        query->kind == QUERY_UNION ? block_union(binder, &arms, NULL) : *(Rows *)list_at(&arms, 0);
    for (int i = 1; i < arms.count && query->kind != QUERY_UNION; i++)
        rows = compare_counts(binder, query, rows, *(Rows *)arms.items[i]);

    Block block = block_start(binder, rows.rel);
    if (query->kind == QUERY_UNION && !query->all)
        aggregation_distinct(&block, &rows.values);
    for (int i = 0; i < query->order.count; i++) {
        Span key = ((SortItem *)query->order.items[i])->expression;
        int position = span_integer(key);
        if (position < 1 || position > rows.values.count)
            scope_abandon(binder, query, "its ORDER BY is not a list of column numbers");
        scope_define(binder, key, rows.values.items[position - 1]);
    }
    ranking_limit(&block, query);
    rows.rel = block.top;
    return rows;
}
