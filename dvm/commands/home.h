/* An owner's home lasts from its first stream table to its last, so that the role can then be
 * dropped. */
#ifndef DVM_COMMANDS_HOME_H
#define DVM_COMMANDS_HOME_H

#include "dvm/catalog/catalog.h"

/* Each takes the owner and the home of `definition`, and a connection of that owner or of a member.
 */

/* Keeps the home until the transaction ends, or makes it again if it is gone. */
bool home_keep(Db *db, const Definition *definition) DB_CHECKED;

/* Removes it if nothing is left there. */
bool home_remove(Db *db, const Definition *definition) DB_CHECKED;

/* First gives up the capture that its stream tables no longer need. `db` must stand alone. */
bool home_release(Db *db, const Definition *definition) DB_CHECKED;

/* Whether an error may mean no more than that a home was removed. */
bool home_may_be_gone(const Error *error);

#endif
