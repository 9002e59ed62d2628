/*
 * The stream tables that a session has refreshed, so that refreshing one again takes a single round
 * trip. What is cached may have changed, and so comes with a statement that fails if it has.
 */
#ifndef DVM_COMMANDS_DEFINITION_CACHE_H
#define DVM_COMMANDS_DEFINITION_CACHE_H

#include "base/list.h"
#include "dvm/catalog/catalog.h"

/* The zero value is empty. */
typedef struct DefinitionCache {
    Arena *arena;
    List tables;
} DefinitionCache;

typedef struct CachedDefinition {
    const char *lookup; /* the expression by which its name gives its OID */
    const char *check;
    Definition definition;
} CachedDefinition;

/*
 * All of these take a NULL `cache`, which keeps nothing. `catalog` is the OID of schema freshet.
 */
void definition_cache_add(DefinitionCache *cache, const char *lookup, const char *catalog,
                          const Definition *definition);
const CachedDefinition *definition_cache_find(const DefinitionCache *cache, const char *lookup);
void definition_cache_clear(DefinitionCache *cache);

/* Whether an error may mean no more than that what was cached has changed. */
bool definition_cache_is_refuted(const Error *error);

#endif
