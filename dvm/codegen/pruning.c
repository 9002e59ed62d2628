/*
 * Many releases of the server wrongly skip a default range partition when they see IS NOT NULL
 * beside a list of values for its key. Rules add such lists, and the optimizer moves conditions. So
 * a query that may have that test is refreshed without pruning, while such a partition has rows.
 */
#include <string.h>

#include "dvm/codegen/rule.h"

static bool
may_take_boolean(const Routine *routine)
{
    return routine->parameters.count != 2 || list_find(&routine->parameters, "16") >= 0 ||
           list_find(&routine->parameters, "0") >= 0;
}

/* The planner inlines users' operators, unwraps `test = true`, and turns `x = x` into the test. */
static bool
is_plain_comparison(Arena *arena, const Expr *expr)
{
    if ((expr->kind != EXPR_CALL && expr->kind != EXPR_ANY) || expr->arguments.count != 2 ||
        strcmp(expr->routine->schema, "pg_catalog") != 0 || may_take_boolean(expr->routine))
        return false;
    List left = expr_columns(arena, expr->arguments.items[0]);
    List right = expr_columns(arena, expr->arguments.items[1]);
    return expr_columns(arena, expr).count == left.count + right.count;
}

static bool
may_test_not_null(Arena *arena, const Expr *condition, bool is_negated)
{
    switch (condition->kind) {
    case EXPR_COLUMN:
        return !condition->column->attribute;
    case EXPR_IS_NULL:
        return is_negated;
    case EXPR_AND:
    case EXPR_OR:
    case EXPR_NOT:
        is_negated ^= condition->kind == EXPR_NOT;
        for (int i = 0; i < condition->arguments.count; i++)
            if (may_test_not_null(arena, condition->arguments.items[i], is_negated))
                return true;
        return false;
    default:
        return condition->has_columns && !is_plain_comparison(arena, condition);
    }
}

/* Text in FROM may have conditions of its own. */
static bool
stage_may_test_not_null(Arena *arena, const Stage *stage)
{
    return (stage->kind == STAGE_LINEAR && stage->linear.lateral) ||
           (stage->kind == STAGE_BY_KEY && stage->keyed.item && !stage->keyed.is_clock) ||
           may_test_not_null(arena, expr_connect(arena, EXPR_AND, &stage->conditions), false);
}

/* A cached plan is not made again for a planner's setting, but it is for another search_path. */
const char *
pruning_guard(const Program *program)
{
    Arena *arena = program->arena;
    List sources = {0};
    bool is_at_risk = false;
    for (int i = 0; i < program->plan->stages.count; i++) {
        const Stage *stage = program->plan->stages.items[i];
        is_at_risk |= stage_may_test_not_null(arena, stage);
        if ((stage->kind == STAGE_SOURCE || stage->kind == STAGE_SOURCE_COPY) &&
            stage->source.relation->is_partitioned)
            list_add(arena, &sources,
                     sql_format(arena, "%L",
                                sql_format(arena, "%I.%I", stage->source.relation->schema,
                                           stage->source.relation->name)));
    }
    if (!is_at_risk || !sources.count)
        return "";
    return term_if(program,
                   sql_format(arena, "freshet.has_default_range_rows(ARRAY[%s]::regclass[])",
                              list_join(arena, &sources, ", ")),
                   sql_format(arena,
                              "SET LOCAL enable_partition_pruning = off;\n"
                              "SET LOCAL search_path = %s, %I;\n",
                              program->path, program->owner_schema));
}
