/*
 * The stream tables that a session has refreshed, so that refreshing one again takes a single round
 * trip. What is recalled may have changed, and so comes with a statement that fails if it has.
 */
#ifndef DVM_COMMANDS_RECALL_H
#define DVM_COMMANDS_RECALL_H

#include "base/list.h"
#include "dvm/catalog/catalog.h"

/* The zero value is empty. */
typedef struct Recall {
    Arena *arena;
    List tables;
} Recall;

typedef struct Recalled {
    const char *lookup; /* the expression by which its name gives its OID */
    const char *check;
    Definition definition;
} Recalled;

/* All of these take a NULL `recall`, which keeps nothing. `catalog` is the OID of schema freshet.
 */
void recall_add(Recall *recall, const char *lookup, const char *catalog,
                const Definition *definition);
const Recalled *recall_find(const Recall *recall, const char *lookup);
void recall_clear(Recall *recall);

/* Whether an error may mean no more than that what was recalled has changed. */
bool recall_is_refuted(const Error *error);

#endif
