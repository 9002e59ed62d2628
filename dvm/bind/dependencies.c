/*
 * Works out which outer values a changed row can matter to, in a subquery that is kept as written.
 *
 * A row must satisfy the conditions that name only its table and the outer values. A table with no
 * such link to them borrows that of a table it is joined with, through that table's current rows.
 * If one of those has changed too, its own dependency follows the rest of the same path.
 */
#include "dvm/bind/binder.h"

/* An equality of columns, the first of them this table's. It is never true of a padded row. */
typedef struct Equality {
    ColumnRef sides[2];
    Span text;  /* empty for USING */
    bool outer; /* the second is an outer value */
} Equality;

typedef struct Table {
    const Range *range;
    List conditions; /* of Span */
    List equalities;
    bool reached;
    const Equality *link; /* how, unless by a condition of its own */
    struct Table *next;
} Table;

typedef struct Search {
    Binder *binder;
    Arena *arena;
    const Query *root;
    List tables;
} Search;

/* A scan of the columns that the query uses. */
Rows
dependencies_scan(Binder *binder, const Range *range)
{
    Arena *arena = binder->arena;
    List attributes = {0};
    for (int i = 0; i < range->used.count; i++)
        if (range->used.items[i])
            list_add(arena, &attributes, list_at(&range->relation->columns, i));
    Rows rows = {.rel = rel_scan(arena, binder->options->glossary, range->relation, range->only,
                                 range->alias, &attributes)};
    for (int i = 0, next = 0; i < range->used.count; i++)
        list_add(arena, &rows.values,
                 range->used.items[i] ? expr_column(arena, list_at(&rows.rel->columns, next++))
                                      : NULL);
    return rows;
}

static const Hole *
cast_column(Span span)
{
    span = span_bare(span);
    return span_is(span, 1, "::") ? cast_column(span_slice(span, 0, 1))
                                  : span_hole(span, HOLE_COLUMN);
}

static void
add_equality(Search *search, Table *table, ColumnRef a, ColumnRef b, Span text, bool outer)
{
    if ((a.range == table->range) == (b.range == table->range))
        return;
    Equality *equality = arena_make(search->arena, Equality);
    *equality =
        a.range == table->range ? (Equality){{a, b}, text, outer} : (Equality){{b, a}, text, outer};
    list_add(search->arena, &table->equalities, equality);
}

static void
add_conditions(Search *search, Table *table, Span clause)
{
    List conjuncts = span_conjuncts(search->arena, clause);
    ExprParser parser = text_parser(search->binder);
    for (int i = 0; i < conjuncts.count; i++) {
        Span conjunct = span_at(&conjuncts, i);
        List holes = {0};
        span_holes(search->arena, conjunct, &holes);
        int own = 0;
        int outer = 0;
        for (int j = 0; j < holes.count; j++) {
            const Hole *hole = holes.items[j];
            own += hole->kind == HOLE_COLUMN && hole->column.range == table->range;
            outer += hole->kind == HOLE_COLUMN && list_has(&search->root->outer, hole);
        }
        if (own + outer == holes.count) {
            list_add(search->arena, &table->conditions, conjuncts.items[i]);
            table->reached |= own && outer;
        }
        Binary binary;
        if (span_comparison(&parser, conjunct, &binary) == COMPARE_EQUAL &&
            cast_column(binary.sides[0]) && cast_column(binary.sides[1]))
            add_equality(search, table, cast_column(binary.sides[0])->column,
                         cast_column(binary.sides[1])->column, conjunct, outer > 0);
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
    bool preserved =
        range->join == WRITTEN_FULL || range->join == (left ? WRITTEN_LEFT : WRITTEN_RIGHT);
    if (!*optional && !preserved) {
        add_conditions(search, table, range->on);
        for (int i = 0; i < range->using.count; i++) {
            const JoinColumn *pair = range->using.items[i];
            add_equality(search, table, pair->first, pair->second, (Span){0}, false);
        }
    }
    *optional |= range->join == WRITTEN_FULL || (range->join != WRITTEN_INNER && !preserved);
    return true;
}

static Table *
read_table(Search *search, const Range *range)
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
    for (int i = 0; i < table->equalities.count && !table->reached; i++) {
        const Equality *link = table->equalities.items[i];
        int index = list_index(&search->root->tables, link->sides[1].range);
        Table *other = index < 0 ? NULL : search->tables.items[index];
        if (other && other->reached) {
            *table = (Table){table->range, table->conditions, table->equalities, true, link, other};
            return true;
        }
    }
    return false;
}

