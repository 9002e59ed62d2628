/*
 * What each login has committed to a database, on all of its connections. Part of a freshness
 * tracker.
 */
#ifndef DVM_FRESHNESS_LOGINS_H
#define DVM_FRESHNESS_LOGINS_H

#include "dvm/freshness/tables.h"

typedef struct Login Login;

/* The caller must let only one thread at a time into these three. */

/* Finds a login in the list or adds it, and counts one more of its sessions. */
Login *logins_join(Login **logins, const char *name);
/* Forgets those with no session whose writes are all in the tables, as `is_behind` judges. */
void logins_prune(Login **logins, bool (*is_behind)(void *context, Login *login), void *context);
/*
 * It wrote to the sources of these tables. A `moment` in the future is a commit that may yet come.
 */
void login_note_commit(Login *login, const Tables *tables, double moment);

/* These are safe from any thread. */

void login_leave(Login *login);

/*
 * Counts requests that may commit writes to the sources of these tables. Others can see a commit
 * before its reply arrives: a listener is notified first, and a procedure goes on after COMMIT.
 */
void login_count_committing(Login *login, const Tables *tables, int change);

/* The moment that a table must have reached to hold all of the login's writes; 0 for none. */
double login_needs(Login *login, int slot, double now);

#endif
