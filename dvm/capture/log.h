/* A change log and the functions around it. */
#ifndef DVM_CAPTURE_LOG_H
#define DVM_CAPTURE_LOG_H

#include "base/list.h"
#include "dvm/db/db.h"

typedef struct Log {
    Arena *arena;
    const char *home;
    const char *name;
    const char *source; /* its OID */
    const char *table;  /* and its qualified name */
    List columns;       /* the source's columns that are captured, as they are named now */
    List logged;        /* and their names in the log */
    bool current;       /* the capture function knows them by those names */
} Log;

/* Whether logs are made unlogged. Call it before any thread is started. */
void log_skip_wal(bool skip);

const char *log_object(const Log *log, const char *part);

/* Reads which columns an existing log captures. */
bool log_read_columns(Db *db, Log *log) DB_CHECKED;

/* Each returns statements. */
const char *log_create(const Log *log);
const char *log_define_functions(const Log *log);
const char *log_retire(const Log *log);
const char *log_drop(const Log *log);

#endif
