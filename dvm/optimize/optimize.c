#include "dvm/optimize/optimize.h"

#include <string.h>

#include "base/lexer.h"
#include "dvm/ir/checker.h"
#include "dvm/optimize/pass.h"

#define PASS(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    Pass *run;
} SCHEDULE[] = {
    /* clang-format off */
    /* Filters move down, and what they prove makes joins simpler. */
    PASS(normalize_predicates), PASS(push_filters), PASS(reduce_outer_joins), PASS(fold_null_tests),
    PASS(remove_distinct), PASS(reduce_semi_joins), PASS(chain_rollups), PASS(inline_aliases),
    PASS(push_filters), PASS(merge_joins), PASS(derive_equalities), PASS(push_filters),
    PASS(filter_shared), PASS(push_filters),
    /* Less is computed, and less is stored. */
    PASS(estimate_filters), PASS(postpone_outer_joins), PASS(restrict_state), PASS(merge_joins),
    PASS(derive_equalities), PASS(push_filters), PASS(share_subtrees), PASS(limit_ranks),
    PASS(prune_columns), PASS(remove_joins), PASS(fold_null_tests), PASS(inline_aliases),
    PASS(merge_joins), PASS(push_filters), PASS(prune_columns), PASS(aggregate_early),
    PASS(merge_windows), PASS(share_subtrees), PASS(prune_columns), PASS(log_expressions),
    /* These annotate joins, which must not change afterwards. */
    PASS(prune_columns), PASS(order_joins), PASS(skip_new_references),
    /* clang-format on */
};

enum {
    STEPS = sizeof SCHEDULE / sizeof *SCHEDULE
};

bool
optimize_with_pass(Arena *arena, const Glossary *glossary, const char *name, Optimized *state)
{
    int step = 0;
    while (step < STEPS && strcmp(SCHEDULE[step].name, name) != 0)
        step++;
    if (step == STEPS)
        return false;
    Optimizer optimizer = {arena, glossary, state->estimator, &state->result.columns, {0}};
    Result result = {SCHEDULE[step].run(&optimizer, state->result.rel), state->result.columns};
    const char *problem = NULL;
    if (result.rel != state->result.rel && checker_find_fault(arena, &result, &problem)) {
        list_add(arena, &state->faults,
                 arena_printf(arena, "Pass %s was skipped: %s.", name, problem));
    } else {
        state->result = result;
        list_merge(arena, &state->proofs, &optimizer.proofs);
    }
    return true;
}

static bool
is_disabled(const char *disabled, const char *name)
{
    Lexer lexer = lexer_start(disabled, strlen(disabled));
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token_is(token, name) || token_is(token, "all"))
            return true;
    return false;
}

Optimized
optimize_query(Arena *arena, const Glossary *glossary, Estimator estimator, const Result *query,
               const char *disabled)
{
    Optimized state = {.estimator = estimator, .result = *query};
    for (int step = 0; step < STEPS; step++)
        if (!disabled || !is_disabled(disabled, SCHEDULE[step].name))
            optimize_with_pass(arena, glossary, SCHEDULE[step].name, &state);
    return state;
}
