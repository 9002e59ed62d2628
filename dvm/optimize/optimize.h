/* Rewrites a query into one that gives the same rows and is cheaper to maintain: see README.md. */
#ifndef DVM_OPTIMIZE_OPTIMIZE_H
#define DVM_OPTIMIZE_OPTIMIZE_H

#include "dvm/ir/rel.h"

typedef struct Optimized {
    Result result;
    List proofs; /* of Constraint: the result is right only while these hold */
    List faults; /* a sentence for each pass whose work was malformed, and was thrown away */
} Optimized;

/* `disabled` names passes, with commas between them, or is "all". It may be NULL. */
Optimized optimize_query(Arena *arena, const Glossary *glossary, const Result *query,
                         const char *disabled);

/* Runs one pass once. Returns false if there is none of that name. */
bool optimize_with_pass(Arena *arena, const Glossary *glossary, const char *name, Optimized *state);

#endif
