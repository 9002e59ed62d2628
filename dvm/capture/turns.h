/* The triggers by which a source's writers take turns, and refresh its immediate stream tables. */
#ifndef DVM_CAPTURE_TURNS_H
#define DVM_CAPTURE_TURNS_H

#include "dvm/capture/log.h"

/* Adds the statements that install what is missing. */
bool turns_inspect(Db *db, const Log *log, List *script) DB_CHECKED;

/* Each returns statements. The first says in freshet.logs whether the triggers are there. */
const char *turns_record(const Log *log, bool immediate);
const char *turns_drop(const Log *log);

#endif
