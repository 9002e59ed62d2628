/* Runs SQL through freshet.as_owner(), whose rows come back as JSON. */
#include "dvm/db/owner.h"

#include "base/list.h"
#include "base/sql.h"

typedef struct Owner {
    Db db; /* first, so that a Db is its Owner */
    Db *carrier;
    const char *role;
    const char *runner;
} Owner;

const char *
owner_statement(Db *db, const char *sql, bool returns_rows)
{
    const Owner *owner = (Owner *)db;
    return sql_format(
        db->arena,
        "SELECT r.n, c.value FROM pg_catalog.json_array_elements("
        "freshet.as_owner(%L, %L, %L, %s)) WITH ORDINALITY r (fields, n),"
        " pg_catalog.json_each_text(r.fields) WITH ORDINALITY c ORDER BY 1, c.ordinality",
        owner->role, owner->runner, sql, returns_rows ? "true" : "false");
}

DbRows
owner_rows(Arena *arena, const DbRows *cells)
{
    DbRows rows = {.count = cells->count ? db_cell_int(cells, cells->count - 1, 0) : 0};
    rows.width = rows.count ? cells->count / rows.count : 0;
    rows.cells = arena_alloc(arena, sizeof(char *) * (size_t)cells->count);
    for (int i = 0; i < cells->count; i++)
        rows.cells[i] = db_cell(cells, i, 1);
    return rows;
}

/* Only the last statement can return rows, and it must be a query. */
static bool
run(Db *db, const char *const *statements, int count, DbRows *rows)
{
    Db *carrier = ((Owner *)db)->carrier;
    List script = {.items = (void **)statements, .count = count - (rows != NULL)};
    List calls = {0};
    if (script.count)
        list_add(db->arena, &calls,
                 owner_statement(db, list_join(db->arena, &script, "\n;\n"), false));
    if (rows)
        list_add(db->arena, &calls, owner_statement(db, statements[count - 1], true));
    DbRows cells = {0};
    if (!carrier->run(carrier, (const char *const *)calls.items, calls.count, &cells)) {
        db->error->position = 0;
        return false;
    }
    if (rows)
        *rows = owner_rows(db->arena, &cells);
    return true;
}

Db *
owner_db(Db *carrier, const char *role, const char *runner)
{
    Owner *owner = arena_make(carrier->arena, Owner);
    *owner = (Owner){
        {.run = run, .arena = carrier->arena, .error = carrier->error}, carrier, role, runner};
    return &owner->db;
}
