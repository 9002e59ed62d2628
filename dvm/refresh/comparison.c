/* Runs a comparison's SQL. */
#include "dvm/refresh/comparison.h"

#include <string.h>

#include "base/clock.h"
#include "base/sql.h"
#include "dvm/compile/compile.h"
#include "dvm/db/libpq.h"

#define BEGIN_READING "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

static const char *
owner_function(const Comparison *comparison)
{
    return sql_format(comparison->arena, "pg_temp.%I",
                      arena_printf(comparison->arena, "digest_%s", comparison->definition.owner));
}

/* A runner writes. A function of the owner's confines its code too, if the call is rolled back. */
static bool
prepare(Db *db, Comparison *comparison)
{
    if (!comparison->prepared)
        comparison->prepared =
            db_execute(db, sql_format(db->arena, "SELECT freshet.make_digest_function(%L, %L, %L)",
                                      owner_function(comparison), comparison->definition.owner,
                                      comparison->definition.owner_schema));
    return comparison->prepared;
}

static bool
ask(Db *db, const Comparison *comparison, const char *function, const char *part,
    const char **answer)
{
    const char *value = NULL;
    bool asked = db_value(
        db, sql_format(db->arena, "SELECT %s(%L, %L)", function, comparison->definition.oid, part),
        &value);
    *answer = value ? arena_strdup(comparison->arena, value) : NULL;
    return asked;
}

static bool
read_table(Db *db, Comparison *comparison, const char *function)
{
    return ask(db, comparison, function, "basis", &comparison->basis) &&
           (!comparison->basis ||
            ask(db, comparison, function, "table", &comparison->table_digest));
}

static bool
leave_transaction(Db *db)
{
    return !libpq_in_transaction(db) || db_execute(db, "ROLLBACK");
}

static bool
hand_over_snapshot(Db *db, Db *reader)
{
    const char *snapshot = NULL;
    return leave_transaction(reader) &&
           db_value(db, "SELECT pg_catalog.pg_export_snapshot()", &snapshot) &&
           db_execute(reader, sql_format(db->arena, BEGIN_READING "; SET TRANSACTION SNAPSHOT %L",
                                         snapshot));
}

void
comparison_begin(Db *db, Comparison *comparison)
{
    double started = clock_now();
    Db *owner = compile_table_db(db, &comparison->definition);
    comparison->basis = comparison->table_digest = comparison->query_digest = NULL;
    if ((comparison->reader && !hand_over_snapshot(db, comparison->reader)) ||
        !db_execute(db, "SAVEPOINT comparison"))
        return;
    bool read = read_table(owner, comparison, "freshet.digest") &&
                (comparison->reader || !comparison->basis ||
                 ask(owner, comparison, "freshet.digest", "query", &comparison->query_digest));
    if (!db_execute(db, "ROLLBACK TO comparison; RELEASE comparison") || !read)
        comparison->basis = NULL;
    comparison->seconds += clock_now() - started;
}

static bool
read_digests(Db *db, Comparison *comparison)
{
    const char *function = owner_function(comparison);
    if (!comparison->follows_refresh &&
        !(db_execute(db, BEGIN_READING) && read_table(db, comparison, function)))
        return false;
    return !comparison->basis || comparison->query_digest ||
           ask(db, comparison, function, "query", &comparison->query_digest);
}

static bool
note_difference(Db *db, Comparison *comparison)
{
    bool noted = false;
    if (!db_truth(db,
                  sql_format(db->arena, "SELECT freshet.note_difference(%L, %L)",
                             comparison->definition.oid, comparison->basis),
                  &noted))
        return false;
    comparison->result = noted ? COMPARISON_DIFFERENT : COMPARISON_PENDING;
    return true;
}

bool
comparison_run(Db *db, Comparison *comparison)
{
    /* Without the TEMP privilege, only a refresh can act as the owner. */
    if (!comparison->follows_refresh && !prepare(db, comparison)) {
        comparison->result = COMPARISON_UNDECIDED;
        return false;
    }
    bool read = read_digests(db, comparison);
    if (!leave_transaction(db) || !read)
        return false;
    if (!comparison->basis || !comparison->table_digest || !comparison->query_digest)
        comparison->result = COMPARISON_PENDING;
    else if (strcmp(comparison->table_digest, comparison->query_digest) == 0)
        comparison->result = COMPARISON_EQUAL;
    else if (comparison->reader && comparison->approximate)
        comparison->result = COMPARISON_UNDECIDED;
    else
        return note_difference(db, comparison);
    return true;
}
