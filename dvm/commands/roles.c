/* DROP OWNED and DROP ROLE. */
#include "dvm/commands/roles.h"

#include "base/sql.h"

/*
 * Nothing in a schema called freshet may run before it is known to be the catalog. If it is not,
 * the statement is still the server's to run.
 */
static bool
find_catalog(Command *command, bool *found)
{
    bool present = false;
    if (!catalog_is_usable(command->db, found))
        return false;
    bool checked = !*found || catalog_check(command->db, &command->settings->service, &present);
    *found = checked && present;
    return checked || !error_is(command->db->error, SQLSTATE_QUERY_CANCELED);
}

static bool
release_roles(Command *command)
{
    const Statement *statement = &command->statement;
    for (int i = 0; i < statement->roles.count; i++)
        if (!db_execute(command->db,
                        sql_format(command->arena, "SELECT freshet.release_role(%s, %s)",
                                   statement->roles.items[i],
                                   statement->kind == STATEMENT_DROP_OWNED ? "true" : "false")))
            return false;
    return true;
}

static bool
pass_on(Command *command)
{
    command->result->verbatim = true;
    return db_execute(command->db, command->text);
}

bool
roles_drop(Command *command)
{
    Db *db = command->db;
    bool has_catalog = false;
    if (!find_catalog(command, &has_catalog))
        return false;
    command->result->wake_scheduler = has_catalog;
    if (!has_catalog)
        return pass_on(command);
    return db_begin(db) && db_end(db, release_roles(command) && pass_on(command));
}
