/*
 * Proves that all values of a numeric field have one scale, and that none is infinite. That is so
 * for a column such as numeric(10, 2), and stays so through sums, differences and products, for
 * which the server reports no modifier.
 */
#ifndef DVM_LOWER_SCALES_H
#define DVM_LOWER_SCALES_H

#include "dvm/lower/stage.h"

/* Clears `equal_may_differ` in such fields. The stage and its inputs must have their types. */
void scales_prove(const Stage *stage);

#endif
