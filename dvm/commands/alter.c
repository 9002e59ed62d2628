/* ALTER STREAM TABLE. */
#include <string.h>

#include "base/sql.h"
#include "dvm/commands/definition.h"
#include "dvm/commands/refresh.h"

static bool
is_immediate(const Definition *definition)
{
    return strcmp(definition->refresh_mode, "immediate") == 0;
}

static bool
store_options(Change *change)
{
    Db *db = change->command->db;
    return db_execute(compile_table_db(db, &change->definition),
                      definition_options(db->arena, &change->definition));
}

static bool
differs(const char *one, const char *other)
{
    return strcmp(one, other) != 0;
}

/* Compiling shows at once whether the new options can be met. */
bool
alter_options(Command *command, const Definition *old, const Definition *wanted)
{
    bool rescheduled = differs(old->schedule, wanted->schedule);
    bool compiles = differs(old->refresh_mode, wanted->refresh_mode) ||
                    differs(old->capture, wanted->capture) ||
                    (old->suspended != wanted->suspended && is_immediate(wanted));
    if (!compiles && !rescheduled && old->suspended == wanted->suspended)
        return true;
    Change change = {command,
                     *wanted,
                     store_options,
                     .lock = refresh_lock_one(command->arena, old),
                     .fills = is_immediate(wanted) && !wanted->suspended,
                     .skips_compiling = !compiles};
    return (!rescheduled || definition_require_service(command->db, wanted)) &&
           definition_change(&change) &&
           (compiles ? definition_report(&change)
                     : !rescheduled || definition_report_parents(command, wanted));
}

/* `change->context` is the new owner's OID. */
static bool
hand_over(Change *change)
{
    Db *db = change->command->db;
    return db_execute(db,
                      sql_format(db->arena, "SELECT freshet.hand_over(freshet.definition(%L), %L)",
                                 change->definition.oid, change->context)) &&
           catalog_reread(db, &change->definition);
}

/* The server's errors name a stream table by its objects, so those follow its name. */
static bool
move(Change *change)
{
    Db *db = change->command->db;
    const Definition *definition = &change->definition;
    const char *script[] = {
        sql_format(db->arena, "ALTER TABLE %s %s", definition->name, change->context),
        sql_format(db->arena, "SELECT freshet.rename_objects(freshet.definition(%L))",
                   definition->oid)};
    return db_run(db, script, 2, NULL) && catalog_reread(db, &change->definition);
}

static bool
change_owner(Change *change, const char *role)
{
    Db *db = change->command->db;
    Definition given = change->definition;
    if (!db_value(
            db,
            sql_format(db->arena,
                       "SELECT pg_catalog.quote_ident(%s)::pg_catalog.regrole::pg_catalog.oid",
                       role),
            &given.owner))
        return false;
    if (!differs(given.owner, change->definition.owner))
        return db_execute(
            db, sql_format(db->arena, "SELECT freshet.give_table(%L, %L)", given.oid, given.owner));
    change->make = hand_over;
    change->context = (void *)given.owner;
    return definition_require_service(db, &given) && definition_change(change) &&
           definition_report(change);
}

static const char *
chosen(const char *given, const char *old)
{
    return given ? given : old;
}

bool
alter_run(Command *command)
{
    Arena *arena = command->arena;
    const Statement *statement = &command->statement;
    Definition old;
    if (!command_find(command, statement->tables.items[0], statement->if_clause, &old))
        return false;
    if (!old.oid)
        return true;
    Change change = {command, old, move, .lock = refresh_lock_one(arena, &old),
                     .fills = is_immediate(&old) && !old.suspended};

    Definition wanted = old;
    switch (statement->alteration) {
    case ALTER_RENAME:
    case ALTER_SCHEMA:
        change.context = (void *)sql_format(
            arena, statement->alteration == ALTER_RENAME ? "RENAME TO %I" : "SET SCHEMA %I",
            statement->argument);
        return definition_change(&change);
    case ALTER_OWNER:
        return change_owner(&change, statement->argument);
    case ALTER_SUSPEND:
    case ALTER_RESUME:
        wanted.suspended = statement->alteration == ALTER_SUSPEND;
        break;
    case ALTER_OPTIONS:
        wanted.schedule = chosen(statement->options.schedule, old.schedule);
        wanted.refresh_mode = chosen(statement->options.refresh_mode, old.refresh_mode);
        wanted.capture = chosen(statement->options.capture, old.capture);
        break;
    }
    return alter_options(command, &old, &wanted);
}
