/*
 * Replaces a catalog that cannot be used as it is: one of an older format, or one that a restore
 * left without its grants or with another owner. Stream tables are defined outside it, so they only
 * have to be compiled again. Nothing in the old one is run.
 */
#ifndef DVM_CATALOG_UPGRADE_H
#define DVM_CATALOG_UPGRADE_H

#include "dvm/db/db.h"

/* `db` is the service role's. It fails with the reason if the catalog must be left alone. */
bool upgrade_run(Db *db) DB_CHECKED;

#endif
