/*
 * Aggregates in two steps: a sum of sums, a sum of counts, the least of the least. An average is
 * its sum over its count. Only exact types are taken, so the result has the very same digits.
 */
#ifndef DVM_OPTIMIZE_DECOMPOSITION_H
#define DVM_OPTIMIZE_DECOMPOSITION_H

#include "dvm/optimize/pass.h"

bool decomposition_is_possible(const Rel *aggregate);

/* The calls of the first step, a list of Assignment with new columns. */
List decomposition_partial(const Optimizer *optimizer, const Rel *aggregate);

/* Calls that combine those of an earlier step. They can be combined again. */
List decomposition_combine(const Optimizer *optimizer, const List *calls);

/* Assignments of the aggregate's own columns, from the calls of the last step. */
List decomposition_finish(const Optimizer *optimizer, const Rel *aggregate, const List *calls);

#endif
