/* Finds the foreign key that a join follows. */
#ifndef DVM_OPTIMIZE_REFERENCES_H
#define DVM_OPTIMIZE_REFERENCES_H

#include "dvm/ir/join_graph.h"
#include "dvm/optimize/pass.h"

typedef struct Reference {
    const Constraint *constraint;
    List columns;    /* the referencing ones, in the constraint's order */
    List referenced; /* and those that they are equated with */
} Reference;

/*
 * Whether the join equates a foreign key of input `from` with its columns in input `to`, a whole
 * table.
 */
bool references_find(const JoinGraph *graph, int from, int to, Reference *reference);

#endif
