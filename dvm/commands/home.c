/* Keeps and removes owners' homes. */
#include "dvm/commands/home.h"

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/commands/compile.h"

bool
home_keep(Db *db, const Definition *definition)
{
    return db_execute(db, sql_format(db->arena, "SELECT freshet.keep_home(%L, %L)",
                                     definition->owner, definition->home));
}

bool
home_remove(Db *db, const Definition *definition)
{
    return db_execute(db,
                      sql_format(db->arena, "SELECT freshet.remove_home(%L)", definition->home));
}

/* It waits only briefly for anyone. What is left, the scheduler takes later. */
bool
home_release(Db *db, const Definition *definition)
{
    Db *owner = compile_home_db(db, definition->owner, definition->home);
    return (db_begin(db) &&
            db_end(db, db_execute(db, "SET LOCAL lock_timeout = '1s'") &&
                           capture_release(owner, definition->home, RELEASE_FULLY)) &&
            db_begin(db) && db_end(db, home_remove(db, definition))) ||
           error_is(db->error, SQLSTATE_LOCK_NOT_AVAILABLE) || home_may_be_gone(db->error);
}

bool
home_may_be_gone(const Error *error)
{
    return error_is(error, SQLSTATE_UNDEFINED_TABLE) ||
           error_is(error, SQLSTATE_INVALID_SCHEMA_NAME);
}
