/*
 * Follows which requests the server has yet to answer, from message types alone. Counting
 * ReadyForQuery would be wrong: after an error the server skips every request up to the next Sync,
 * and during COPY it ignores Sync.
 */
#ifndef PROTOCOL_TRACKER_H
#define PROTOCOL_TRACKER_H

#include "protocol/wire.h"

typedef enum {
    TRANSACTION_IDLE = 'I',
    TRANSACTION_OPEN = 'T',
    TRANSACTION_FAILED = 'E',
} TransactionStatus;

/* Requests are numbered from 1, in the order in which they were sent. */
typedef struct Tracker {
    Buffer pending;     /* the types of the unanswered requests */
    uint64_t current;   /* the number of the first of them */
    uint64_t last_sync; /* and of the last Sync or Query */
    char status;        /* a TransactionStatus, as of the last ReadyForQuery */

    bool replying; /* the current request has had part of its answer */
    bool skipping; /* the server is discarding requests, and no Sync has been sent yet */
    bool copying;  /* the current request is reading COPY data */
    int copy_ends; /* CopyDone and CopyFail among the pending requests */

    bool unsynced;    /* an extended request was sent since the last Sync or Query */
    bool started;     /* so was one other than a Close, which a Sync would undo or a pooler lose */
    bool executed;    /* so was an Execute, whose work may be uncommitted */
    char last_to_run; /* Execute or Query */
} Tracker;

/* Starts after AuthenticationOk, with the first ReadyForQuery still to come. */
Tracker tracker_start(void);
void tracker_free(Tracker *tracker);

void tracker_request(Tracker *tracker, char type);

/* ReadyForQuery must be whole. Of other replies only the type is read, and rows may be left out. */
void tracker_reply(Tracker *tracker, const Message *reply);

/* The number that the next request will have. */
static inline uint64_t
tracker_next(const Tracker *tracker)
{
    return tracker->current + buffer_length(&tracker->pending);
}

static inline bool
tracker_is_drained(const Tracker *tracker)
{
    return buffer_length(&tracker->pending) == 0;
}

/* Whether the server is waiting for COPY data that has yet to be sent. */
bool tracker_wants_copy_data(const Tracker *tracker);

/*
 * Whether a reply of this type would answer the current request. Notices, notifications and
 * parameter changes do not, nor does a ReadyForQuery for a Sync that a failed COPY left unread.
 */
bool tracker_is_answer(const Tracker *tracker, char type);

#endif
