/* DROP STREAM TABLE. */
#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/refresh.h"
#include "dvm/compile/compile.h"
#include "dvm/compile/owner_schema.h"

static bool
drop_objects(Db *db, const Definition *definition, bool entirely)
{
    Db *owner = owner_schema_db(db, definition->owner, definition->owner_schema);
    const char *query = sql_format(db->arena, "DROP VIEW IF EXISTS %s",
                                   catalog_object(db->arena, definition, "query"));
    return db_execute(owner, sql_format(db->arena, "SELECT freshet.drop_objects(%L, %L, %s); %s",
                                        definition->owner_schema, definition->prefix,
                                        entirely ? "true" : "false", entirely ? "" : query));
}

/* One of the tables may read another, so all let go of their sources before any is dropped. */
static bool
drop_tables(Command *command, const List *definitions)
{
    Arena *arena = command->arena;
    Db *db = command->db;

    List locks = {0};
    List names = {0};
    for (int i = 0; i < definitions->count; i++) {
        list_add(arena, &locks, refresh_lock_one(arena, definitions->items[i]));
        list_add(arena, &names, ((Definition *)definitions->items[i])->name);
    }
    bool dropped = db_run(db, (const char *const *)locks.items, locks.count, NULL);
    for (int i = 0; dropped && i < definitions->count; i++)
        dropped = drop_objects(db, definitions->items[i], false);
    for (int i = 0; dropped && i < definitions->count; i++) {
        const Definition *definition = definitions->items[i];
        dropped = capture_release(owner_schema_db(db, definition->owner, definition->owner_schema),
                                  definition->owner_schema, RELEASE_QUIETLY);
    }
    dropped = dropped &&
              db_execute(db, sql_format(arena, "DROP TABLE %s %s", list_join(arena, &names, ", "),
                                        command->statement.cascade ? "CASCADE" : "RESTRICT"));
    for (int i = 0; dropped && i < definitions->count; i++)
        dropped = drop_objects(db, definitions->items[i], true);
    return dropped;
}

/* Those of other owners are left to the server, which refuses or takes their queries away. */
static bool
add_dependents(Command *command, const List *oids, List *definitions)
{
    Arena *arena = command->arena;
    Db *db = command->db;
    DbRows rows = {0};
    if (!db_query(db,
                  sql_format(arena,
                             "SELECT s.* FROM freshet.dependents('{%s}') d, freshet.summarize(d) s",
                             list_join(arena, oids, ",")),
                  &rows))
        return false;
    const char *title = ((Definition *)list_at(definitions, 0))->title;
    for (int i = 0; i < rows.count; i++) {
        Definition *dependent = arena_make(arena, Definition);
        *dependent = catalog_definition(arena, &rows, i);
        if (!command->statement.cascade) {
            error_set(db->error, SQLSTATE_DEPENDENT_OBJECTS,
                      "cannot drop stream table \"%s\"%s because other objects depend on it", title,
                      oids->count > 1 ? " or another," : "");
            error_detail(db->error, "Stream table %s reads it.", dependent->name);
            return error_hint(db->error, "Use DROP ... CASCADE to drop the dependent objects too.");
        }
        if (dependent->is_member)
            list_add(arena, definitions, dependent);
        if (!command_notify(command,
                            arena_printf(arena,
                                         dependent->is_member ? "drop cascades to stream table %s"
                                                              : "drop breaks stream table %s",
                                         dependent->name),
                            NULL, NULL))
            return false;
    }
    return true;
}

bool
drop_run(Command *command)
{
    Db *db = command->db;
    const Statement *statement = &command->statement;
    List definitions = {0};
    List oids = {0};
    for (int i = 0; i < statement->tables.count; i++) {
        Definition *definition = arena_make(command->arena, Definition);
        if (!command_find(command, statement->tables.items[i], statement->if_clause, definition))
            return false;
        if (definition->oid && list_find(&oids, definition->oid) < 0) {
            list_add(command->arena, &oids, definition->oid);
            list_add(command->arena, &definitions, definition);
        }
    }
    if (!definitions.count)
        return true;
    command->result->wake_scheduler = true;
    if (!add_dependents(command, &oids, &definitions) || !db_begin(db) ||
        !db_end(db, drop_tables(command, &definitions)))
        return false;
    for (int i = 0; i < definitions.count; i++)
        if (!(db->stands_alone ? owner_schema_release : owner_schema_remove)(db,
                                                                             definitions.items[i]))
            return false;
    return true;
}
