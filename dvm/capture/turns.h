/* The triggers by which a source's writers take turns, and refresh its immediate stream tables. */
#ifndef DVM_CAPTURE_TURNS_H
#define DVM_CAPTURE_TURNS_H

#include "dvm/capture/log.h"

/* Adds the statements that install what is missing. `recorded`: freshet.logs says they are there.
 */
bool turns_inspect(Db *db, const Log *log, bool recorded, List *script) DB_CHECKED;

/* Returns statements. */
const char *turns_drop(const Log *log);

#endif
