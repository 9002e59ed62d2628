/* EXPLAIN STREAM TABLE, from what the compiler recorded. */
#include "base/sql.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/refresh.h"
#include "dvm/embedded.h"

/* These read only the catalog, so they need no rights but the caller's. */
static bool
ask(Command *command, const char *question, const Definition *definition, const char *sizes,
    List *lines)
{
    Arena *arena = command->arena;
    DbRows rows = {0};
    const char *sql = sql_fill(arena, question, {"table", definition->oid}, {"sizes", sizes});
    if (!db_query(command->db,
                  sql_format(arena,
                             "SELECT pg_catalog.json_object_field_text(line, 'line')"
                             " FROM pg_catalog.json_array_elements(freshet.perform(%L, true)) line",
                             sql),
                  &rows))
        return false;
    for (int i = 0; i < rows.count; i++)
        list_add(arena, lines, db_cell(&rows, i, 0));
    return true;
}

bool
explain_advice(Command *command, const Definition *definition, List *statements)
{
    return ask(command, explain_advice_sql, definition, NULL, statements);
}

bool
explain_program(Command *command, const Definition *definition, const char *sizes)
{
    Arena *arena = command->arena;
    List lines = {0};
    List advice = {0};
    if (!ask(command, explain_stages_sql, definition, sizes, &lines) ||
        !explain_advice(command, definition, &advice))
        return false;
    if (advice.count)
        list_add(arena, &lines,
                 arena_printf(arena, "Lookups that would scan, and their remedy:\n  %s",
                              list_join(arena, &advice, "\n  ")));
    if (command->statement.verbose && !ask(command, explain_source_sql, definition, NULL, &lines))
        return false;
    command_add_lines(command, list_join(arena, &lines, "\n"));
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
