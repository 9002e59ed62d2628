/* Reads a statement, and hands it to its runner. */
#include <assert.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/roles.h"
#include "dvm/compile/owner_schema.h"

const char *const *
command_columns(StatementKind kind)
{
    static const char *const none[] = {NULL};
    static const char *const plan[] = {"QUERY PLAN", NULL};
    static const char *const verdict[] = {"result", "missing_rows", "extra_rows", "note", NULL};
    static const char *const tables[] = {"stream_table", "schedule",    "effective_mode", "status",
                                         "staleness",    "last_action", "last_error",     NULL};
    static const char *const consistency[] = {"freshet.consistency", NULL};
    static const char *const max_wait[] = {"freshet.max_wait", NULL};
    switch (kind) {
    case STATEMENT_SHOW:
        return tables;
    case STATEMENT_VERIFY:
        return verdict;
    case STATEMENT_EXPLAIN:
    case STATEMENT_EXPLAIN_CREATE:
        return plan;
    case STATEMENT_SHOW_CONSISTENCY:
        return consistency;
    case STATEMENT_SHOW_MAX_WAIT:
        return max_wait;
    default:
        return none;
    }
}

bool
command_notify(Command *command, const char *message, const char *detail, const char *hint)
{
    return db_execute(command->db, sql_format(command->arena, "SELECT freshet.notify(%L, %L, %L)",
                                              message, detail, hint));
}

void
command_add_lines(Command *command, const char *text)
{
    DbRows *rows = &command->result->rows;
    List lines = {0};
    list_extend(command->arena, &lines,
                &(List){.items = (void **)rows->cells, .count = rows->count});
    for (size_t length; *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        list_add(command->arena, &lines, arena_strndup(command->arena, text, length));
    }
    *rows = (DbRows){lines.count, 1, (const char **)lines.items};
}

static bool
report_missing(Command *command, const char *shown, bool optional)
{
    const char *message = arena_printf(command->arena, "stream table \"%s\" does not exist", shown);
    if (!optional)
        return error_set(command->db->error, SQLSTATE_UNDEFINED_TABLE, "%s", message);
    const char *body =
        sql_format(command->arena, "BEGIN RAISE NOTICE '%%, skipping', %L; END", message);
    return db_execute(command->db, sql_format(command->arena, "DO %B", body));
}

const char *
command_lookup(Arena *arena, const TableName *name)
{
    const char *quoted = name->schema ? sql_format(arena, "%I.%I", name->schema, name->name)
                                      : sql_format(arena, "%I", name->name);
    return sql_format(arena, "pg_catalog.to_regclass(%L)::pg_catalog.oid", quoted);
}

bool
command_is_stream_table(Command *command, const TableName *name, bool *found)
{
    const char *trigger = NULL;
    bool asked = db_value(
        command->db,
        sql_format(command->arena,
                   "SELECT oid FROM pg_catalog.pg_trigger WHERE tgrelid OPERATOR(pg_catalog.=) %s"
                   " AND tgname OPERATOR(pg_catalog.=) 'freshet_guard'",
                   command_lookup(command->arena, name)),
        &trigger);
    *found = trigger;
    return asked;
}

static bool
find(Command *command, const TableName *name, bool optional, const char *finder,
     Definition *definition)
{
    Arena *arena = command->arena;
    Db *db = command->db;
    const char *shown =
        name->schema ? arena_printf(arena, "%s.%s", name->schema, name->name) : name->name;
    const char *oid = NULL;
    bool has_catalog = false;
    *definition = (Definition){0};
    if (!catalog_check_with(db, &command->settings->service, &has_catalog,
                            command_lookup(arena, name), &oid))
        return false;
    if (!oid)
        return report_missing(command, shown, optional);
    if (!has_catalog)
        return error_set(db->error, SQLSTATE_WRONG_OBJECT_TYPE, "\"%s\" is not a stream table",
                         shown);
    DbRows rows = {0};
    if (!db_query(
            db,
            sql_format(
                arena,
                "SELECT *, 'freshet'::pg_catalog.regnamespace::pg_catalog.oid FROM freshet.summarize(%s(%L))",
                finder, oid),
            &rows))
        return false;
    *definition = catalog_definition(arena, &rows, 0);
    definition_cache_add(command->settings->definition_cache, command_lookup(arena, name),
                         db_cell(&rows, 0, CATALOG_DEFINITION_WIDTH), definition);
    return true;
}

