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
    Refresh refresh = {0};
    if (!command_find(command, command->statement.tables.items[0], false, &definition) ||
        !refresh_table(db, &definition, &refresh))
        return false;
    if (!db->stands_alone)
        return compare(command, &definition);
    const char *begin[] = {"BEGIN ISOLATION LEVEL REPEATABLE READ",
                           sql_format(db->arena, "LOCK %s IN EXCLUSIVE MODE",
                                      catalog_object(db->arena, &definition, "lock"))};
    return db_end(db, db->run(db, begin, 2, NULL) && refresh_call(db, &definition, &refresh) &&
                          compare(command, &definition));
}
