/*
 * What a session has written, and so what its reads must wait for. It is told of statements as they
 * are sent, and of the ends of transactions as the server reports them.
 */
#ifndef PROXY_DML_LEDGER_H
#define PROXY_DML_LEDGER_H

#include "conf/settings.h"
#include "dvm/refresh/board.h"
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
    bool repeatable; /* transactions are by default */
} Policy;

typedef struct Ledger {
    Board *board;        /* NULL if the database is not served */
    Atlas *atlas;        /* NULL if it has no stream table */
    unsigned generation; /* counts the atlases */
    Transaction transaction;
    Policy policy;

    /* What is uncommitted, or not yet known to be committed. */
    Tables writing;
    Tables doubting;
    bool active, defining, unsettling, configuring;
    uint64_t last_request; /* that added to these */
    uint64_t ended_by;     /* a request that ended a transaction which is yet to be posted, or 0 */

    Tables dirty;   /* the tables that may lack what it has committed */
    Tables prepaid; /* those that 'strong' waited for before the transaction took its snapshot */
    double committed_at;
    double unsettled_at; /* it committed a change that the atlas may lack, or 0 */
    bool has_run;
} Ledger;

/* Takes over a hold on `board`, which may be NULL. */
void ledger_start(Ledger *ledger, Board *board, Consistency consistency);
void ledger_free(Ledger *ledger);

/* Takes the latest atlas. */
void ledger_update(Ledger *ledger);

/* Whether no stream table is in sight, so that only what could matter later need be looked for. */
bool ledger_is_idle(const Ledger *ledger);

/* Whether the atlas holds for this session's statements. */
bool ledger_trusts_atlas(const Ledger *ledger);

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

/* Whether a statement may have to wait. It never blocks, and errs towards yes. */
bool ledger_may_wait(Ledger *ledger, const Footprint *footprint, bool in_flight);

#endif
