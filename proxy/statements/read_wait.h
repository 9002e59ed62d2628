/* Parks a read that is held for the scheduler, until it is cancelled or has taken too long. */
#ifndef PROXY_STATEMENTS_READ_WAIT_H
#define PROXY_STATEMENTS_READ_WAIT_H

#include "proxy/statements/session_db.h"

/* Start one with the first two fields. All the waits of one read share it. */
typedef struct ReadWait {
    SessionDb *connection;
    double start;      /* when the read arrived */
    double timeout_at; /* by statement_timeout; 0 until the server has been asked for that */
} ReadWait;

/* Whether the read has waited so long that a question to the server no longer matters. */
bool read_wait_is_slow(const ReadWait *wait);

/*
 * Parks until the task is woken or `deadline` comes. It may return early, and does once when the
 * wait turns slow. It fails on a cancel request, at statement_timeout, and if the session ends.
 */
bool read_wait_park(ReadWait *wait, double deadline) DB_CHECKED;

/*
 * Waits, as above, for a dependency map no older than `since`. The statement may well concern no
 * stream table, so neither the deadline nor statement_timeout is a failure.
 */
bool read_wait_for_map(ReadWait *wait, double since, double deadline) DB_CHECKED;

#endif
