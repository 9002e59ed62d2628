/* Refreshes one stream table, for a client or for the scheduler. */
#ifndef DVM_COMMANDS_REFRESH_H
#define DVM_COMMANDS_REFRESH_H

#include "dvm/catalog/catalog.h"

typedef struct Refresh {
    bool full;
    const char *wish; /* one more for freshet.maintain(), or NULL */
    bool scheduled; /* it does not wait for another refresh, and leaves trimming for later */

    const char *action; /* set to what was done */
    const char *sizes;  /* and to the rows in each stage's delta, as a JSON array; or NULL */
    bool wants_trim;
} Refresh;

/* Calls the table's program, which must fit, in the transaction that is open. */
bool refresh_call(Db *db, const Definition *definition, Refresh *refresh) DB_CHECKED;

/* Takes the lock, compiles again if need be, and where `db` stands alone chooses transactions. */
bool refresh_table(Db *db, const Definition *definition, Refresh *refresh) DB_CHECKED;

#endif
