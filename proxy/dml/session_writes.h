/*
 * What a session has written, and so what its reads must wait for. It is told of statements as they
 * are sent, and of the ends of transactions as the server reports them.
 */
#ifndef PROXY_DML_SESSION_WRITES_H
#define PROXY_DML_SESSION_WRITES_H

#include "conf/settings.h"
#include "dvm/freshness/freshness.h"
#include "proxy/dml/access_set.h"

/* The transaction that the next statement will be in, if all that was sent succeeds. */
typedef struct Transaction {
    bool in_block;
    bool has_snapshot;
    bool repeatable; /* it is known to keep its first snapshot */
    bool committed;  /* it is known to be READ COMMITTED */

    bool sets_consistency; /* as in AccessSet */
    bool sets_max_wait;
} Transaction;

/* freshet.consistency and freshet.max_wait. */
typedef struct Policy {
    bool known; /* otherwise the rest is as it last was */
    Consistency consistency;
    double max_wait;
    bool repeatable;      /* transactions are by default */
    bool knows_isolation; /* that holds even where the rest is not known */
    bool isolation_was_set;
} Policy;

typedef struct SessionWrites {
    Freshness *freshness; /* NULL if the database is not served */
    Login *login;         /* likewise */
    DependencyMap *map;   /* NULL if it has no stream table */
    unsigned generation;  /* counts the maps */
    Transaction transaction;
    Policy policy;

    /* What is uncommitted, or not yet known to be committed. */
    Tables writing;
    Tables uncaptured;
    Tables committing; /* those of `writing` that the requests in flight may commit */
    bool rewriting;    /* one of those requests was rewritten */
    bool active, defining, invalidating, configuring, altering_roles;
    uint64_t last_request; /* that added to these */
    uint64_t ended_by;     /* a request that ended a transaction which is yet to be posted, or 0 */

    Tables dirty;   /* the tables that may lack what it has committed */
    Tables awaited; /* those that 'strong' waited for before the transaction took its snapshot */
    Tables lacking; /* those that were behind the login's writes when it did */
    Tables checked; /* the immediate ones that its writes are known to maintain */
    double committed_at;
    double invalidated_at; /* someone committed a change that the map may lack, or 0 */
    bool invalidated_it;   /* this session did */
    bool has_run;
    bool standby;  /* the server is one, and so no table can be brought forward */
    bool is_batch; /* the client has sent a further statement, with no Sync before it */
} SessionWrites;

/* Takes over a reference to `freshness`, which may be NULL. */
void writes_start(SessionWrites *writes, Freshness *freshness, const char *login, Policy policy);
void writes_free(SessionWrites *writes);

/* Takes the latest map. */
void writes_update(SessionWrites *writes);

/* Whether no stream table is in sight, so that only what could matter later need be looked for. */
bool writes_is_idle(const SessionWrites *writes);

/* Whether the map holds for this session's statements. */
bool writes_trusts_map(const SessionWrites *writes);

/* Whether a write that is about to be sent may be rewritten. If so, DDL waits for its reply. */
bool writes_start_rewrite(SessionWrites *writes);

/* DDL that the map must show is about to be sent, in this request or a later one. */
void writes_invalidate_map(SessionWrites *writes, uint64_t request);

/* A statement is being sent that may change the rights of a role, in every database. */
void writes_alter_roles(SessionWrites *writes);

/* Whether other sessions have rewritten writes in flight, which such DDL could make fail. */
bool writes_sees_rewrites(const SessionWrites *writes);

/* Moves `transaction` past a statement. */
void writes_follow(Transaction *transaction, const AccessSet *access);

/* A statement is being sent, in this request. */
void writes_note(SessionWrites *writes, const AccessSet *access, uint64_t request);

/* Sync is being sent, or the end of a query string. */
void writes_note_sync(SessionWrites *writes);

/*
 * The server is ready after `request`, or has ended a transaction. It is `idle` outside a
 * transaction, and `drained` if no request is in flight.
 */
void writes_settle(SessionWrites *writes, uint64_t request, bool idle, bool drained);

/* The tables that a statement's snapshot must be right for. */
Tables writes_reads(const SessionWrites *writes, const AccessSet *access);

/*
 * Keeps the tables that may lack a write which the session's reads must see, short of 'strong'.
 * Returns a moment by which they will not.
 */
double writes_keep_behind(const SessionWrites *writes, Tables *tables);

/* The immediate tables that a statement reads, and that its transaction may have left behind. */
Tables writes_unchecked(const SessionWrites *writes, const Tables *reads);

/* Whether a statement begins a transaction in which it would be too late to ask for the policy. */
bool writes_needs_policy(const SessionWrites *writes, const AccessSet *access);

/* Whether a statement may have to wait or to fail. It never blocks, and errs towards yes. */
bool writes_may_wait(SessionWrites *writes, const AccessSet *access, bool in_flight);

/* Whether the scheduler could make no map, or none that has the latest DDL. */
bool writes_lack_map(const SessionWrites *writes);

/* Until when a statement waits for a map that has the DDL committed at `since`. */
double writes_map_deadline(const SessionWrites *writes, double since);

#endif