static const Expr *
bind_predicate(const Search *search, const Table *first)
{
    Binder *binder = search->binder;
    Arena *arena = search->arena;
    List tests = {0};
    for (const Table *table = first; table; table = table->next) {
        const Equality *link = table->link;
        for (int i = 0; i < table->conditions.count; i++)
            list_add(arena, &tests, text_value(binder, span_at(&table->conditions, i)));
        if (link)
            list_add(arena, &tests,
                     link->text.count
                         ? text_value(binder, link->text)
                         : expr_format(arena, "%E = %E", scope_column(binder, link->sides[0]),
                                       scope_column(binder, link->sides[1])));
    }
    return tests.count ? expr_connect(arena, EXPR_AND, &tests) : NULL;
}

static void
add_dependency(const Search *search, const Table *first, Rel *draft)
{
    Binder *binder = search->binder;
    Arena *arena = search->arena;
    Dependency *dependency = arena_make(arena, Dependency);
    *dependency = (Dependency){.changed = draft->inputs.count, .through = -1};
    /* A range may also be bound in its own right, if it is in a view or CTE. */
    int bindings = binder->bindings.count;
    const Query *query = binder->query;
    binder->query = NULL;
    for (const Table *table = first; table; table = table->next, dependency->through++) {
        Rows rows = dependencies_scan(binder, table->range);
        scope_bind(binder, table->range, rows.values);
        list_add(arena, &draft->inputs, rows.rel);
    }
    dependency->predicate = bind_predicate(search, first);
    for (int i = 0; i < first->equalities.count; i++) {
        const Equality *equality = first->equalities.items[i];
        for (int side = 0; side < 2 && (equality == first->link || equality->outer); side++)
            list_add(arena, &dependency->lookups, scope_column(binder, equality->sides[side]));
    }
    binder->bindings.count = bindings;
    binder->query = query;
    list_add(arena, &draft->apply.dependencies, dependency);
}

/* `clocks` is a list of Hole. */
void
dependencies_add_clocks(Binder *binder, Rel *draft, const List *clocks)
{
    Arena *arena = binder->arena;
    Rel clock = {.kind = REL_CLOCK, .origin = scope_origin(binder)};
    const Query *query = binder->query;
    binder->query = NULL;
    for (int i = 0; i < clocks->count; i++)
        list_add(arena, &clock.assignments,
                 assignment_named(arena, text_value(binder, ((Hole *)clocks->items[i])->text)));
    binder->query = query;
    if (!clocks->count)
        return;
    Dependency *dependency = arena_make(arena, Dependency);
    dependency->changed = list_add(arena, &draft->inputs, rel_make(arena, clock));
    list_add(arena, &draft->apply.dependencies, dependency);
}

/* Gives the draft of an item a Dependency for each table that a query reads, and for the clock. */
void
dependencies_add(Binder *binder, Rel *draft, const Query *query)
{
    Search search = {binder, binder->arena, query, {0}};
    for (int i = 0; i < query->tables.count; i++)
        list_add(search.arena, &search.tables, read_table(&search, query->tables.items[i]));
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = 0; i < search.tables.count; i++)
            grew |= borrow_link(&search, search.tables.items[i]);
    }
    for (int i = 0; i < search.tables.count; i++)
        add_dependency(&search, search.tables.items[i], draft);
    dependencies_add_clocks(binder, draft, &query->clocks);
}
