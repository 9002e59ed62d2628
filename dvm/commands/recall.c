/* The stream tables that a session has refreshed. */
#include "dvm/commands/recall.h"

#include <string.h>

#include "base/sql.h"

enum {
    MOST_RECALLED = 64
};

/* It runs under the client's own search_path, and before anything in the catalog does. */
static const char CHECK[] =
    "SELECT pg_catalog.current_setting('Freshet must look this stream table up again')"
    " WHERE (pg_catalog.oideq(${lookup}, ${table:L})"
    " AND pg_catalog.oideq(pg_catalog.to_regnamespace('freshet'), ${catalog:L})"
    " AND pg_catalog.nameeq(pg_catalog.pg_get_userbyid(${owner:L}), CURRENT_USER)) IS NOT TRUE";

void
recall_add(Recall *recall, const char *lookup, const char *catalog, const Definition *definition)
{
    if (!recall || !definition->is_own || definition->has_parents || recall_find(recall, lookup))
        return;
    if (recall->tables.count == MOST_RECALLED)
        recall_clear(recall);
    Arena *arena = recall->arena = recall->arena ? recall->arena : arena_new();
    Recalled *recalled = arena_make(arena, Recalled);
    *recalled = (Recalled){arena_strdup(arena, lookup),
                           sql_fill(arena, CHECK, {"lookup", lookup}, {"table", definition->oid},
                                    {"catalog", catalog}, {"owner", definition->owner}),
                           catalog_copy(arena, definition)};
    list_add(arena, &recall->tables, recalled);
}

const Recalled *
recall_find(const Recall *recall, const char *lookup)
{
    for (int i = 0; recall && i < recall->tables.count; i++)
        if (strcmp(((Recalled *)recall->tables.items[i])->lookup, lookup) == 0)
            return recall->tables.items[i];
    return NULL;
}

void
recall_clear(Recall *recall)
{
    if (!recall || !recall->arena)
        return;
    arena_free(recall->arena);
    *recall = (Recall){0};
}

/* These classes hold every complaint about a name or a privilege. */
bool
recall_is_refuted(const Error *error)
{
    return strncmp(error->sqlstate, "42", 2) == 0 || strncmp(error->sqlstate, "3F", 2) == 0;
}
