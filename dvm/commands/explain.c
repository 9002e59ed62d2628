/* EXPLAIN STREAM TABLE, from what the compiler recorded. */
#include "base/sql.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/refresh.h"
#include "dvm/embedded.h"

/* These read only the catalog, so they need no rights but the caller's. Each row is a line. */
static const DbRows *
ask(Command *command, const char *question, const Definition *definition, const char *sizes)
{
    Arena *arena = command->arena;
    const char *sql = sql_fill(arena, question, {"table", definition->oid}, {"sizes", sizes});
    return db_defer_query(
        command->db,
        sql_format(arena,
                   "SELECT pg_catalog.json_object_field_text(line, 'line')"
                   " FROM pg_catalog.json_array_elements(freshet.perform(%L, true)) line",
                   sql));
}

const DbRows *
explain_advice(Command *command, const Definition *definition)
{
    return ask(command, explain_advice_sql, definition, NULL);
}

bool
explain_program(Command *command, const Definition *definition, const char *sizes)
{
    Arena *arena = command->arena;
    const DbRows *stages = ask(command, explain_stages_sql, definition, sizes);
    const DbRows *advice = explain_advice(command, definition);
    const DbRows *source = command->statement.verbose
                               ? ask(command, explain_source_sql, definition, NULL)
                               : &(DbRows){0};
    if (!db_flush(command->db))
        return false;
    command_add_lines(command, db_join(arena, stages, "\n"));
    if (advice->count)
        command_add_lines(command,
                          arena_printf(arena, "Lookups that would scan, and their remedy:\n  %s",
                                       db_join(arena, advice, "\n  ")));
    command_add_lines(command, db_join(arena, source, "\n"));
    return true;
}

bool
explain_run(Command *command)
{
    Definition definition;
    const Refresh *refresh = NULL;
    if (!command_find(command, command->statement.tables.items[0], false, &definition))
        return false;
    if (!command->statement.analyze)
        return explain_program(command, &definition, NULL);
    refresh = refresh_table(command->db, &definition, 0, (Group){0});
    return refresh && explain_program(command, &definition, refresh->sizes ? refresh->sizes : "[]");
}
