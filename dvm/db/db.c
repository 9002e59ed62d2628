/* Conveniences over the database interface. */
#include "dvm/db/db.h"

#include <stdlib.h>

bool
db_query(Db *db, const char *sql, DbRows *rows)
{
    return db->run(db, &sql, 1, rows);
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
    if (!db->stands_alone)
        return succeeded;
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
