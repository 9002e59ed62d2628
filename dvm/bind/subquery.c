/* Binds a subquery in an expression as a join, where it can be one. */
#include "dvm/bind/binder.h"

/* EXISTS, IN, ANY or ALL, as a search for a partner among the subquery's rows. */
typedef struct Test {
    const Hole *hole;
    const ExprParser *parser;
    Correlation correlation;
    bool all;
    Span left;     /* what is compared */
    Span operator; /* empty for IN */
    List operands; /* of Expr: the left's values */
    Rows rows;
} Test;

static bool
read_test(Binder *binder, const ExprParser *parser, const Hole *hole, Test *test)
{
    *test = (Test){.hole = hole, .parser = parser, .left = hole->left};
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
    if (!query_is_correlated(hole->query))
        return true;
    return correlation_read(binder, hole->query, hole->test == TEST_EXISTS, &test->correlation) &&
           !test->correlation.is_total;
}

static void
bind_sides(Block *block, Test *test)
{
    Arena *arena = block->arena;
    const Query *query = test->hole->query;
    Span left = test->left;
    if (query->names.count == 1 && test->hole->test != TEST_EXISTS) {
        list_add(arena, &test->operands, expr_parse(test->parser, left));
    } else if (left.count) {
        List fields = span_split(arena, left.nodes[left.count - 1]->inside, ",");
        for (int i = 0; i < fields.count; i++)
            list_add(arena, &test->operands, expr_parse(test->parser, span_at(&fields, i)));
    }
    test->rows = block->binder->bind(block->binder, query,
                                     query_is_correlated(query) ? &test->correlation : NULL);
    for (int i = 0; i < test->rows.values.count; i++)
        test->rows.values.items[i] = (void *)expr_as_output(arena, test->rows.values.items[i]);
}

/* Whether a partner is a row that equals the operands. For ALL, it is one that fails the test. */
static bool
is_equality(const Test *test)
{
    const Routine *routine =
        expr_find_operator(test->parser, test->operator,(Type){0}, (Type){0}, true);
    return test->hole->test == TEST_IN ||
           (test->all ? routine->comparison == COMPARE_NOT_EQUAL && test->operator.count == 1
                      : routine->comparison == COMPARE_EQUAL);
}

static const Expr *
equality(const Test *test, int index)
{
    Arena *arena = test->parser->arena;
    const Expr *left = test->operands.items[index];
    const Expr *right = list_at(&test->rows.values, index);
    const Expr *written = expr_apply_operator(test->parser, left, test->operator, right, true);
    if (!test->all)
        return written;
    Routine *negator = arena_make(arena, Routine);
    *negator = *written->routine;
    negator->comparison = COMPARE_EQUAL;
    return expr_operator(arena, left, "=", right, negator);
}

/* What a partner satisfies. */
static const Expr *
comparison(Binder *binder, const Test *test)
{
    Arena *arena = binder->arena;
    List values = test->rows.values;
    const Expr *compared =
        values.count == 1
            ? expr_apply_operator(test->parser, test->operands.items[0], test->operator,
                                  values.items[0], true)
            : expr_format(arena, "(%T) %T (%T)", expr_join(arena, &test->operands, ", "),
                          test->operator.count ? text_tokens(binder, test->operator)
                                               : expr_format(arena, "="),
                          expr_join(arena, &values, ", "));
    return test->all ? expr_not(arena, compared) : compared;
}

/* Joins on the comparison being true. */
static const Column *
join_true(Block *block, const Test *test, const Rel *rows, JoinKind kind)
{
    Arena *arena = block->arena;
    List conditions = correlation_conditions(block->binder, &test->correlation, &test->rows.keys);
    if (test->operands.count && !is_equality(test))
        list_add(arena, &conditions, comparison(block->binder, test));
    else
        for (int i = 0; i < test->operands.count; i++)
            list_add(arena, &conditions, equality(test, i));
    return block_join(block, rows, kind, conditions);
}

/* Joins on the comparison being NULL. */
static const Column *
join_unknown(Block *block, const Test *test, const Rel *rows, JoinKind kind)
{
    Binder *binder = block->binder;
    Arena *arena = block->arena;
    if (!is_equality(test) || test->operands.count > 1 || test->correlation.others.count) {
        List conditions = correlation_conditions(binder, &test->correlation, &test->rows.keys);
        list_add(arena, &conditions, expr_is_null(arena, comparison(binder, test)));
        return block_join(block, rows, kind, conditions);
    }
    /* All that matters of the other side is whether it has a NULL, or anything at all. */
    Block inner = block_start(binder, rows);
    List keys = list_clone(arena, &test->rows.keys);
    list_add(arena, &keys,
             expr_safe(arena, expr_is_null(arena, test->rows.values.items[0]),
                       scope_type(binder, "boolean")));
    aggregation_distinct(&inner, &keys);
    List nulls = list_of(arena, keys.items[keys.count - 1]);
    list_add(arena, &nulls, expr_is_null(arena, test->operands.items[0]));
    List conditions = correlation_conditions(binder, &test->correlation, &keys);
    list_add(arena, &conditions, expr_connect(arena, EXPR_OR, &nulls));
    return block_join(block, inner.top, kind, conditions);
}

