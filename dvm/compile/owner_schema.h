/*
 * An owner schema lasts from its role's first stream table to its last, so that the role can then
 * be dropped.
 */
#ifndef DVM_COMPILE_OWNER_SCHEMA_H
#define DVM_COMPILE_OWNER_SCHEMA_H

#include "dvm/catalog/catalog.h"

/* The owner's connection for work that is not one table's. */
Db *owner_schema_db(Db *db, const char *owner, const char *owner_schema);

/* Each acts on the owner schema of `definition`, on a connection with that owner's rights. */

/* Keeps it until the transaction ends, or makes it again if it is gone. This is deferred. */
void owner_schema_keep(Db *db, const Definition *definition);

/* Removes it if nothing is left there. */
bool owner_schema_remove(Db *db, const Definition *definition) DB_CHECKED;

/* First gives up the capture that its stream tables no longer need. `db` must stand alone. */
bool owner_schema_release(Db *db, const Definition *definition) DB_CHECKED;

/* Whether an error may mean no more than that an owner schema was removed. */
bool owner_schema_may_be_gone(const Error *error);

#endif
