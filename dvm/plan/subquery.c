/* Plans a subquery in an expression as a join, where it can be one. */
#include "dvm/plan/planning.h"

/* EXISTS, IN, ANY or ALL, as a search for a partner among the subquery's rows. */
typedef struct Test {
    Hole *hole;
    Correlation correlation;
    bool all;
    Span left;     /* what is compared */
    Span operator; /* empty for IN */
    List operands; /* of Fragment: the left's values */
    Rows rows;
    List pairs;
    List others;
} Test;

static bool
read_test(Planner *planner, Hole *hole, Test *test)
{
    *test = (Test){.hole = hole, .left = hole->left};
    if (hole->test == TEST_OTHER) {
        Span inside = hole->text.nodes[0]->inside;
        int last = hole->left.count - 1;
        test->all = span_is(inside, last + 1, "ALL");
        if (!test->all && !span_is(inside, last + 1, "ANY"))
            return false;
        int start = last - span_is(hole->left, last - 1, "OPERATOR");
        test->operator= span_from(hole->left, start);
        test->left = span_slice(hole->left, 0, start);
    }
    if (hole->test == TEST_SCALAR)
        return false;
    bool existence = hole->test == TEST_EXISTS;
    if (!render_is_correlated(hole->query))
        return true;
    return correlation_read(planner, hole->query, existence, &test->correlation) &&
           !correlation_is_total(hole->query);
}

static void
plan_operands(Block *block, Test *test)
{
    Span left = test->left;
    if (test->hole->query->names.count == 1 && test->hole->test != TEST_EXISTS) {
        list_add(block->arena, &test->operands, value_plan(block, left));
    } else if (left.count) {
        List fields = span_split(block->arena, left.nodes[left.count - 1]->inside, ",");
        for (int i = 0; i < fields.count; i++)
            list_add(block->arena, &test->operands, value_plan(block, span_at(&fields, i)));
    }
}

static void
plan_rows(Block *block, Test *test)
{
    Query *query = test->hole->query;
    plan_operands(block, test);
    test->rows = render_is_correlated(query) ? correlation_plan(block, query, &test->correlation,
                                                                &test->pairs, &test->others)
                                             : planner_query(block->planner, query);
}

static bool
is_equality(const Test *test)
{
    return test->hole->test == TEST_IN || span_is(test->operator, 0, test->all ? "<>" : "=");
}

/* What a partner satisfies. For ALL, that is the failure of the comparison. */
static Fragment *
comparison(Block *block, const Test *test, const List *values)
{
    Arena *arena = block->arena;
    Fragment *operator= test->operator.count ? render_span(block->planner, test->operator)
                                             : fragment_format(arena, "=");
    return fragment_format(arena, "%s((%F) %F (%F))", test->all ? "NOT " : "",
                           fragment_join(arena, &test->operands, ", "), operator,
                           fragment_join(arena, values, ", "));
}

/* With only equalities, a partner's copies need not be told apart, so they are counted instead. */
static Stage *
join_partners(Block *block, Stage *rows, Match match, const List *given, const List *others,
              bool can_group)
{
    Planner *planner = block->planner;
    Arena *arena = block->arena;
    if (others->count || !can_group || planner_caution(planner, planner->current) != CAUTION_NONE)
        return block_join(block, rows, match, given, others);

    Block inner = block_start(planner, rows);
    List keys = {0};
    for (int i = 0; i < given->count; i++)
        list_add(arena, &keys, ((Pair *)given->items[i])->sides[1]);
    if (!keys.count)
        list_add(arena, &keys, fragment_format(arena, "true"));
    aggregate_distinct(&inner, &keys);
    List pairs = {0};
    for (int i = 0; i < given->count; i++)
        block_add_pair(arena, &pairs, ((Pair *)given->items[i])->sides[0], keys.items[i]);
    return block_join(block, inner.top, match, &pairs, others);
}

/* Joins on the comparison being true. */
static Stage *
join_true(Block *block, const Test *test, Match match)
{
    Arena *arena = block->arena;
    List pairs = {0};
    List others = {0};
    list_extend(arena, &pairs, &test->pairs);
    list_extend(arena, &others, &test->others);
    bool can_group = correlation_can_group(block->planner, test->hole->text);
    if (is_equality(test) && can_group)
        for (int i = 0; i < test->operands.count; i++)
            block_add_pair(arena, &pairs, test->operands.items[i], test->rows.values.items[i]);
    else if (test->operands.count)
        list_add(arena, &others, comparison(block, test, &test->rows.values));
    return join_partners(block, test->rows.stage, match, &pairs, &others, can_group);
}

/* Joins on the comparison being NULL. */
static Stage *
join_unknown(Block *block, const Test *test, Match match)
{
    Arena *arena = block->arena;
    List others = {0};
    list_extend(arena, &others, &test->others);
    if (!is_equality(test) || test->operands.count > 1 || others.count) {
        list_add(
            arena, &others,
            fragment_format(arena, "(%F) IS NULL", comparison(block, test, &test->rows.values)));
        return block_join(block, test->rows.stage, match, &test->pairs, &others);
    }
    /* All that matters of the other side is whether it has a NULL, or anything at all. */
    Block inner = block_start(block->planner, test->rows.stage);
    List keys = {0};
    for (int i = 0; i < test->pairs.count; i++)
        list_add(arena, &keys, ((Pair *)test->pairs.items[i])->sides[1]);
    list_add(arena, &keys, fragment_format(arena, "num_nulls(%F)", test->rows.values.items[0]));
    aggregate_distinct(&inner, &keys);
    List pairs = {0};
    for (int i = 0; i < test->pairs.count; i++)
        block_add_pair(arena, &pairs, ((Pair *)test->pairs.items[i])->sides[0], keys.items[i]);
    list_add(arena, &others,
             fragment_format(arena, "%F + num_nulls(%F) > 0", keys.items[keys.count - 1],
                             test->operands.items[0]));
    return block_join(block, inner.top, match, &pairs, &others);
}

