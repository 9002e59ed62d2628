/* Turns a relational form into stages, each with its rule, its state and its indexes. */
#ifndef DVM_LOWER_LOWER_H
#define DVM_LOWER_LOWER_H

#include "dvm/ir/rel.h"
#include "dvm/lower/stage.h"

typedef struct Plan {
    List stages; /* each after its inputs */
    Input root;
    List outputs;       /* a field of the root for each column of the result */
    List key;           /* those that probably tell rows apart; may be empty */
    bool key_is_unique; /* they certainly do and are never NULL, while `key_proofs` hold */
    bool key_is_proven; /* or at least no two rows agree in them, NULLs included */
    List upserting;     /* the last stages, if they can give rows by that key: see upserts.c */
    List key_proofs;    /* of Constraint */
    List proofs;        /* those on which its stages rely */
} Plan;

/* With `inexact_text`, the query uses a nondeterministic collation. */
Plan *lower_query(Arena *arena, const Result *query, bool inexact_text);

/* The index of a column of the result that is a copy of a field, or -1. */
int lower_output_of(Arena *arena, const Plan *plan, const Field *field);

#endif
