/*
 * Runs statements on a client's own connection, and writes down their outcome for the client. An
 * `answer` is rows and then CommandComplete. It is kept back, as a failure replaces it.
 */
#ifndef PROXY_STATEMENTS_ANSWER_H
#define PROXY_STATEMENTS_ANSWER_H

#include "proxy/statements/exchange.h"

typedef struct Invocation {
    const char *text; /* one stream table statement */
    StatementKind kind;
    int offset; /* the characters that the client sent before it */
    bool stands_alone;
    bool described; /* rows are to come with a RowDescription */
} Invocation;

/* A failure leaves any surrounding transaction aborted, and the server skipping to Sync. */
bool answer_statement(Exchange *exchange, Invocation invocation, Buffer *answer);

/* Runs a statement of the proxy's own, followed by Sync. It adds nothing if all goes well. */
bool answer_hidden(Exchange *exchange, const char *sql, Buffer *answer);

/* Sends Sync, unless nothing was asked since the last. */
bool answer_sync(Exchange *exchange, Buffer *answer);

/* Ends any transaction block. */
void answer_roll_back(Exchange *exchange);

/* Returns false. */
bool answer_error(const Error *error, Buffer *answer);

/* Sends the answer, and ReadyForQuery with the status that the server last gave. */
void answer_ready(Exchange *exchange, Buffer *answer);

#endif
