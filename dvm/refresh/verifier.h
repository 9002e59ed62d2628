/* Decides when each stream table of a database is compared with its query. */
#ifndef DVM_REFRESH_VERIFIER_H
#define DVM_REFRESH_VERIFIER_H

#include "dvm/refresh/comparison.h"
#include "dvm/refresh/entry.h"
#include "dvm/refresh/job.h"

/* The zero value is a new one. */
typedef struct Verifier {
    Job *job;    /* the comparison in progress, or NULL */
    double next; /* it starts none before this */
} Verifier;

/* Starts a comparison if one is due. Returns when to call it again. */
double verifier_step(Database *database, double now);

/* The comparison that a table's refresh is to begin, if the table is waiting for one; or NULL. */
Comparison *verifier_join_refresh(Database *database, const Entry *entry, double now);
/* Goes on with that once the refresh has ended. */
void verifier_follow_refresh(Database *database, bool succeeded);

#endif
