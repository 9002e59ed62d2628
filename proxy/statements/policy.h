/*
 * Asks the server for a session's freshet.consistency and freshet.max_wait. It does not report
 * them, and they can come from SET, set_config(), a role, a database or the connection string.
 */
#ifndef PROXY_STATEMENTS_POLICY_H
#define PROXY_STATEMENTS_POLICY_H

#include "proxy/statements/session_db.h"

/* Fills in the session's policy. This takes a snapshot. */
bool policy_learn(Session *session, Db *db) DB_CHECKED;

/*
 * Finds out the policy and the transaction's isolation, without giving the transaction a snapshot
 * that it would keep. `unsure` is set if that leaves freshet.consistency unknown.
 */
bool policy_consult(Session *session, Db *db, bool *unsure) DB_CHECKED;

#endif
