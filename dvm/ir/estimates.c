#include "dvm/ir/estimates.h"

#include <math.h>

#include "dvm/ir/predicate.h"

static const double RANGE_SHARE = 1.0 / 3;
static const double NULL_SHARE = 0.05;
static const double UNKNOWN_SHARE = 0.25;
static const double UNKNOWN_ROWS = 100;
static const double UNKNOWN_ELEMENTS = 3;
static const double ROWS_PER_CALL = 10;
static const double MOST_ROWS = 1e30;
static const double LARGEST_SMALL_GROUP = 50;
static const double LEAST_TELLING_ROWS = 1000;
static const int MOST_TABLES = 1000;

double
estimate_distinct(Arena *arena, const Rel *rel, const Expr *expr)
{
    List columns = expr_columns(arena, expr);
    double distinct = 1;
    for (int i = 0; i < columns.count; i++) {
        int input = rel_input_with(rel, columns.items[i]);
        const Rel *rows = input < 0 ? NULL : rel_input(rel, input);
        if (rows)
            distinct = fmax(
                distinct, fmin(rel_facts(rows, columns.items[i])->distinct, rows->properties.rows));
    }
    return type_is(expr->type, "bool") ? fmin(distinct, 2) : distinct;
}

static double
count_elements(const Expr *array)
{
    while (array->kind == EXPR_CAST)
        array = array->arguments.items[0];
    return array->arguments.count ? array->arguments.count : UNKNOWN_ELEMENTS;
}

static double
comparison_selectivity(Arena *arena, const Rel *rel, const Expr *condition)
{
    Comparison comparison = condition->routine->comparison;
    if (comparison != COMPARE_EQUAL && comparison != COMPARE_NOT_EQUAL)
        return comparison == COMPARE_NONE ? UNKNOWN_SHARE : RANGE_SHARE;
    double share = 1 / fmax(estimate_distinct(arena, rel, predicate_side(condition, 0)),
                            estimate_distinct(arena, rel, predicate_side(condition, 1)));
    if (comparison == COMPARE_NOT_EQUAL)
        return fmax(1 - share, NULL_SHARE);
    return condition->kind == EXPR_ANY
               ? fmin(1, share * count_elements(predicate_side(condition, 1)))
               : share;
}

double
estimate_selectivity(Arena *arena, const Rel *rel, const Expr *condition)
{
    double share = 1;
    if (condition->selectivity > 0)
        return condition->selectivity;
    switch (condition->kind) {
    case EXPR_AND:
        for (int i = 0; i < condition->arguments.count; i++)
            share *= estimate_selectivity(arena, rel, condition->arguments.items[i]);
        return share;
    case EXPR_OR:
        for (int i = 0; i < condition->arguments.count; i++)
            share *= 1 - estimate_selectivity(arena, rel, condition->arguments.items[i]);
        return 1 - share;
    case EXPR_NOT:
        return fmax(1 - estimate_selectivity(arena, rel, predicate_side(condition, 0)), NULL_SHARE);
    case EXPR_IS_NULL:
        return NULL_SHARE;
    case EXPR_CALL:
    case EXPR_ANY:
        return comparison_selectivity(arena, rel, condition);
    default:
        return condition->has_columns ? UNKNOWN_SHARE : 1;
    }
}

/*
 * Equalities on several columns are seldom independent, so together they find at least one stored
 * row.
 */
double
estimate_partners(const JoinGraph *graph, InputSet known, int input, const List *edges)
{
    const Properties *properties = &rel_input(graph->join, input)->properties;
    double found = 1;
    double least = 1 / fmax(properties->scanned, 1);
    double others = 1;
    for (int i = 0; i < edges->count; i++) {
        const Edge *edge = edges->items[i];
        double share = estimate_selectivity(graph->arena, graph->join, edge->condition);
        bool is_lookup = edge_lookup_side(edge, known, input) >= 0;
        *(is_lookup ? &found : &others) *= share;
        least = is_lookup ? fmin(least, share) : least;
    }
    return properties->rows * fmax(found, least) * others;
}

/*
 * A table that is still small says nothing of its later groups. Nor does a computed key, or the
 * product of several keys' values, which may each be far too high.
 */
bool
estimate_groups_are_small(const Rel *input, const List *keys)
{
    while (input->kind == REL_STORE)
        input = rel_input(input, 0);
    double rows = input->properties.rows;
    for (int i = 0; i < keys->count && input->properties.scanned > LEAST_TELLING_ROWS; i++) {
        const ColumnFacts *facts = rel_facts(input, keys->items[i]);
        if (facts->access != ACCESS_COMPUTED && rows <= LARGEST_SMALL_GROUP * facts->distinct)
            return true;
    }
    return false;
}

static double
count_groups(const Rel *rel)
{
    const Rel *input = rel_input(rel, 0);
    double groups = 1;
    for (int i = 0; i < rel->keys.count; i++)
        groups =
            fmin(groups * rel_facts(input, rel->keys.items[i])->distinct, input->properties.rows);
    return groups;
}

static double
count_matches(Arena *arena, const Rel *rel)
{
    JoinGraph graph = join_graph(arena, rel);
    JoinWalk walk = {0};
    double rows = 1;
    for (int i = 0; i < rel->inputs.count; i++) {
        InputSet known = walk.joined;
        List edges = join_walk(&graph, &walk, i);
        rows = fmin(rows * estimate_partners(&graph, known, i, &edges), MOST_ROWS);
    }
    return rows;
}

static double
count_rows(Arena *arena, const Rel *rel)
{
    double first = rel->inputs.count ? rel_input(rel, 0)->properties.rows : 1;
    double sum = 0;
    switch (rel->kind) {
    case REL_SCAN:
        return rel->scan.relation->rows;
    case REL_FILTER:
        return count_matches(arena, rel);
    case REL_JOIN:
        if (rel->join.kind == JOIN_INNER)
            return count_matches(arena, rel);
        if (rel->join.kind == JOIN_SEMI)
            return fmin(first, count_matches(arena, rel));
        return rel_passes_columns(rel, 1) ? fmax(first, count_matches(arena, rel)) : first;
    case REL_AGGREGATE:
        return count_groups(rel);
    case REL_TOP_K:
        return rel->ranking.limit < 0 ? first : fmin(first, count_groups(rel) * rel->ranking.limit);
    case REL_UNION:
        for (int i = 0; i < rel->inputs.count; i++)
            sum += rel_input(rel, i)->properties.rows;
        return sum;
    case REL_PROJECT_SET:
    case REL_FIXPOINT:
        return first * ROWS_PER_CALL;
    case REL_OPAQUE:
    case REL_FEEDBACK:
        return UNKNOWN_ROWS;
    default:
        return first;
    }
}

void
estimates_derive(Arena *arena, const Rel *rel, Properties *properties)
{
    properties->rows =
        properties->is_one_row ? 1 : fmin(fmax(count_rows(arena, rel), 1), MOST_ROWS);
    bool is_table = rel->kind == REL_SCAN || rel_is_stored(rel);
    properties->scanned = is_table ? properties->rows : 0;
    properties->tables = is_table;
    for (int i = 0; !is_table && i < rel->inputs.count; i++) {
        const Properties *input = &rel_input(rel, i)->properties;
        properties->scanned = fmin(properties->scanned + input->scanned, MOST_ROWS);
        properties->tables += properties->tables < MOST_TABLES ? input->tables : 0;
    }
}
