/* The triggers by which a source's writers lock and refresh its immediate stream tables. */
#ifndef DVM_CAPTURE_IMMEDIATE_H
#define DVM_CAPTURE_IMMEDIATE_H

#include "dvm/capture/log.h"

/* Adds the statements that install what is missing. */
bool immediate_inspect(Db *db, const Log *log, List *script) DB_CHECKED;

/* Each returns statements. The first says in freshet.logs whether the triggers are there. */
const char *immediate_record(const Log *log, bool immediate);
const char *immediate_drop(const Log *log);

#endif
