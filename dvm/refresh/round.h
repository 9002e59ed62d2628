/* Runs the rounds that the policy describes, as jobs. */
#ifndef DVM_REFRESH_ROUND_H
#define DVM_REFRESH_ROUND_H

#include "dvm/refresh/job.h"
#include "dvm/refresh/lanes.h"

/* Starts the round of an entry that lanes_choose() gave. */
void round_start(Database *database, Lanes *lanes, Entry *entry, double now);

/* Cancels the database's rounds that keep others waiting for their ancestors. */
void round_release_ancestors(Database *database, const Lanes *lanes, double now);

/*
 * Notes the end of the rounds that were waiting for a reading of the catalog, begun at `read_at`.
 */
void round_confirm(Database *database, double read_at, double now);

#endif
