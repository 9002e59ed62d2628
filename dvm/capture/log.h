/* A change log and the functions around it. */
#ifndef DVM_CAPTURE_LOG_H
#define DVM_CAPTURE_LOG_H

#include "dvm/capture/driver.h"

/* A column of a log's table. */
typedef struct LogColumn {
    const char *name;
    const char *type;
    const char *element; /* the type of its array's elements in a chunk, or NULL if it has none */
    bool varies;         /* in length */
} LogColumn;

typedef struct Log {
    Arena *arena;
    const char *owner_schema;
    const char *name;
    const char *source; /* its OID */
    const char *table;  /* and its qualified name */
    const char *schema_oid;
    List columns;      /* the source's columns that are captured, as they are named now */
    List logged;       /* and their names in the log */
    List stored;       /* every LogColumn, in order, also those that are no longer captured */
    bool every_update; /* is logged, and not only one that changes those columns */
    bool current;      /* the capture function knows them by those names, and no part is amiss */
} Log;

/* Whether logs are made unlogged. Call it before any thread is started. */
void log_skip_wal(bool skip);

const char *log_object(const Log *log, const char *part);

/* A query that calls an advisory lock function, for the right to change the source's logs. */
const char *log_editing_lock(const Log *log, const char *function);

/* Reads which columns an existing log has, and which it captures. */
bool log_read_columns(Db *db, Log *log) DB_CHECKED;

/* Reads one from cells that are those of freshet.logged_type(), starting at `first`. */
LogColumn *log_column(Arena *arena, const char *name, const DbRows *rows, int row, int first);

/* The stored column of this name, or NULL. */
const LogColumn *log_stored(const Log *log, const char *name);

/* What follows the number in the name of a column that logs a function of the source's; or "". */
const char *log_mark(const char *name);

/* Whether a stored column has this name, apart from any mark. */
bool log_has_number(const Log *log, const char *name);

/* The logged value of the captured column at an index, in the source's row of this name. */
const char *log_value(const Log *log, int index, const char *row);

/* Fills a template for each captured column, with ${column}, ${logged}, ${element}, and its
 * ${value} in `row`. */
const char *log_each_column(const Log *log, const char *format, const char *row);

/* Each returns statements. */
const char *log_create(const Log *log);
const char *log_add_column(const Log *log, const LogColumn *column, const Wanted *wanted);
const char *log_drop_column(const Log *log, const LogColumn *column);
const char *log_define_functions(const Log *log);
const char *log_drop_tables(const Log *log);
const char *log_drop(const Log *log);

#endif
