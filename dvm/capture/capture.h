/*
 * How a source's changes reach its stream tables. There are three implementations, and each gives a
 * refresh the same three things:
 *
 *                 Current rows         Changes between two frontiers           Trimming
 *   triggers      the source           rows in a change log                    of the log
 *   proxy         a copy of the source how the two differ under logged keys    of the key queue
 *   comparison    a copy of the source how the two differ                      none
 *
 * This interface installs and removes them; schema_capture.sql is its counterpart in a refresh. An
 * owner has one log for each source, shared by its stream tables. Every call takes the owner's
 * connection (db/owner.h).
 */
#ifndef DVM_CAPTURE_CAPTURE_H
#define DVM_CAPTURE_CAPTURE_H

#include "dvm/capture/driver.h"

bool capture_inspect(Db *db, const char *owner_schema, const List *captures) DB_CHECKED;

/*
 * Installs what is missing of inspected captures. The sources' writers then wait until the
 * transaction ends. It gives up at lock_timeout, or after a minute.
 */
bool capture_install(Db *db, const char *owner_schema, const List *captures) DB_CHECKED;

/*
 * Gives up the columns and logs that no stream table of the owner schema reads, and what compiling
 * left.
 */
bool capture_release(Db *db, const char *owner_schema, Release how) DB_CHECKED;

#endif
