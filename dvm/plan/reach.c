/*
 * Works out which outer values a changed row can matter to, in a subquery that is kept as written.
 *
 * A row must satisfy the conditions that name only its table and the outer values. A table with no
 * such link to them borrows that of a table it is joined with, through that table's current rows.
 * If one of those has changed too, its own watch follows the rest of the same path.
 */
#include "dvm/plan/planning.h"

/* An equality of columns, the first of them this table's. It is never true of a padded row. */
typedef struct Link {
    ColumnRef sides[2];
    Span text;  /* empty for USING */
    bool outer; /* the second is an outer value */
} Link;

typedef struct Table {
    Range *range;
    List conditions; /* of Span */
    List links;
    bool reached;
    const Link *link; /* how, unless by a condition of its own */
    struct Table *next;
} Table;

typedef struct Search {
    Planner *planner;
    Arena *arena;
    const Query *root;
    List tables;
} Search;

static const Hole *
cast_column(Span span)
{
    span = span_bare(span);
    return span_is(span, 1, "::") ? cast_column(span_slice(span, 0, 1))
                                  : span_hole(span, HOLE_COLUMN);
}

static void
add_link(Search *search, Table *table, ColumnRef a, ColumnRef b, Span text, bool outer)
{
    if ((a.range == table->range) == (b.range == table->range))
        return;
    Link *link = arena_make(search->arena, Link);
    *link = a.range == table->range ? (Link){{a, b}, text, outer} : (Link){{b, a}, text, outer};
    list_add(search->arena, &table->links, link);
}

static void
add_conditions(Search *search, Table *table, Span clause)
{
    List conjuncts = from_conjuncts(search->arena, clause);
    for (int i = 0; i < conjuncts.count; i++) {
        Span conjunct = span_at(&conjuncts, i);
        List holes = {0};
        span_holes(search->arena, conjunct, &holes);
        int own = 0;
        int outer = 0;
        for (int j = 0; j < holes.count; j++) {
            const Hole *hole = holes.items[j];
            own += hole->kind == HOLE_COLUMN && hole->column.range == table->range;
            outer += hole->kind == HOLE_COLUMN && list_index(&search->root->outer, hole) >= 0;
        }
        if (own + outer == holes.count) {
            list_add(search->arena, &table->conditions, conjuncts.items[i]);
            table->reached |= own && outer;
        }
        Span sides[2];
        if (span_binary(conjunct, "=", &sides[0], &sides[1]) && cast_column(sides[0]) &&
            cast_column(sides[1]))
            add_link(search, table, cast_column(sides[0])->column, cast_column(sides[1])->column,
                     conjunct, outer > 0);
    }
}

/* Adds the conditions without which a row of the table adds nothing. Says if it is in `range`. */
static bool
add_joins(Search *search, Table *table, const Range *range, bool *optional)
{
    if (range->kind != RANGE_JOIN)
        return range == table->range;
    bool left = add_joins(search, table, range->left, optional);
    if (!left && !add_joins(search, table, range->right, optional))
        return false;
    bool preserved = range->join == JOIN_FULL || range->join == (left ? JOIN_LEFT : JOIN_RIGHT);
    if (!*optional && !preserved) {
        add_conditions(search, table, range->on);
        for (int i = 0; i < range->using.count; i++) {
            const JoinColumn *pair = range->using.items[i];
            add_link(search, table, pair->first, pair->second, (Span){0}, false);
        }
    }
    *optional |= range->join == JOIN_FULL || (range->join != JOIN_INNER && !preserved);
    return true;
}

static Table *
read_table(Search *search, Range *range)
{
    Table *table = arena_make(search->arena, Table);
    table->range = range;
    bool optional = false;
    for (int i = 0; i < range->owner->from.count; i++)
        add_joins(search, table, range->owner->from.items[i], &optional);
    if (!optional)
        add_conditions(search, table, range->owner->where);
    return table;
}

static bool
borrow_link(const Search *search, Table *table)
{
    for (int i = 0; i < table->links.count && !table->reached; i++) {
        const Link *link = table->links.items[i];
        int index = list_index(&search->root->tables, link->sides[1].range);
        Table *other = index < 0 ? NULL : search->tables.items[index];
        if (other && other->reached) {
            *table = (Table){table->range, table->conditions, table->links, true, link, other};
            return true;
        }
    }
    return false;
}

/* Notes the columns by which the subquery finds a table's rows, and by which its watch goes back.
 */
static void
add_lookups(const Search *search, const Table *table, Watch *watch)
{
    Arena *arena = search->arena;
    for (int i = 0; i < table->links.count; i++) {
        const Link *link = table->links.items[i];
        if (link != table->link && !link->outer)
            continue;
        list_add(arena, &watch->sought, render_column(link->sides[0]));
        list_add(arena, &watch->sought, render_column(link->sides[1]));
    }
}

static Watch *
watch_table(const Search *search, const Table *first)
{
    Arena *arena = search->arena;
    Watch *watch = arena_make(arena, Watch);
    /* A range may also be planned in its own right, if it is in a view or CTE. */
    List planned = {0};
    for (const Table *table = first; table; table = table->next) {
        Rows rows = planner_source(search->planner, table->range);
        Binding *binding = arena_make(arena, Binding);
        binding->values = (Fragment **)rows.values.items;
        list_add(arena, &planned, table->range->annotation);
        table->range->annotation = binding;
        if (table != first)
            list_add(arena, &watch->through, rows.stage);
        else
            watch->stage = rows.stage;
    }
    for (int i = 0; i < first->range->used.count; i++)
        if (first->range->used.items[i])
            list_add(arena, &watch->columns, render_column((ColumnRef){first->range, i}));

    List tests = {0};
    for (const Table *table = first; table; table = table->next) {
        const Link *link = table->link;
        for (int i = 0; i < table->conditions.count; i++)
            list_add(arena, &tests,
                     render_as_bound(search->planner, span_at(&table->conditions, i)));
        if (link)
            list_add(arena, &tests,
                     link->text.count
                         ? render_as_bound(search->planner, link->text)
                         : fragment_format(arena, "%F = %F", render_column(link->sides[0]),
                                           render_column(link->sides[1])));
    }
    if (tests.count)
        watch->reach = fragment_format(arena, "(%F)", fragment_join(arena, &tests, ") AND ("));
    add_lookups(search, first, watch);
    int next = 0;
    for (const Table *table = first; table; table = table->next)
        table->range->annotation = planned.items[next++];
    return watch;
}

/* A Watch for each table that a query reads, in terms of the enclosing query's columns. */
List
reach_watches(Planner *planner, const Query *query)
{
    Search search = {planner, planner->arena, query, {0}};
    for (int i = 0; i < query->tables.count; i++)
        list_add(search.arena, &search.tables, read_table(&search, query->tables.items[i]));
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = 0; i < search.tables.count; i++)
            grew |= borrow_link(&search, search.tables.items[i]);
    }
    List watches = {0};
    for (int i = 0; i < search.tables.count; i++)
        list_add(search.arena, &watches, watch_table(&search, search.tables.items[i]));
    return watches;
}