/* Plans a condition that is just a test, or its negation. Returns false for any other. */
bool
subquery_filter(Block *block, Span conjunct)
{
    conjunct = span_bare(conjunct);
    bool negated = span_is(conjunct, 0, "NOT");
    Span span = span_bare(span_from(conjunct, negated));
    Hole *hole = span_hole(span, HOLE_SUBQUERY);
    Test test;
    if (!hole || span.nodes[0]->annotation || !query_varies(hole->query) ||
        !render_mentions(block->arena, span).values || !read_test(block->planner, hole, &test))
        return false;
    plan_rows(block, &test);
    bool wants_none = negated != test.all;
    join_true(block, &test, wants_none ? MATCH_ANTI : MATCH_SEMI);
    if (wants_none && test.operands.count)
        join_unknown(block, &test, MATCH_ANTI);
    return true;
}

static Fragment *
test_value(Block *block, Test *test)
{
    Arena *arena = block->arena;
    plan_rows(block, test);
    Column *found = stage_add_column(arena, join_true(block, test, MATCH_MARK), NULL);
    if (!test->operands.count)
        return fragment_format(arena, "%C", found);
    Column *unknown = stage_add_column(arena, join_unknown(block, test, MATCH_MARK), NULL);
    return fragment_format(arena, "CASE WHEN %C THEN %s WHEN NOT %C THEN %s END", found,
                           test->all ? "false" : "true", unknown, test->all ? "true" : "false");
}

/* Leaves one row for each of `keys`. Having had more is an error only where the value is used. */
static Fragment *
sole_value(Block *block, List *keys, Fragment *value)
{
    Arena *arena = block->arena;
    Call one = {.argument =
                    fragment_format(arena, "freshet.any_value(%C)", block_pin(block, value))};
    Call count = {.name = "count"};
    Rows rows = aggregate_plan(block, keys, &(List){0},
                               &(List){.items = (void *[]){&one, &count}, .count = 2});
    block->top->label = "value of a subquery";
    block->top->scalar = true;
    *keys = rows.keys;
    return fragment_format(arena, "CASE WHEN %F > 1 THEN freshet.refuse_rows(%F) ELSE %F END",
                           rows.values.items[1], rows.values.items[0], rows.values.items[0]);
}

static Fragment *
uncorrelated_value(Block *block, Query *query)
{
    Rows rows = planner_query(block->planner, query);
    Block inner = block_start(block->planner, rows.stage);
    Fragment *value = rows.values.items[0];
    if (!inner.top->single)
        value = sole_value(&inner, &(List){0}, value);
    block_cross(block, inner.top);
    return value;
}

static bool
gives_one_row(const Query *query)
{
    return span_integer(query->limit) == 1 && !query->with_ties;
}

/*
 * Whether a correlated subquery is better joined. One that reads tables directly and keeps nothing
 * of its own is better asked about just the outer values that occur.
 */
static bool
read_scalar(Planner *planner, const Query *query, Correlation *correlation)
{
    bool derived = false;
    for (int i = 0; i < query->ranges.count; i++)
        derived |= ((Range *)query->ranges.items[i])->kind == RANGE_QUERY;
    return (derived || query_is_grouped(query) || gives_one_row(query)) &&
           correlation_read(planner, query, false, correlation) && correlation->inner.count &&
           !correlation->others.count;
}

static Fragment *
correlated_value(Block *block, Query *query, const Correlation *correlation)
{
    if (correlation_is_total(query))
        return correlation_join_total(block, query, correlation).items[0];
    List pairs = {0};
    List others = {0};
    Rows rows = correlation_plan(block, query, correlation, &pairs, &others);
    Block inner = block_start(block->planner, rows.stage);
    Fragment *value = gives_one_row(query) ? block_pinned(&inner, rows.values.items[0])
                                           : sole_value(&inner, &rows.keys, rows.values.items[0]);
    for (int i = 0; i < pairs.count; i++)
        ((Pair *)pairs.items[i])->sides[1] = rows.keys.items[i];
    block_join(block, inner.top, MATCH_LEFT, &pairs, &others);
    return value;
}

bool
subquery_needs_memo(Planner *planner, const Hole *hole)
{
    Correlation correlation;
    return hole->kind == HOLE_SUBQUERY && hole->test == TEST_SCALAR &&
           render_is_correlated(hole->query) && !read_scalar(planner, hole->query, &correlation);
}

Fragment *
subquery_value(Block *block, Hole *hole)
{
    Test test;
    Correlation correlation;
    if (read_test(block->planner, hole, &test))
        return test_value(block, &test);
    if (hole->test == TEST_SCALAR && !render_is_correlated(hole->query))
        return uncorrelated_value(block, hole->query);
    if (hole->test == TEST_SCALAR && read_scalar(block->planner, hole->query, &correlation))
        return correlated_value(block, hole->query, &correlation);
    return memo_value(block, hole->text);
}
