/* The database interface over a client's own connection. The client sees only the notices. */
#ifndef PROXY_STATEMENTS_LENT_DB_H
#define PROXY_STATEMENTS_LENT_DB_H

#include "dvm/db/db.h"
#include "proxy/statements/loan.h"

typedef struct LentDb {
    Db db;
    Loan *loan;
    bool failed;  /* it does not stand alone, and a call has failed */
    bool quiet;   /* the client is not to see notices either */
    bool copying; /* the client has been told that COPY data follows */
    bool deserted;
    bool keeps_error; /* then `raw_error` has the last one as it came, and the caller frees that */
    Buffer raw_error;
    int internal_position; /* of the last error, within the text that a function ran */
} LentDb;

/* Every earlier request must have been answered. Where it stands alone, each call ends in Sync. */
LentDb lent_db_open(Loan *loan, Error *error, bool stands_alone);

/* Makes the server abort the transaction and skip to the next Sync, as after any error. */
void lent_db_abort(LentDb *lent);

/* Sends Sync, which commits unless a transaction block is open. */
bool lent_db_sync(LentDb *lent);

#endif
