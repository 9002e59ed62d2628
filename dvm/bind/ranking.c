/* Binds what depends on a row's place among others: windows, DISTINCT ON and LIMIT. */
#include "dvm/bind/binder.h"

/* The block's keys and more, as columns. */
static List
bind_keys(Block *block, const List *spans)
{
    List values = list_clone(block->arena, &block->keys);
    for (int i = 0; i < spans->count; i++)
        list_add(block->arena, &values, value_bind(block, span_at(spans, i)));
    List columns = block_pin_all(block, &values);
    for (int i = 0; i < block->keys.count; i++)
        block->keys.items[i] = (void *)expr_column(block->arena, columns.items[i]);
    List keys = {0};
    list_merge(block->arena, &keys, &columns);
    return keys;
}

void
ranking_distinct_on(Block *block, const Query *query)
{
    Rel draft = {
        .kind = REL_TOP_K, .label = "DISTINCT ON", .keys = bind_keys(block, &query->distinct_on)};
    draft.ranking = (Ranking){.order = order_complete(block, query), .limit = 1};
    block_push(block, draft);
}

void
ranking_limit(Block *block, const Query *query)
{
    if (!query->limit.count && !query->offset.count)
        return;
    Rel draft = {.kind = REL_TOP_K, .label = "LIMIT", .keys = bind_keys(block, &(List){0})};
    draft.ranking = (Ranking){order_complete(block, query),
                              query->offset.count ? span_integer(query->offset) : 0,
                              span_integer(query->limit), query->with_ties};
    block_push(block, draft);
}

static bool
same_spans(const List *a, const List *b)
{
    for (int i = 0; i < a->count && a->count == b->count; i++)
        if (!span_equal(span_at(a, i), span_at(b, i)))
            return false;
    return a->count == b->count;
}

static const Expr *
bind_window_call(Block *block, const Hole *call, const List *keys, const List *order)
{
    Arena *arena = block->arena;
    ExprParser parser = value_parser(block);
    ExprBuilder builder = {0};
    List partition = expr_of_columns(arena, keys);
    builder_format(arena, &builder, "%T OVER (", expr_parse_parts(&parser, call->head));
    if (keys->count)
        builder_format(arena, &builder, "PARTITION BY %T", expr_join(arena, &partition, ", "));
    if (order->count)
        builder_format(arena, &builder, "%sORDER BY %T", keys->count ? " " : "",
                       sort_keys_text(arena, order));
    if (call->window->frame.count)
        builder_format(arena, &builder, " %s", span_text(arena, call->window->frame));
    else if (order->count && !call->window->order.count)
        builder_format(arena, &builder,
                       " ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING");
    builder_format(arena, &builder, ")");
    Expr draft = *builder_finish(arena, &builder);
    Frame *frame = arena_make(arena, Frame);
    *frame = frames_read(arena, call);
    frame->partition_keys = keys->count;
    frame->is_ordered = order->count;
    /* With an inherited order, the frame is the whole partition. */
    if (!call->window->order.count)
        frame->preceding = frame->following = FRAME_UNBOUNDED;
    draft.frame = frame;
    if (name_among(call->name, "row_number rank dense_rank count"))
        draft.type = scope_type(block->binder, "bigint");
    return expr_make(arena, draft);
}

/* One relation for calls that have the same partitions. */
static void
bind_windows(Block *block, const List *calls)
{
    Arena *arena = block->arena;
    Rel draft = {.kind = REL_WINDOW,
                 .keys = bind_keys(block, &((Hole *)list_at(calls, 0))->window->partition)};
    Ranking ranks = {.limit = -1};
    for (int i = 0; i < calls->count; i++) {
        const Hole *call = calls->items[i];
        List order = block->order.count && call_depends_on_order(call)
                         ? block->order
                         : order_bind(block, &call->window->order);
        list_add(arena, &draft.assignments,
                 assignment_named(arena, bind_window_call(block, call, &draft.keys, &order)));
        ranks.order = i ? ranks.order : order;
        ranks.with_ties |= name_among(call->name, "rank");
        if (!name_among(call->name, "row_number rank") ||
            !expr_equal(sort_keys_text(arena, &order), sort_keys_text(arena, &ranks.order)))
            ranks.order = (List){0};
    }
    draft.ranking = ranks;
    block_push(block, draft);
    for (int i = 0; i < calls->count; i++)
        scope_define(block->binder, ((Hole *)calls->items[i])->text,
                     expr_column(arena, ((Assignment *)draft.assignments.items[i])->column));
}

void
ranking_windows(Block *block, const Query *query)
{
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *first = query->calls.items[i];
        if (first->kind != HOLE_WINDOW || scope_find(block->binder, first->text))
            continue;
        List calls = {0};
        List texts = {0};
        for (int j = i; j < query->calls.count; j++) {
            const Hole *call = query->calls.items[j];
            const char *text = span_text(block->arena, call->text);
            if (call->kind != HOLE_WINDOW || list_find(&texts, text) >= 0 ||
                !same_spans(&first->window->partition, &call->window->partition))
                continue;
            list_add(block->arena, &calls, call);
            list_add(block->arena, &texts, text);
        }
        bind_windows(block, &calls);
    }
}
