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

/* Compiling shows at once whether the new options can be met. The next refresh then recomputes. */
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

/* Its objects are made anew: under its present name, and with none of an old owner's code. */
static bool
hand_over(Change *change)
{
    Db *db = change->command->db;
    Arena *arena = db->arena;
    const Definition old = change->definition;
    Definition *definition = &change->definition;
    const Definition *heir = change->context;
    DbRows place = {0};
    if (!db_query(db,
                  sql_format(arena,
                             "SELECT * FROM freshet.hand_over(freshet.definition(%L), %L, %L)",
                             old.oid, heir->owner, heir->home),
                  &place))
        return false;
    *definition = *heir;
    definition->stem = db_cell(&place, 0, 0);
    Db *owner = compile_home_db(db, definition->owner, definition->home);
    return db_execute(
               compile_home_db(db, old.owner, old.home),
               sql_format(arena, "SELECT freshet.demolish(%L, %L, true)", old.home, old.stem)) &&
           db_execute(owner, definition_objects(arena, definition, db_cell(&place, 0, 1)));
}

/* The server's errors name a stream table by its objects, so those follow its name. */
static bool
move(Change *change)
{
    Db *db = change->command->db;
    Change moved = *change;
    Definition renamed = change->definition;
    if (!db_execute(db,
                    sql_format(db->arena, "ALTER TABLE %s %s", renamed.name, change->context)) ||
        !catalog_reread(db, &renamed))
        return false;
    moved.context = &renamed;
    bool made = hand_over(&moved);
    change->definition = moved.definition;
    return made;
}

static bool
change_owner(Change *change, const char *role)
{
    Db *db = change->command->db;
    Definition *heir = arena_make(db->arena, Definition);
    DbRows found = {0};
    if (!db_query(db, sql_format(db->arena, "SELECT * FROM freshet.home_of(%s)", role), &found))
        return false;
    *heir = change->definition;
    heir->owner = db_cell(&found, 0, 0);
    heir->home = db_cell(&found, 0, 1);
    heir->is_own = db_cell_true(&found, 0, 2);
    if (!differs(heir->owner, change->definition.owner))
        return db_execute(
            db, sql_format(db->arena, "SELECT freshet.give_table(%L, %L)", heir->oid, heir->owner));
    change->make = hand_over;
    change->context = heir;

    return definition_require_service(db, heir) && definition_change(change) &&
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
