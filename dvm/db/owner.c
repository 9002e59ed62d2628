/* Runs SQL through freshet.as_owner(), whose rows come back as JSON. */
#include "dvm/db/owner.h"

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

/* A statement whose rows are wanted must be a query. The carrier's deferred ones go first. */
static bool
run(Db *db, const DbRequest *requests, int count)
{
    Db *carrier = ((Owner *)db)->carrier;
    const DbRows **cells = arena_alloc(db->arena, sizeof(DbRows *) * (size_t)count);
    for (int i = 0; i < count; i++)
        cells[i] =
            db_defer_query(carrier, owner_statement(db, requests[i].sql, requests[i].rows != NULL));
    if (!db_flush(carrier)) {
        db->error->position = 0;
        return false;
    }
    for (int i = 0; i < count; i++)
        if (requests[i].rows)
            *requests[i].rows = owner_rows(db->arena, cells[i]);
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
