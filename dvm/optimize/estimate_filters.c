/*
 * Changes no row. It gives each filter on a table the server's own estimate, which knows histograms
 * and common values, for the passes that weigh one join against another.
 */
#include <math.h>

#include "base/sql.h"
#include "dvm/optimize/pass.h"

/* The size of a smaller table may be only assumed, and is of little account. */
static const double LEAST_ROWS = 1000;

static const char *
name_attribute(const void *arena, const Column *column)
{
    return sql_format((Arena *)arena, "x$.%I", column->attribute->name);
}

static const char *
query_of(Arena *arena, const Rel *filter)
{
    const Relation *relation = rel_input(filter, 0)->scan.relation;
    return sql_format(arena, "SELECT FROM %I.%I x$ WHERE %s", relation->schema, relation->name,
                      expr_print(arena, expr_connect(arena, EXPR_AND, &filter->conditions),
                                 name_attribute, arena));
}

/* The conditions are not independent, so each is given an equal part of their joint effect. */
static const Rel *
with_estimate(Arena *arena, const Rel *filter, double rows)
{
    double share = fmin(rows / rel_input(filter, 0)->properties.rows, 1);
    List conditions = {0};
    for (int i = 0; i < filter->conditions.count; i++) {
        Expr draft = *(Expr *)filter->conditions.items[i];
        draft.selectivity = pow(share, 1.0 / filter->conditions.count);
        list_add(arena, &conditions, expr_make(arena, draft));
    }
    return rel_with_conditions(arena, filter, conditions);
}

const Rel *
estimate_filters(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    List nodes = rel_nodes(arena, rel);
    List filters = {0};
    List queries = {0};
    bool has_join = false;
    for (int i = 0; i < nodes.count; i++) {
        const Rel *node = nodes.items[i];
        has_join |= node->kind == REL_JOIN;
        if (node->kind == REL_FILTER && rel_input(node, 0)->kind == REL_SCAN &&
            node->properties.scanned > LEAST_ROWS) {
            list_add(arena, &filters, node);
            list_add(arena, &queries, query_of(arena, node));
        }
    }
    if (!has_join || !filters.count || !optimizer->estimator.ask)
        return rel;
    double *rows = arena_alloc(arena, sizeof(double) * (size_t)filters.count);
    optimizer->estimator.ask(optimizer->estimator.context, &queries, rows);
    List estimated = {0};
    for (int i = 0; i < filters.count; i++)
        list_add(arena, &estimated, with_estimate(arena, filters.items[i], rows[i]));
    return walk_replace(optimizer, rel, &filters, &estimated);
}
