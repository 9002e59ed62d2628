/* Turns the catalog's rows into entries. */
#include "dvm/refresh/table_list.h"

#include <string.h>

#include "base/log.h"
#include "base/sql.h"
#include "dvm/embedded.h"
#include "dvm/refresh/pipeline.h"

enum {
    TABLE_TRACKED = CATALOG_DEFINITION_WIDTH,
    TABLE_INCREMENTAL,
    TABLE_KEEPS_OWN_SCHEDULE,
    TABLE_USES_CLOCK,
    TABLE_BY_PROXY,
    TABLE_SERVED,
    TABLE_SOURCES,
    TABLE_COMPLAINT,
    TABLE_RISK
};

enum {
    SCHEMA_OWNER,
    SCHEMA_NAME,
    SCHEMA_NEEDS_CLEANUP
};

TableList *
table_list_new(void)
{
    Arena *arena = arena_new();
    TableList *list = arena_make(arena, TableList);
    list->arena = arena;
    return list;
}

void
table_list_free(TableList *list)
{
    if (list)
        arena_free(list->arena);
}

static Entry *
read_table(Arena *arena, const DbRows *rows, int row, const TableList *old)
{
    Entry *entry = arena_make(arena, Entry);
    Definition *definition = &entry->definition;
    *definition = catalog_definition(arena, rows, row);
    entry->risk = db_cell_int(rows, row, TABLE_RISK);
    entry->immediate = strcmp(definition->refresh_mode, "immediate") == 0 && !definition->suspended;
    entry->incremental = db_cell_true(rows, row, TABLE_INCREMENTAL);
    entry->polled = !db_cell_true(rows, row, TABLE_TRACKED);
    entry->keeps_own_schedule = db_cell_true(rows, row, TABLE_KEEPS_OWN_SCHEDULE);
    entry->stopped = definition->suspended || !db_cell_true(rows, row, TABLE_SERVED);
    entry->uses_clock = db_cell_true(rows, row, TABLE_USES_CLOCK);
    entry->by_proxy = db_cell_true(rows, row, TABLE_BY_PROXY);

    char *sources = arena_strdup(arena, db_cell(rows, row, TABLE_SOURCES));
    entry->compiled = sources;
    for (const char *oid; (oid = strsep(&sources, " "));)
        if (*oid)
            list_add(arena, &entry->sources, oid);

    const char *complaint = db_cell(rows, row, TABLE_COMPLAINT);
    const Entry *known = pipeline_find(old, definition->oid);
    entry->broken = complaint;
    if (entry->broken && !(known && known->broken))
        log_write(LOG_WARNING, "%s", complaint);
    return entry;
}

static Entry *
read_schema(Arena *arena, const DbRows *rows, int row)
{
    Entry *schema = arena_make(arena, Entry);
    const char *name = db_cell(rows, row, SCHEMA_NAME);
    schema->definition = catalog_copy(
        arena, &(Definition){
                   .name = name, .owner = db_cell(rows, row, SCHEMA_OWNER), .owner_schema = name});
    schema->is_schema = true;
    schema->needs_cleanup = db_cell_true(rows, row, SCHEMA_NEEDS_CLEANUP);
    return schema;
}

bool
table_list_load(Db *db, TableList *list, const TableList *old)
{
    DbRows tables = {0};
    DbRows schemas = {0};
    if (!db_query(db, table_list_sql, &tables) ||
        !db_query(db,
                  sql_fill(db->arena, table_list_schemas_sql, {"leftovers", leftovers_sql},
                           {"unread", capture_unread_sql}, {"unprepared", unprepared_sql}),
                  &schemas))
        return false;
    for (int i = 0; i < tables.count; i++)
        list_add(list->arena, &list->tables, read_table(list->arena, &tables, i, old));
    for (int i = 0; i < schemas.count; i++)
        list_add(list->arena, &list->schemas, read_schema(list->arena, &schemas, i));
    pipeline_link(list, old);
    return true;
}

DependencyMap *
table_list_load_map(Db *db, const TableList *list)
{
    List subjects = {0};
    for (int i = 0; i < list->tables.count; i++) {
        const Entry *entry = list->tables.items[i];
        MapSubject *subject = arena_make(db->arena, MapSubject);
        *subject = (MapSubject){.oid = entry->definition.oid,
                                .name = entry->definition.name,
                                .title = entry->definition.title,
                                .slot = entry->slot,
                                .awaited = entry->awaited,
                                .immediate = entry->immediate,
                                .compiled = entry->compiled,
                                .broken = entry->broken,
                                .frozen = entry->frozen,
                                .has_ancestors = entry->ancestors.count > 0,
                                .followers = &entry->followers};
        list_add(db->arena, &subjects, subject);
    }
    return dependency_map_load(db, &subjects);
}
