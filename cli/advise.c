/* freshet advise: how each materialized view would be maintained, and a script to convert it. */
#include <string.h>

#include "base/sql.h"
#include "cli/conversion.h"
#include "cli/embedded.h"
#include "cli/subcommands.h"
#include "dvm/catalog/catalog.h"

enum {
    VIEW_OID,
    VIEW_NAME,
    VIEW_OWNER,
    VIEW_COLUMNS,
    VIEW_QUERY,
    VIEW_POPULATED,
    VIEW_PARENTS,
    VIEW_OBSTACLE,
    VIEW_GRANT,
    VIEW_UNWATCHED,
};

static List
views_named(Arena *arena, const char *oids, const List *views)
{
    List named = {0};
    char *rest = arena_strdup(arena, oids);
    for (const char *oid; (oid = strsep(&rest, " "));)
        for (int i = 0; i < views->count; i++)
            if (strcmp(((View *)views->items[i])->oid, oid) == 0)
                list_add(arena, &named, views->items[i]);
    return named;
}

static View *
read_view(Arena *arena, const DbRows *rows, int row, const List *earlier)
{
    View *view = arena_make(arena, View);
    const char *columns = db_cell(rows, row, VIEW_COLUMNS);
    *view = (View){.oid = db_cell(rows, row, VIEW_OID),
                   .name = db_cell(rows, row, VIEW_NAME),
                   .owner = db_cell(rows, row, VIEW_OWNER),
                   .columns = columns ? columns : "",
                   .query = db_cell(rows, row, VIEW_QUERY),
                   .populated = db_cell_true(rows, row, VIEW_POPULATED),
                   .obstacle = db_cell(rows, row, VIEW_OBSTACLE),
                   .grant = db_cell(rows, row, VIEW_GRANT),
                   .parents = views_named(arena, db_cell(rows, row, VIEW_PARENTS), earlier),
                   .unwatched = views_named(arena, db_cell(rows, row, VIEW_UNWATCHED), earlier)};
    return view;
}

static bool
find_views(Db *db, List *views)
{
    DbRows rows = {0};
    const char *sql = sql_fill(db->arena, advise_views_sql, {"obstacles", advise_obstacles_sql});
    if (!db_end(db, subcommand_begin(db) && db_query(db, sql, &rows)))
        return false;
    for (int row = 0; row < rows.count; row++)
        list_add(db->arena, views, read_view(db->arena, &rows, row, views));
    return true;
}

/* Where there is no catalog, one is made for the length of the transaction. */
static bool
borrow_catalog(const Invocation *invocation, CommandSettings *commands)
{
    Db *db = invocation->db;
    bool present = false;
    if (!catalog_check(db, &commands->service, &present))
        return false;
    if (present)
        return true;
    commands->service.conninfo = invocation->settings->upstream.text;
    if (db_execute(db, catalog_script(db->arena)))
        return catalog_check(db, &commands->service, &present);
    if (error_is(db->error, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        error_hint(db->error, "Grant this role CREATE on the database, or have an administrator"
                              " run freshet install first.");
    return false;
}

/* As its owner, whose rights decide how it can be maintained. A refusal becomes its obstacle. */
static bool
explain_view(Db *db, const CommandSettings *commands, View *view)
{
    Arena *arena = db->arena;
    CommandResult result = {0};
    const char *statement = sql_format(arena, "EXPLAIN CREATE STREAM TABLE %s %s", view->name,
                                       conversion_definition(arena, view, &commands->defaults));
    db->stands_alone = false;
    bool explained = db_execute(db, sql_format(arena, "SET LOCAL ROLE %I", view->owner)) &&
                     command_run(commands, db, statement, &result);
    db->stands_alone = true;
    const Error *error = db->error;
    if (explained)
        view->plan = result.rows;
    else if (error_is(error, SQLSTATE_QUERY_CANCELED) || !libpq_is_connected(db))
        return false;
    else
        view->obstacle = arena_printf(arena, "%s%s%s", error->message, error->detail ? "\n" : "",
                                      error->detail ? error->detail : "");
    return db_execute(db, "ROLLBACK TO examination");
}

static bool
explain_views(const Invocation *invocation, const List *views)
{
    Db *db = invocation->db;
    CommandSettings commands = *invocation->commands;
    bool explained = subcommand_begin(db) && borrow_catalog(invocation, &commands) &&
                     db_execute(db, "SET LOCAL search_path TO DEFAULT; SAVEPOINT examination");
    for (int i = 0; explained && i < views->count; i++) {
        View *view = views->items[i];
        explained = view->obstacle || explain_view(db, &commands, view);
    }
    return explained && db_execute(db, "ROLLBACK");
}

/* A view that stays keeps what it reads from being dropped. */
static List
choose_views(Arena *arena, const List *views)
{
    for (int i = views->count - 1; i >= 0; i--) {
        const View *view = views->items[i];
        for (int j = 0; view->obstacle && j < view->parents.count; j++) {
            View *parent = view->parents.items[j];
            if (!parent->obstacle)
                parent->obstacle = arena_printf(arena, "%s reads it, and stays.", view->name);
        }
    }
    List chosen = {0};
    for (int i = 0; i < views->count; i++)
        if (!((View *)views->items[i])->obstacle)
            list_add(arena, &chosen, views->items[i]);
    return chosen;
}

static void
print_view(Arena *arena, const View *view)
{
    List lines = {0};
    if (view->obstacle)
        list_add(arena, &lines, arena_printf(arena, "Not converted:\n%s", view->obstacle));
    for (int row = 0; !view->obstacle && row < view->plan.count; row++)
        list_add(arena, &lines, db_cell(&view->plan, row, 0));
    for (int i = 0; !view->obstacle && i < view->parents.count; i++) {
        const View *parent = view->parents.items[i];
        if (!parent->obstacle)
            list_add(arena, &lines, arena_printf(arena, "Converted after %s.", parent->name));
    }
    for (int i = 0; !view->obstacle && i < view->unwatched.count; i++) {
        const View *source = view->unwatched.items[i];
        if (!source->obstacle)
            list_add(
                arena, &lines,
                sql_format(
                    arena,
                    "Once what it reads is converted, deltas need:\n  GRANT TRIGGER ON %s TO %I;",
                    source->name, view->owner));
    }
    if (view->grant && !view->obstacle)
        list_add(arena, &lines, arena_printf(arena, "The service role needs: %s", view->grant));
    (void)printf("--\n%s\n%s\n", conversion_comment(arena, " ", view->name),
                 conversion_comment(arena, "     ", list_join(arena, &lines, "\n")));
}

bool
advise_run(Invocation *invocation)
{
    Db *db = invocation->db;
    List views = {0};
    if (!find_views(db, &views) || (views.count && !explain_views(invocation, &views)))
        return false;
    List chosen = choose_views(db->arena, &views);
    const char *script = "";
    if (chosen.count &&
        !db_end(db, subcommand_begin(db) &&
                        (script = conversion_script(db, &chosen, &invocation->commands->defaults))))
        return false;
    (void)printf("-- Materialized views: %d, of which %d can become stream tables.\n", views.count,
                 chosen.count);
    for (int i = 0; i < views.count; i++)
        print_view(db->arena, views.items[i]);
    (void)fputs(script, stdout);
    return true;
}
