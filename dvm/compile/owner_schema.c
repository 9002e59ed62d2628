/* Keeps and removes owner schemas. */
#include "dvm/compile/owner_schema.h"

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/db/owner.h"

Db *
owner_schema_db(Db *db, const char *owner, const char *owner_schema)
{
    return owner_db(db, owner, sql_format(db->arena, "%I.gate", owner_schema));
}

void
owner_schema_keep(Db *db, const Definition *definition)
{
    db_defer(db, sql_format(db->arena, "SELECT freshet.keep_owner_schema(%L, %L)",
                            definition->owner, definition->owner_schema));
}

bool
owner_schema_remove(Db *db, const Definition *definition)
{
    return db_execute(db, sql_format(db->arena, "SELECT freshet.remove_owner_schema(%L)",
                                     definition->owner_schema));
}

/* It waits only briefly for anyone. What is left, the scheduler takes later. */
bool
owner_schema_release(Db *db, const Definition *definition)
{
    Db *owner = owner_schema_db(db, definition->owner, definition->owner_schema);
    return (db_begin(db) &&
            db_end(db, db_execute(db, "SET LOCAL lock_timeout = '1s'") &&
                           capture_release(owner, definition->owner_schema, RELEASE_FULLY)) &&
            db_begin(db) && db_end(db, owner_schema_remove(db, definition))) ||
           error_is(db->error, SQLSTATE_LOCK_NOT_AVAILABLE) || owner_schema_may_be_gone(db->error);
}

bool
owner_schema_may_be_gone(const Error *error)
{
    return error_is(error, SQLSTATE_UNDEFINED_TABLE) ||
           error_is(error, SQLSTATE_INVALID_SCHEMA_NAME);
}
