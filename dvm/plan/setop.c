/* Plans UNION, INTERSECT and EXCEPT: all rows in one stream, then counted for each side. */
#include "dvm/plan/planning.h"

/* `arms` is a list of Rows with equally many values. */
Rows
setop_union(Planner *planner, const List *arms, const char *label)
{
    Arena *arena = planner->arena;
    const Rows *first = list_at(arms, 0);
    Rows rows = {.stage = stage_new(arena, STAGE_UNION, label, planner->current, first->stage)};
    for (int i = 1; i < arms->count; i++)
        stage_add_input(arena, rows.stage, ((Rows *)arms->items[i])->stage);
    for (int i = 0; i < first->values.count; i++) {
        Column *column = stage_add_column(arena, rows.stage, NULL);
        for (int arm = 0; arm < arms->count; arm++)
            list_add(arena, &column->arms, ((Rows *)arms->items[arm])->values.items[i]);
        list_add(arena, &rows.values, fragment_format(arena, "%C", column));
    }
    return rows;
}

/* INTERSECT or EXCEPT of two inputs. */
static Rows
compare_counts(Planner *planner, const Query *query, Rows left, Rows right)
{
    Arena *arena = planner->arena;
    Rows sides[2] = {left, right};
    Rows tagged[2] = {{.stage = left.stage}, {.stage = right.stage}};
    List arms = {0};
    for (int i = 0; i < 2; i++) {
        list_extend(arena, &tagged[i].values, &sides[i].values);
        for (int tag = 0; tag < 2; tag++)
            list_add(arena, &tagged[i].values,
                     fragment_format(arena, tag == i ? "true" : "NULL::boolean"));
        list_add(arena, &arms, &tagged[i]);
    }
    Rows both = setop_union(planner, &arms, "both sides");

    List calls = {0};
    Call counts[2];
    for (int i = 0; i < 2; i++) {
        counts[i] =
            (Call){.name = "count", .argument = list_at(&both.values, left.values.count + i)};
        list_add(arena, &calls, &counts[i]);
    }

    both.values.count = left.values.count;

    /* With no columns there would be one group even of no rows, but its counts of 0 add nothing. */
    Block block = block_start(planner, both.stage);
    Rows counted = aggregate_plan(&block, &both.values, &(List){0}, &calls);
    bool intersect = query->kind == QUERY_INTERSECT;
    block.top->label = intersect ? "INTERSECT" : "EXCEPT";
    Fragment *copies = fragment_format(arena,
                                       intersect    ? "LEAST(%F, %F)"
                                       : query->all ? "%F - %F"
                                                    : "%F * (%F = 0)::integer",
                                       counted.values.items[0], counted.values.items[1]);
    List condition = {0};
    list_add(arena, &condition, fragment_format(arena, "%F > 0", copies));
    block_filter(&block, &condition);
    if (query->all) {
        block.top->copies = stage_use(arena, block.top, copies);
        block.top->multiplies = true;
    }
    return (Rows){.stage = block.top, .values = counted.keys};
}

Rows
setop_plan(Planner *planner, Query *query)
{
    Arena *arena = planner->arena;
    List arms = {0};
    for (int i = 0; i < query->arms.count; i++) {
        Rows *arm = arena_make(arena, Rows);
        *arm = planner_query(planner, query->arms.items[i]);
        list_add(arena, &arms, arm);
    }
    Rows rows = query->kind == QUERY_UNION ? setop_union(planner, &arms, "UNION ALL")
                                           : *(Rows *)list_at(&arms, 0);
    for (int i = 1; i < arms.count && query->kind != QUERY_UNION; i++)
        rows = compare_counts(planner, query, rows, *(Rows *)arms.items[i]);

    Block block = block_start(planner, rows.stage);
    if (query->kind == QUERY_UNION && !query->all)
        aggregate_distinct(&block, &rows.values);
    for (int i = 0; i < query->order.count; i++) {
        Span key = ((SortItem *)query->order.items[i])->expression;
        int position = span_integer(key);
        if (position < 1 || position > rows.values.count)
            planner_abandon(planner, query->serial);
        render_replace(arena, span_bare(key), rows.values.items[position - 1]);
    }
    ranking_limit(&block, query);
    rows.stage = block.top;
    return rows;
}
