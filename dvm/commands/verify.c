/* VERIFY STREAM TABLE: refreshes the table and compares it with its query, in one snapshot. */
#include "base/sql.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/compile.h"
#include "dvm/commands/refresh.h"

static bool
compare(Command *command, const Definition *definition)
{
    Db *db = command->db;
    return db_query(compile_table_db(db, definition),
                    sql_format(db->arena, "SELECT * FROM freshet.verify(freshet.definition(%L))",
                               definition->oid),
                    &command->result->rows);
}

bool
verify_run(Command *command)
{
    Db *db = command->db;
    Definition definition;
    Group group;
    if (!command_find(command, command->statement.tables.items[0], false, &definition) ||
        !refresh_table(db, &definition, NULL, (Group){0}))
        return false;
    if (!db->stands_alone)
        return compare(command, &definition);
    definition.has_parents = true;
    if (!refresh_gather(db, &definition, NULL, &group))
        return false;
    const char *begin[] = {"BEGIN ISOLATION LEVEL REPEATABLE READ",
                           refresh_lock(db->arena, &group)};
    return db_end(db, db->run(db, begin, 2, NULL) && refresh_call(db, &group) &&
                          compare(command, &definition));
}
