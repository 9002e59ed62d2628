/* The stream tables that a session has refreshed. */
#include "dvm/commands/definition_cache.h"

#include <string.h>

#include "base/sql.h"

enum {
    MOST_CACHED = 1024
};

/* It runs under the client's own search_path, and before anything in the catalog does. */
static const char CHECK[] =
    "SELECT pg_catalog.current_setting('Freshet must look this stream table up again')"
    " WHERE (pg_catalog.oideq(${lookup}, ${table:L})"
    " AND pg_catalog.oideq(pg_catalog.to_regnamespace('freshet'), ${catalog:L})"
    " AND pg_catalog.nameeq(pg_catalog.pg_get_userbyid(${owner:L}), CURRENT_USER)) IS NOT TRUE";

void
definition_cache_add(DefinitionCache *cache, const char *lookup, const char *catalog,
                     const Definition *definition)
{
    if (!cache || !definition->is_own || definition->has_parents ||
        definition_cache_find(cache, lookup))
        return;
    if (cache->tables.count == MOST_CACHED)
        definition_cache_clear(cache);
    Arena *arena = cache->arena = cache->arena ? cache->arena : arena_new();
    CachedDefinition *cached = arena_make(arena, CachedDefinition);
    *cached =
        (CachedDefinition){arena_strdup(arena, lookup),
                           sql_fill(arena, CHECK, {"lookup", lookup}, {"table", definition->oid},
                                    {"catalog", catalog}, {"owner", definition->owner}),
                           catalog_copy(arena, definition)};
    list_add(arena, &cache->tables, cached);
}

const CachedDefinition *
definition_cache_find(const DefinitionCache *cache, const char *lookup)
{
    for (int i = 0; cache && i < cache->tables.count; i++)
        if (strcmp(((CachedDefinition *)cache->tables.items[i])->lookup, lookup) == 0)
            return cache->tables.items[i];
    return NULL;
}

void
definition_cache_clear(DefinitionCache *cache)
{
    if (!cache || !cache->arena)
        return;
    arena_free(cache->arena);
    *cache = (DefinitionCache){0};
}

/* These classes hold every complaint about a name or a privilege. */
bool
definition_cache_is_refuted(const Error *error)
{
    return strncmp(error->sqlstate, "42", 2) == 0 || strncmp(error->sqlstate, "3F", 2) == 0;
}
