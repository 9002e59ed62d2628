/* VERIFY STREAM TABLE: refreshes the table and compares it with its query, in one snapshot. */
#include "base/sql.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/refresh.h"
#include "dvm/compile/compile.h"

static bool
compare(Db *db, Command *command, const Definition *definition)
{
    return db_query(compile_table_db(db, definition),
                    sql_format(db->arena, "SELECT * FROM freshet.verify(freshet.definition(%L))",
                               definition->oid),
                    &command->result->rows);
}

static bool
compare_if_complete(Db *db, const Group *group)
{
    return !refresh_is_complete(group) ||
           compare(db, group->context, &refresh_last(group)->definition);
}

bool
verify_run(Command *command)
{
    Db *db = command->db;
    Definition definition;
    if (!command_find(command, command->statement.tables.items[0], false, &definition))
        return false;
    const Refresh *refresh = refresh_table(
        db, &definition, 0, (Group){.before_commit = compare_if_complete, .context = command});
    return refresh && (db->stands_alone || compare(db, command, &refresh->definition));
}
