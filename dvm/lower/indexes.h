/* Follows each lookup down to the table that it would search. */
#ifndef DVM_LOWER_INDEXES_H
#define DVM_LOWER_INDEXES_H

#include "dvm/lower/lower.h"

/*
 * Columns of a source by which rows are looked up. An index on any of them would do, unless the
 * last follows an empty name. Rows are then read in its order, which needs an index on all of them.
 */
typedef struct SourceLookup {
    const Relation *relation;
    List columns; /* names */
} SourceLookup;

/*
 * Gives the state tables their indexes, and returns a list of SourceLookup. All rules must be
 * settled.
 */
List indexes_choose(Arena *arena, const Plan *plan);

#endif
