/*
 * What a session has written, and so what its reads must wait for. It is told of statements as they
 * are sent, and of the ends of transactions as the server reports them.
 */
#ifndef PROXY_DML_LEDGER_H
#define PROXY_DML_LEDGER_H

#include "conf/settings.h"
#include "dvm/freshness/freshness.h"
#include "proxy/dml/footprint.h"

/* The transaction that the next statement will be in, if all that was sent succeeds. */
typedef struct Transaction {
    bool in_block;
    bool has_snapshot;
    bool repeatable; /* it is known to keep its first snapshot */
    bool committed;  /* it is known to be READ COMMITTED */

    bool sets_consistency; /* as in Footprint */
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

typedef struct Ledger {
    Freshness *freshness; /* NULL if the database is not served */
    Login *login;         /* likewise */
    DependencyMap *map;   /* NULL if it has no stream table */
    unsigned generation;  /* counts the maps */
    Transaction transaction;
    Policy policy;

    /* What is uncommitted, or not yet known to be committed. */
    Tables writing;
    Tables doubting;
    Tables committing; /* those of `writing` that the requests in flight may commit */
    bool rewriting;    /* one of those requests was rewritten */
    bool active, defining, unsettling, configuring, altering_roles;
    uint64_t last_request; /* that added to these */
    uint64_t ended_by;     /* a request that ended a transaction which is yet to be posted, or 0 */

    Tables dirty;   /* the tables that may lack what it has committed */
    Tables prepaid; /* those that 'strong' waited for before the transaction took its snapshot */
    Tables lacking; /* those that were behind the login's writes when it did */
    Tables vetted;  /* the immediate ones that its writes are known to maintain */
    double committed_at;
    double unsettled_at; /* someone committed a change that the map may lack, or 0 */
    bool unsettled_it;   /* this session did */
    bool has_run;
    bool standby;  /* the server is one, and so no table can be brought forward */
    bool is_batch; /* the client has sent a further statement, with no Sync before it */
} Ledger;

/* Takes over a hold on `freshness tracker`, which may be NULL. */
void ledger_start(Ledger *ledger, Freshness *freshness, const char *login, Policy policy);
void ledger_free(Ledger *ledger);

/* Takes the latest map. */
void ledger_update(Ledger *ledger);

/* Whether no stream table is in sight, so that only what could matter later need be looked for. */
bool ledger_is_idle(const Ledger *ledger);

/* Whether the map holds for this session's statements. */
bool ledger_trusts_map(const Ledger *ledger);

/* Whether a write that is about to be sent may be rewritten. If so, DDL waits for its reply. */
bool ledger_start_rewrite(Ledger *ledger);

/* DDL that the map must show is about to be sent, in this request or a later one. */
void ledger_unsettle(Ledger *ledger, uint64_t request);

/* A statement is being sent that may change the rights of a role, in every database. */
void ledger_alter_roles(Ledger *ledger);

/* Whether other sessions have rewritten writes in flight, which such DDL could make fail. */
bool ledger_sees_rewrites(const Ledger *ledger);

/* Moves `transaction` past a statement. */
void ledger_follow(Transaction *transaction, const Footprint *footprint);

/* A statement is being sent, in this request. */
void ledger_note(Ledger *ledger, const Footprint *footprint, uint64_t request);

/* Sync is being sent, or the end of a query string. */
void ledger_note_sync(Ledger *ledger);

/*
 * The server is ready after `request`, or has ended a transaction. It is `idle` outside a
 * transaction, and `drained` if no request is in flight.
 */
void ledger_settle(Ledger *ledger, uint64_t request, bool idle, bool drained);

/* The tables that a statement's snapshot must be right for. */
Tables ledger_reads(const Ledger *ledger, const Footprint *footprint);

/*
 * Keeps the tables that may lack a write which the session's reads must see, short of 'strong'.
 * Returns a moment by which they will not.
 */
double ledger_keep_behind(const Ledger *ledger, Tables *tables);

/* The immediate tables that a statement reads, and that its transaction may have left behind. */
Tables ledger_unvetted(const Ledger *ledger, const Tables *reads);

/* Whether a statement begins a transaction in which it would be too late to ask for the policy. */
bool ledger_needs_policy(const Ledger *ledger, const Footprint *footprint);

/* Whether a statement may have to wait or to fail. It never blocks, and errs towards yes. */
bool ledger_may_wait(Ledger *ledger, const Footprint *footprint, bool in_flight);

#endif
