/* Reads GROUP BY, and expands ROLLUP, CUBE and GROUPING SETS into a plain list of sets. */
#include "dvm/sql/reading.h"

/* Each set becomes a stage. A query with more is kept whole. */
enum {
    MOST_SETS = 256
};

static const char *const TOO_MANY = "more than 256 grouping sets";

static List *
set_union(Reader *reader, const List *a, const List *b)
{
    List *both = arena_make(reader->arena, List);
    list_extend(reader->arena, both, a);
    for (int i = 0; i < b->count; i++)
        list_add_once(reader->arena, both, b->items[i]);
    return both;
}

/* An expression, or a parenthesised list of them. */
static List *
read_set(Reader *reader, Query *query, Span item)
{
    if (item.count == 1 && span_is(item, 0, "(") && !item.nodes[0]->hole)
        item = item.nodes[0]->inside;
    List parts = span_split(reader->arena, item, ",");
    List *set = arena_make(reader->arena, List);
    for (int i = 0; i < parts.count; i++) {
        Span key = span_bare(span_at(&parts, i));
        int index = 0;
        while (index < query->group.count && !span_equal(key, span_at(&query->group, index)))
            index++;
        if (index == query->group.count)
            list_add(reader->arena, &query->group, span_copy(reader->arena, key));
        list_add_once(reader->arena, set, query->group.items[index]);
    }
    return set;
}

static List
product(Reader *reader, Query *query, const List *a, const List *b)
{
    List sets = {0};
    for (int i = 0; i < a->count * b->count && !query->irregular; i++) {
        list_add(reader->arena, &sets,
                 set_union(reader, a->items[i / b->count], b->items[i % b->count]));
        if (sets.count > MOST_SETS)
            query->irregular = TOO_MANY;
    }
    return sets;
}

static List
read_sets(Reader *reader, Query *query, Span item)
{
    List sets = {0};
    bool listed = span_is(item, 1, "SETS");
    bool cube = span_is(item, 0, "CUBE");
    if (!listed && !cube && !span_is(item, 0, "ROLLUP")) {
        list_add(reader->arena, &sets, read_set(reader, query, item));
        return sets;
    }

    if (!listed)
        list_add(reader->arena, &sets, arena_make(reader->arena, List));
    List parts = span_split(reader->arena, item.nodes[item.count - 1]->inside, ",");
    for (int i = 0; i < parts.count && !query->irregular; i++) {
        List more = read_sets(reader, query, span_at(&parts, i));
        if (!listed) {
            List last = {.items = sets.items + sets.count - 1, .count = 1};
            more = product(reader, query, cube ? &sets : &last, &more);
        }
        list_extend(reader->arena, &sets, &more);
        if (sets.count > MOST_SETS)
            query->irregular = TOO_MANY;
    }
    return sets;
}

static bool
has_set(Reader *reader, const List *sets, const List *set)
{
    for (int i = 0; i < sets->count; i++) {
        const List *other = sets->items[i];
        if (other->count == set->count && set_union(reader, other, set)->count == set->count)
            return true;
    }
    return false;
}

void
sets_read(Reader *reader, Query *query, Span group_by)
{
    if (!group_by.count)
        return;
    bool distinct = span_is(group_by, 0, "DISTINCT");
    group_by = span_from(group_by, distinct);
    expression_read(reader, query, group_by);

    List sets = {0};
    list_add(reader->arena, &sets, arena_make(reader->arena, List));
    List items = span_split(reader->arena, group_by, ",");
    for (int i = 0; i < items.count; i++) {
        List more = read_sets(reader, query, span_at(&items, i));
        sets = product(reader, query, &sets, &more);
    }
    /* The select list spells a constant otherwise, so its uses could not be told. */
    for (int i = 0; sets.count > 1 && i < query->group.count; i++) {
        List holes = {0};
        span_holes(reader->arena, span_at(&query->group, i), &holes);
        if (!holes.count)
            query->irregular = "a constant in a grouping set";
    }
    for (int i = 0; i < sets.count; i++)
        if (!distinct || !has_set(reader, &query->sets, sets.items[i]))
            list_add(reader->arena, &query->sets, sets.items[i]);
}