/* Binds a condition that is just a test, or its negation. Returns false for any other. */
bool
subquery_filter(Block *block, const ExprParser *parser, Span conjunct)
{
    Binder *binder = block->binder;
    conjunct = span_bare(conjunct);
    bool negated = span_is(conjunct, 0, "NOT");
    Span span = span_bare(span_from(conjunct, negated));
    const Hole *hole = span_hole(span, HOLE_SUBQUERY);
    Test test;
    if (!hole || scope_find(binder, span) || !query_varies(hole->query) ||
        !scope_mentions(binder, span).values || !read_test(binder, parser, hole, &test))
        return false;
    bind_sides(block, &test);
    bool wants_none = negated != test.all;
    if (!wants_none || !test.operands.count) {
        join_true(block, &test, test.rows.rel, wants_none ? JOIN_ANTI : JOIN_SEMI);
        return true;
    }
    join_true(block, &test, rel_share(block->arena, test.rows.rel), JOIN_ANTI);
    join_unknown(block, &test, rel_share(block->arena, test.rows.rel), JOIN_ANTI);
    return true;
}

static const Expr *
test_value(Block *block, Test *test)
{
    Arena *arena = block->arena;
    bind_sides(block, test);
    if (!test->operands.count)
        return expr_column(arena, join_true(block, test, test->rows.rel, JOIN_MARK));
    const Column *found = join_true(block, test, rel_share(arena, test->rows.rel), JOIN_MARK);
    const Column *unknown = join_unknown(block, test, rel_share(arena, test->rows.rel), JOIN_MARK);
    return expr_safe(arena,
                     expr_format(arena, "CASE WHEN %C THEN %s WHEN NOT %C THEN %s END", found,
                                 test->all ? "false" : "true", unknown,
                                 test->all ? "true" : "false"),
                     found->type);
}

/* Leaves one row for each of `keys`. Having had more is an error only where the value is used. */
static const Expr *
sole_value(Block *block, List *keys, const Expr *value)
{
    Arena *arena = block->arena;
    Call one = {.argument = expr_format(arena, "freshet.any_value(%C)", block_pin(block, value))};
    Call count = {.name = "count"};
    Rows rows = aggregation_bind(block, keys, &(List){0},
                                 &(List){.items = (void *[]){&one, &count}, .count = 2},
                                 "value of a subquery");
    Rel draft = *block->top;
    draft.aggregate.is_scalar = true;
    block->top = rel_make(arena, draft);
    *keys = rows.keys;
    Expr checked = *expr_format(arena, "CASE WHEN %E > 1 THEN freshet.refuse_rows(%E) ELSE %E END",
                                rows.values.items[1], rows.values.items[0], rows.values.items[0]);
    checked.type = value->type;
    return expr_make(arena, checked);
}

static const Expr *
uncorrelated_value(Block *block, const Query *query)
{
    Rows rows = block->binder->bind(block->binder, query, NULL);
    Block inner = block_start(block->binder, rows.rel);
    const Expr *value = rows.values.items[0];
    if (!inner.top->properties.is_one_row)
        value = sole_value(&inner, &(List){0}, value);
    block_cross(block, inner.top);
    return expr_as_output(block->arena, value);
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
read_scalar(Binder *binder, const Query *query, Correlation *correlation)
{
    bool derived = false;
    for (int i = 0; i < query->ranges.count; i++)
        derived |= ((Range *)query->ranges.items[i])->kind == RANGE_QUERY;
    return (derived || query_is_grouped(query) || gives_one_row(query)) &&
           correlation_read(binder, query, false, correlation) && correlation->links.count &&
           !correlation->others.count;
}

static const Expr *
correlated_value(Block *block, const Query *query, const Correlation *correlation)
{
    Binder *binder = block->binder;
    if (correlation->is_total)
        return correlation_join_total(block, query, correlation).items[0];
    Rows rows = binder->bind(binder, query, correlation);
    Block inner = block_start(binder, rows.rel);
    const Expr *value = gives_one_row(query) ? block_pinned(&inner, rows.values.items[0])
                                             : sole_value(&inner, &rows.keys, rows.values.items[0]);
    block_join(block, inner.top, JOIN_LEFT,
               correlation_conditions(binder, correlation, &rows.keys));
    return value;
}

/* Whether it is a scalar subquery that is evaluated as written, for each outer value. */
bool
subquery_is_applied(Binder *binder, const Hole *hole)
{
    Correlation correlation;
    return hole->kind == HOLE_SUBQUERY && hole->test == TEST_SCALAR &&
           query_is_correlated(hole->query) && !read_scalar(binder, hole->query, &correlation);
}

const Expr *
subquery_value(Block *block, const ExprParser *parser, const Hole *hole)
{
    Test test;
    Correlation correlation;
    if (read_test(block->binder, parser, hole, &test))
        return test_value(block, &test);
    if (hole->test == TEST_SCALAR && !query_is_correlated(hole->query))
        return uncorrelated_value(block, hole->query);
    if (hole->test == TEST_SCALAR && read_scalar(block->binder, hole->query, &correlation))
        return correlated_value(block, hole->query, &correlation);
    return apply_value(block, hole->text);
}
