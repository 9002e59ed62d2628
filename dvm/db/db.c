/* Conveniences over the database interface. */
#include "dvm/db/db.h"

#include <stdlib.h>

static void
defer(Db *db, const char *sql, DbRows *rows)
{
    DbRequest *request = arena_make(db->arena, DbRequest);
    *request = (DbRequest){sql, rows};
    list_add(db->arena, &db->deferred, request);
}

void
db_defer(Db *db, const char *sql)
{
    defer(db, sql, NULL);
}

const DbRows *
db_defer_query(Db *db, const char *sql)
{
    DbRows *rows = arena_make(db->arena, DbRows);
    defer(db, sql, rows);
    return rows;
}

bool
db_flush(Db *db)
{
    int count = db->deferred.count;
    DbRequest *requests = arena_alloc(db->arena, sizeof *requests * (size_t)count);
    for (int i = 0; i < count; i++)
        requests[i] = *(DbRequest *)db->deferred.items[i];
    db->deferred = (List){0};
    return !count || db->run(db, requests, count);
}

bool
db_run(Db *db, const char *const *statements, int count, DbRows *rows)
{
    DbRows *results = arena_alloc(db->arena, sizeof *results * (size_t)count);
    for (int i = 0; i < count; i++)
        defer(db, statements[i], rows ? &results[i] : NULL);
    if (!db_flush(db))
        return false;
    for (int i = 0; rows && i < count; i++)
        if (results[i].width || !i)
            *rows = results[i];
    return true;
}

bool
db_query(Db *db, const char *sql, DbRows *rows)
{
    return db_run(db, &sql, 1, rows);
}

bool
db_execute(Db *db, const char *sql)
{
    return db_query(db, sql, NULL);
}

bool
db_value(Db *db, const char *sql, const char **value)
{
    DbRows rows = {0};
    if (!db_query(db, sql, &rows))
        return false;
    *value = rows.count ? db_cell(&rows, 0, 0) : NULL;
    return true;
}

bool
db_truth(Db *db, const char *sql, bool *truth)
{
    DbRows rows = {0};
    bool asked = db_query(db, sql, &rows);
    *truth = asked && rows.count && db_cell_true(&rows, 0, 0);
    return asked;
}

bool
db_begin(Db *db)
{
    return !db->stands_alone || db_execute(db, "BEGIN ISOLATION LEVEL READ COMMITTED");
}

bool
db_end(Db *db, bool succeeded)
{
    if (!succeeded)
        db->deferred = (List){0};
    if (!db->stands_alone)
        return succeeded && db_flush(db);
    if (succeeded)
        return db_execute(db, "COMMIT");
    Error cause = *db->error;
    if (!db_execute(db, "ROLLBACK"))
        *db->error = cause;
    return false;
}

const char *
db_cell(const DbRows *rows, int row, int column)
{
    return rows->cells[row * rows->width + column];
}

bool
db_cell_true(const DbRows *rows, int row, int column)
{
    const char *cell = db_cell(rows, row, column);
    return cell && *cell == 't';
}

int
db_cell_int(const DbRows *rows, int row, int column)
{
    const char *cell = db_cell(rows, row, column);
    return cell ? (int)strtol(cell, NULL, 10) : 0;
}

const char *
db_join(Arena *arena, const DbRows *rows, const char *separator)
{
    return list_join(arena, &(List){.items = (void **)rows->cells, .count = rows->count},
                     separator);
}
