/* Plans what depends on a row's place among others: windows, DISTINCT ON and LIMIT. */
#include "dvm/plan/planning.h"

/* Rows kept past the boundary, so that members can leave without a new search. */
enum {
    SPARE_ROWS = 100,
    SPARE_ROWS_PER_KEY = 8
};

/* The block's keys and more, as columns. */
static List
plan_keys(Block *block, const List *spans)
{
    List keys = {0};
    list_extend(block->arena, &keys, &block->keys);
    for (int i = 0; i < spans->count; i++)
        list_add(block->arena, &keys, value_plan(block, span_at(spans, i)));
    for (int i = 0; i < keys.count; i++)
        keys.items[i] = block_pinned(block, keys.items[i]);
    return keys;
}

static Stage *
push_keyed(Block *block, StageKind kind, const char *label, const List *keys)
{
    Stage *stage = block_push(block, kind, label);
    for (int i = 0; i < keys->count; i++)
        block_add_key(block, keys->items[i]);
    return stage;
}

static void
set_ranking(Arena *arena, Stage *stage, Ranking ranking)
{
    stage->ranking = arena_make(arena, Ranking);
    *stage->ranking = ranking;
    stage_use(arena, stage, ranking.order);
}

/* Keeps the first rows of each key: all that `ranking` could take, and some to spare. */
static void
push_reserve(Block *block, const List *keys, Ranking ranking)
{
    int wanted = ranking.offset + ranking.limit;
    int spare = keys->count ? SPARE_ROWS_PER_KEY : SPARE_ROWS;
    Stage *stage = push_keyed(block, STAGE_RESERVE, "leading rows", keys);
    stage->wanted = wanted;
    List sorted = ranking.order ? fragment_columns(block->arena, ranking.order) : (List){0};
    for (int i = 0; i < sorted.count; i++)
        list_add(block->arena, &stage->required, stage_carry(block->arena, stage, sorted.items[i]));
    set_ranking(
        block->arena, stage,
        (Ranking){ranking.order, 0, wanted + (wanted > spare ? wanted : spare), ranking.with_ties});
}

static void
plan_cut(Block *block, List keys, Ranking ranking, const char *label)
{
    lookup_prepare(block, &keys, false);
    if (ranking.limit >= 0)
        push_reserve(block, &keys, ranking);
    set_ranking(block->arena, push_keyed(block, STAGE_BY_KEY, label, &keys), ranking);
}

void
ranking_distinct_on(Block *block, Query *query)
{
    List keys = plan_keys(block, &query->distinct_on);
    plan_cut(block, keys, (Ranking){.order = order_complete(block, query), .limit = 1},
             "DISTINCT ON");
}

void
ranking_limit(Block *block, Query *query)
{
    if (!query->limit.count && !query->offset.count)
        return;
    List keys = plan_keys(block, &(List){0});
    Ranking ranking = {order_complete(block, query),
                       query->offset.count ? span_integer(query->offset) : 0,
                       span_integer(query->limit), query->with_ties};
    plan_cut(block, keys, ranking, "LIMIT");
}

static bool
same_spans(const List *a, const List *b)
{
    for (int i = 0; i < a->count && a->count == b->count; i++)
        if (!span_equal(span_at(a, i), span_at(b, i)))
            return false;
    return a->count == b->count;
}

/* One stage for calls that have the same partitions. */
static void
plan_windows(Block *block, const List *calls)
{
    Arena *arena = block->arena;
    List keys = plan_keys(block, &((Hole *)list_at(calls, 0))->window->partition);
    List orders = {0};
    List heads = {0};
    for (int i = 0; i < calls->count; i++) {
        const Hole *call = calls->items[i];
        list_add(arena, &orders,
                 block->order && call_depends_on_order(call)
                     ? block->order
                     : order_plan(block, &call->window->order));
        value_prepare_parts(block, call->head);
        list_add(arena, &heads, render_span(block->planner, call->head));
    }
    lookup_prepare(block, &keys, false);
    Stage *stage = push_keyed(block, STAGE_BY_KEY, "window", &keys);

    Ranking ranks = {.order = list_at(&orders, 0)};
    for (int i = 0; i < calls->count; i++) {
        const Hole *call = calls->items[i];
        Fragment *order = orders.items[i];
        Fragment *value = fragment_format(arena, "%F OVER (", heads.items[i]);
        if (keys.count)
            fragment_append(arena, value, "PARTITION BY %F", fragment_join(arena, &keys, ", "));
        if (order)
            fragment_append(arena, value, " ORDER BY %F", order);
        if (order && !call->window->order.count && !call->window->frame.count)
            fragment_append(arena, value,
                            " ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING");
        fragment_append(arena, value, " %F)", render_span(block->planner, call->window->frame));
        Column *column = stage_add_column(arena, stage, value);
        render_replace(arena, call->text, fragment_format(arena, "%C", column));

        ranks.with_ties |= name_among(call->name, "rank");
        if (!name_among(call->name, "row_number rank") || !order ||
            (ranks.order && !fragment_equal(order, ranks.order)))
            ranks.order = NULL;
    }
    if (ranks.order) {
        stage->ranks = arena_make(arena, Ranking);
        *stage->ranks = ranks;
    }
}

void
ranking_windows(Block *block, Query *query)
{
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *first = query->calls.items[i];
        if (first->kind != HOLE_WINDOW || first->text.nodes[0]->annotation)
            continue;
        List calls = {0};
        for (int j = i; j < query->calls.count; j++) {
            const Hole *call = query->calls.items[j];
            if (call->kind == HOLE_WINDOW &&
                same_spans(&first->window->partition, &call->window->partition))
                list_add(block->arena, &calls, call);
        }
        plan_windows(block, &calls);
    }
}

/* A filter such as "row_number <= 3" lets the window see only the leading rows. */
void
ranking_note_filter(Block *block, Span conjunct)
{
    Span sides[2];
    if (!span_binary(conjunct, "< <= =", &sides[0], &sides[1]) &&
        !span_binary(conjunct, "> >=", &sides[1], &sides[0]))
        return;
    const Hole *hole = span_hole(sides[0], HOLE_COLUMN);
    const Column *column = hole ? fragment_column(render_column(hole->column)) : NULL;
    Stage *stage = block->top;
    while (stage->kind == STAGE_LINEAR && stage->input)
        stage = stage->input;
    if (!column || column->stage != stage || !stage->ranks || span_integer(sides[1]) < 0)
        return;

    List keys = stage_key_values(block->arena, stage);
    Block below = block_start(block->planner, stage->input);
    stage->ranks->limit = span_integer(sides[1]);
    push_reserve(&below, &keys, *stage->ranks);
    stage->inputs.items[0] = stage->input = below.top;
    stage->ranks = NULL;
}
