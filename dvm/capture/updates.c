#include "dvm/capture/updates.h"

#include "base/sql.h"
#include "dvm/embedded.h"

typedef const char *ValueOf(const Log *log, int index, const char *row);

static const char *
logged_value(const Log *log, int index, const char *row)
{
    return sql_format(log->arena, "%s.%I", row, log->logged.items[index]);
}

/* Values are compared one by one, and huge ones not at all, as a row is limited to 1 GB. */
static const char *
rows_differ(const Log *log, ValueOf *value_of, const char *old, const char *new)
{
    Arena *arena = log->arena;
    List tests = {0};
    for (int i = 0; i < log->logged.count; i++) {
        const LogColumn *stored = log_stored(log, log->logged.items[i]);
        bool may_be_huge = stored && stored->varies && !*log_mark(stored->name);
        list_add(
            arena, &tests,
            sql_fill(
                arena,
                may_be_huge
                    ? "(CASE WHEN pg_catalog.int4gt(GREATEST(pg_catalog.pg_column_size(${old}),"
                      " pg_catalog.pg_column_size(${new})), 100000000) THEN true"
                      " ELSE pg_catalog.record_image_ne(ROW(${old}), ROW(${new})) END)"
                    : "pg_catalog.record_image_ne(ROW(${old}), ROW(${new}))",
                {"old", value_of(log, i, old)}, {"new", value_of(log, i, new)}));
    }
    return tests.count ? list_join(arena, &tests, " OR ") : "false";
}

/* A replica's write can go around a foreign key, and the log is what shows that. */
const char *
updates_row_matters(const Log *log)
{
    return log->every_update
               ? "true"
               : sql_format(
                     log->arena,
                     "%s OR pg_catalog.texteq(pg_catalog.current_setting('session_replication_role'), 'replica')",
                     rows_differ(log, log_value, "OLD", "NEW"));
}

const char *
updates_log_statement(const Log *log, const char *insert, const char *limit)
{
    if (log->every_update)
        return sql_format(log->arena, "%s%s; GET DIAGNOSTICS written = ROW_COUNT;", insert, limit);
    return sql_fill(log->arena, updates_skipping_sql, {"insert", insert}, {"limit", limit},
                    {"first_differs", rows_differ(log, log_value, "o", "n")},
                    {"differ", rows_differ(log, logged_value, "o", "n")},
                    {"values", log_each_column(log, ", ${value} AS ${logged:I}", "x")},
                    {"skips", log_object(log, "skips")});
}
