/* What the passes share. */
#ifndef DVM_OPTIMIZE_PASS_H
#define DVM_OPTIMIZE_PASS_H

#include "dvm/ir/predicate.h"
#include "dvm/ir/traversal.h"
#include "dvm/optimize/optimize.h"

/* Substitution can multiply an expression at each step, so none is taken past this size. */
enum {
    LARGEST_CONDITION = 400
};

typedef struct Optimizer {
    Arena *arena;
    const Glossary *glossary;
    Estimator estimator;
    const List *outputs; /* the columns of the whole query */
    List proofs;         /* of Constraint: those that the pass has relied on */
} Optimizer;

/* Gives a relation with the same rows, and with at least the same columns. */
typedef const Rel *Pass(Optimizer *optimizer, const Rel *rel);

Pass normalize_predicates, push_filters, reduce_outer_joins, fold_null_tests, remove_distinct,
    reduce_semi_joins, merge_joins, derive_equalities, filter_shared, chain_rollups, inline_aliases,
    estimate_filters, postpone_outer_joins, restrict_state, share_subtrees, limit_ranks,
    merge_windows, prune_columns, remove_joins, aggregate_early, log_expressions, order_joins,
    skip_new_references;

/* Applies `step` to each node, after its inputs. A shared node is rewritten once. */
const Rel *walk_nodes(Optimizer *optimizer, const Rel *rel, Pass *step);

/* The same for a step that also needs the node as it was, and all that the plan had. */
typedef const Rel *PlanStep(Optimizer *optimizer, const Rel *rel, const Rel *was,
                            const List *nodes);
const Rel *walk_plan(Optimizer *optimizer, const Rel *rel, PlanStep *step);

/* Puts each of the nodes `to` in place of the one of `from` at the same index. */
const Rel *walk_replace(Optimizer *optimizer, const Rel *rel, const List *from, const List *to);

/* The aliases of a shared node, among `nodes`. */
List walk_aliases(Arena *arena, const List *nodes, const Rel *shared);

/*
 * The input whose rows each give a value of `*column`, or NULL if the node computes it. The column
 * is set to its name there.
 */
const Rel *walk_origin(const Rel *rel, const Column **column);

#endif