bool
command_find(Command *command, const TableName *name, bool optional, Definition *definition)
{
    return find(command, name, optional, "freshet.definition", definition);
}

bool
command_find_any(Command *command, const TableName *name, Definition *definition)
{
    return find(command, name, false, "freshet.find", definition);
}

static bool
show_run(Command *command)
{
    bool has_catalog = false;
    command->result->rows.width = 7;
    return catalog_check(command->db, &command->settings->service, &has_catalog) &&
           (!has_catalog ||
            db_query(
                command->db,
                "SELECT stream_table::pg_catalog.text, schedule, effective_mode, status, staleness,"
                " last_action, last_error FROM freshet.stream_tables ORDER BY 1",
                &command->result->rows));
}

/* Plain ASCII reads the same in every session. SHOW takes no snapshot, which SELECT would. */
static bool
read_dialect(Db *db, const char *text, Dialect *dialect)
{
    while (*text && *text != '\\' && !(*text & 0x80))
        text++;
    const char *encoding = "";
    const char *conforming = "";
    if (*text && (!db_value(db, "SHOW client_encoding", &encoding) ||
                  !db_value(db, "SHOW standard_conforming_strings", &conforming)))
        return false;
    *dialect = (Dialect){strcmp(encoding, "UTF8") == 0, strcmp(conforming, "off") == 0};
    return true;
}

/* Looking a name up makes the server refuse another database's, in its own words. */
static bool
check_databases(Command *command)
{
    const List *names = &command->statement.full_names;
    for (int i = 0; i < names->count; i++)
        if (!db_execute(command->db, sql_format(command->arena, "SELECT pg_catalog.to_regclass(%L)",
                                                names->items[i])))
            return false;
    return true;
}

/*
 * A table's objects are made anew when it is renamed or given away, maybe as we waited for its
 * lock.
 */
static bool
has_moved(const Command *command)
{
    const Db *db = command->db;
    return db->stands_alone && command->statement.kind != STATEMENT_SUBSCRIBE &&
           owner_schema_may_be_gone(db->error) && strstr(db->error->message, "freshet_");
}

bool
command_run(const CommandSettings *settings, Db *db, const char *text, CommandResult *result)
{
    static const struct {
        const char *tag;
        Runner *run;
    } runners[] = {
        [STATEMENT_CREATE] = {"CREATE STREAM TABLE", create_run},
        [STATEMENT_REFRESH] = {"REFRESH STREAM TABLE", refresh_run},
        [STATEMENT_REFRESH_VIEW] = {"REFRESH MATERIALIZED VIEW", refresh_view_run},
        [STATEMENT_ALTER] = {"ALTER STREAM TABLE", alter_run},
        [STATEMENT_SUBSCRIBE] = {"SUBSCRIBE", subscribe_run},
        [STATEMENT_DROP] = {"DROP STREAM TABLE", drop_run},
        [STATEMENT_DROP_OWNED] = {"DROP OWNED", roles_drop},
        [STATEMENT_DROP_ROLE] = {"DROP ROLE", roles_drop},
        [STATEMENT_SHOW] = {"SHOW", show_run},
        [STATEMENT_EXPLAIN] = {"EXPLAIN", explain_run},
        [STATEMENT_EXPLAIN_CREATE] = {"EXPLAIN", create_explain},
        [STATEMENT_VERIFY] = {"VERIFY STREAM TABLE", verify_run},
        [STATEMENT_SHOW_CONSISTENCY] = {"SHOW", parameters_show},
        [STATEMENT_SHOW_MAX_WAIT] = {"SHOW", parameters_show},
    };
    Command command = {
        .settings = settings, .db = db, .arena = db->arena, .text = text, .result = result};
    if (!read_dialect(db, text, &command.dialect) ||
        !statement_parse(text, command.dialect, &settings->defaults, &command.statement, db->error))
        return false;
    Runner *run = runners[command.statement.kind].run;
    assert(run);
    result->tag = runners[command.statement.kind].tag;
    bool succeeded = check_databases(&command) && run(&command);
    if (!succeeded && has_moved(&command)) {
        definition_cache_clear(settings->definition_cache);
        succeeded = run(&command);
    }
    if (run != refresh_run && run != refresh_view_run)
        definition_cache_clear(settings->definition_cache);
    if (!succeeded)
        db->error->position = command.position;
    return succeeded;
}
