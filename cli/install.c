/* freshet install: the catalog and the service role's grants, made by an administrator. */
#include <libpq-fe.h>
#include <string.h>

#include "base/sql.h"
#include "cli/embedded.h"
#include "cli/subcommands.h"
#include "dvm/catalog/catalog.h"

/* NULL stands for whoever runs the script. */
static const char *
service_role(const Invocation *invocation)
{
    const char *role = invocation->settings->service_role.text;
    PQconninfoOption *options =
        memory_checked(PQconninfoParse(invocation->commands->service.conninfo, NULL));
    for (const PQconninfoOption *option = options; !role && option->keyword; option++)
        if (strcmp(option->keyword, "user") == 0 && option->val && *option->val)
            role = arena_strdup(invocation->arena, option->val);
    PQconninfoFree(options);
    return role;
}

static const char *
grants(const Invocation *invocation, const char *role)
{
    Arena *arena = invocation->arena;
    List owners = settings_list(arena, &invocation->settings->owners);
    for (int i = 0; i < owners.count; i++)
        owners.items[i] = (void *)sql_format(arena, "%L", owners.items[i]);
    return sql_format(arena, "DO %B",
                      sql_fill(arena, install_grants_sql, {"service", role},
                               {"owners", list_join(arena, &owners, ", ")}));
}

static const char *
catalog_of(Arena *arena, const char *role)
{
    return role ? sql_format(arena, "SET LOCAL ROLE %I;\n\n%s", role, catalog_script(arena))
                : catalog_script(arena);
}

static bool
check_present(Db *db, const char *role, const DbRows *found)
{
    if (!db_cell_true(found, 0, 1))
        error_set(db->error, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                  "schema \"freshet\" exists, and is not a catalog of stream tables");
    else if (!db_cell_true(found, 0, 2) && role)
        error_set(db->error, SQLSTATE_INSUFFICIENT_PRIVILEGE,
                  "schema \"freshet\" belongs to role %s, and not to service role %s",
                  db_cell(found, 0, 0), role);
    else
        return true;
    return error_hint(db->error, "Drop or rename it, or name its owner with --service-role.");
}

/* Nothing in a schema that is already there is run, whoever owns it. */
static bool
install(const Invocation *invocation, const char *role, const char **outcome)
{
    Db *db = invocation->db;
    const char *owner = NULL;
    DbRows found = {0};
    const char *find = sql_format(
        db->arena,
        "SELECT nspowner::regrole,"
        " EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname ~ '^format_[0-9]+$'),"
        " rolsuper OR rolname = %L"
        " FROM pg_namespace n JOIN pg_roles r ON r.oid = nspowner WHERE nspname = 'freshet'",
        role);
    if (!db_execute(db, "SELECT pg_advisory_xact_lock(hashtext('freshet'))") ||
        !db_query(db, find, &found) ||
        (found.count && !check_present(db, invocation->settings->service_role.text, &found)) ||
        !db_execute(db, grants(invocation, role)) ||
        (!found.count && !db_execute(db, catalog_of(db->arena, role))) ||
        !db_value(db, find, &owner))
        return false;
    *outcome = arena_printf(
        db->arena, "%s It belongs to role %s.",
        found.count ? "The catalog was installed already." : "Installed the catalog.", owner);
    return true;
}

bool
install_run(Invocation *invocation)
{
    const char *role = service_role(invocation);
    Db *db = invocation->db;
    if (invocation->settings->print.number) {
        (void)printf("-- Installs Freshet " FRESHET_VERSION " in the current database.\n"
                     "BEGIN;\nSET LOCAL client_encoding = 'UTF8';\n"
                     "SET LOCAL search_path = pg_catalog, pg_temp;\n"
                     "SET LOCAL standard_conforming_strings = on;\n\n%s;\n\n%s\nCOMMIT;\n",
                     grants(invocation, role), catalog_of(invocation->arena, role));
        return true;
    }
    const char *outcome = "";
    if (!db_end(db, subcommand_begin(db) && install(invocation, role, &outcome)))
        return false;
    (void)puts(outcome);
    bool superuser = false;
    if (!db_truth(db,
                  sql_format(db->arena,
                             "SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname"
                             " OPERATOR(pg_catalog.=) COALESCE(%L, CURRENT_USER)",
                             role),
                  &superuser))
        return false;
    if (superuser)
        (void)fputs(
            "NOTICE:  no service role but a superuser was named\n"
            "HINT:  Another can refresh stream tables. For it to prune their history and send"
            " alerts too, run freshet install --service-role ROLE.\n",
            stderr);
    return true;
}
