/* Rewrites a query into one that gives the same rows and is cheaper to maintain: see README.md. */
#ifndef DVM_OPTIMIZE_OPTIMIZE_H
#define DVM_OPTIMIZE_OPTIMIZE_H

#include "dvm/ir/rel.h"

/*
 * Asks the server how many rows it expects of each query. An estimate that it does not give stays
 * 0.
 */
typedef struct Estimator {
    void (*ask)(void *context, const List *queries, double *rows);
    void *context;
} Estimator;

typedef struct Optimized {
    Estimator estimator; /* it may have no function */
    Result result;
    List proofs; /* of Constraint: the result is right only while these hold */
    List faults; /* a sentence for each pass whose work was malformed, and was thrown away */
} Optimized;

/* `disabled` names passes, with commas between them, or is "all". It may be NULL. */
Optimized optimize_query(Arena *arena, const Glossary *glossary, Estimator estimator,
                         const Result *query, const char *disabled);

/* Runs one pass once. Returns false if there is none of that name. */
bool optimize_with_pass(Arena *arena, const Glossary *glossary, const char *name, Optimized *state);

#endif
