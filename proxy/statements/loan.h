/*
 * A session while a worker thread has it. The worker waits on the sockets itself, so a statement
 * costs one hand-off each way however many round trips it makes.
 */
#ifndef PROXY_STATEMENTS_LOAN_H
#define PROXY_STATEMENTS_LOAN_H

#include "proxy/session/session.h"

typedef struct Loan {
    Session *session;
    bool relays_copy;     /* the client's next messages are for a COPY, if one starts */
    const char *activity; /* if set, the client is told now and then that this goes on */
    double started;
    double next_notice;
    bool lost; /* the session is over: every wait fails, and nothing more is sent */
} Loan;

/* Each sends the buffer's messages, and frees it. Replies go out at the next wait. */
void loan_request(Loan *loan, Buffer *messages);
void loan_reply(Loan *loan, Buffer *messages);

/* Waits for the next reply. It is whole, unless it is a row: for that there is loan_complete. */
bool loan_peek(Loan *loan, Message *reply);
bool loan_complete(Loan *loan, Message *reply);

/* Each ends the reply's turn. Only a whole one can be dropped. */
void loan_pass(Loan *loan, const Message *reply);
void loan_drop(Loan *loan, const Message *reply);

/* Relays the replies to every request before this one. It also stops for a COPY that wants data. */
bool loan_catch_up(Loan *loan, uint64_t request);

/* Waits for the header of the client's next request, `offset` bytes into its input. */
bool loan_glimpse_request(Loan *loan, size_t offset, double seconds, Message *request);

/* Whether the client has closed its connection, or said that it will. It does not wait. */
bool loan_is_deserted(Loan *loan);

/* True once for a cancel request that the server has not acted on, with `error` set. */
bool loan_take_cancel(Loan *loan, Error *error);

/* Gives the session up. The client gets what was queued for it, and then the close. */
void loan_end(Loan *loan);

#endif
