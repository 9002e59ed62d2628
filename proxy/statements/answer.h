/*
 * Runs statements on a lent session, and writes down their outcome for the client. An `answer` is
 * rows and then CommandComplete, and is held back because a failure replaces it with an error.
 */
#ifndef PROXY_STATEMENTS_ANSWER_H
#define PROXY_STATEMENTS_ANSWER_H

#include "proxy/statements/loan.h"

typedef struct Invocation {
    const char *text; /* one stream table statement */
    int offset;       /* the characters that the client sent before it */
    bool stands_alone;
    bool described; /* rows are to come with a RowDescription */
} Invocation;

/* A failure leaves any surrounding transaction aborted, and the server skipping to Sync. */
bool answer_statement(Loan *loan, Invocation invocation, Buffer *answer);

/* Runs a statement of the proxy's own, followed by Sync. It adds nothing if all goes well. */
bool answer_hidden(Loan *loan, const char *sql, Buffer *answer);

/* Sends Sync, unless nothing was asked since the last. */
bool answer_sync(Loan *loan, Buffer *answer);

/* Ends any transaction block. */
void answer_roll_back(Loan *loan);

/* Returns false. */
bool answer_error(const Error *error, Buffer *answer);

/* Sends the answer, and ReadyForQuery with the status that the server last gave. */
void answer_ready(Loan *loan, Buffer *answer);

#endif
