/* The refreshes that a read makes in its own transaction, because the scheduler cannot. */
#ifndef PROXY_STATEMENTS_OWN_REFRESH_H
#define PROXY_STATEMENTS_OWN_REFRESH_H

#include "proxy/statements/await_state.h"

/* 'strong' reads the transaction's own writes, which an immediate table has already. */
bool own_choose(Await *await);

/*
 * A table that this transaction has refreshed is not waited for, as no other refresh can pass that
 * one. Nor is one whose repair its writes block.
 */
bool own_drop_held(Await *await, Tables *waiting);

/*
 * What was committed after this transaction locked a table is not in it. Short of 'strong', only a
 * refresh that the session has already made is repeated, since another could fail its transaction.
 */
bool own_settle_held(Await *await);

/* The scheduler cannot mend an immediate table while this transaction has altered or locked it. */
bool own_check_immediate(Await *await);

/* The map cannot know what an open transaction has defined, so then the server is asked too. */
bool own_refresh(Await *await);

#endif
