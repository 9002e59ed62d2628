/*
 * Talks with both sides of a session for a deferred request, in place of the relay. Its functions
 * wait, so they belong in the session's task.
 */
#ifndef PROXY_STATEMENTS_EXCHANGE_H
#define PROXY_STATEMENTS_EXCHANGE_H

#include "proxy/session/session.h"

typedef struct Exchange {
    Session *session;
    bool relays_copy;     /* the client's next messages are for a COPY, if one starts */
    const char *activity; /* if set, the client is told now and then that this goes on */
    double started;
    double next_notice;
    uint64_t flushed_after; /* the Sync after which the idle timeouts were last suspended */
    bool lost;              /* the session is over: every wait fails, and nothing more is sent */
} Exchange;

/* Each sends the buffer's messages, and frees it. Replies go out at the next wait. */
void exchange_request(Exchange *exchange, Buffer *messages);
void exchange_reply(Exchange *exchange, Buffer *messages);

/* Sends Flush. */
void exchange_flush(Exchange *exchange);

/*
 * Waits for the next reply. It is whole, unless it is a row: for that there is exchange_complete.
 */
bool exchange_peek(Exchange *exchange, Message *reply);
bool exchange_complete(Exchange *exchange, Message *reply);

/* Each ends the reply's turn. Only a whole one can be dropped. */
void exchange_pass(Exchange *exchange, const Message *reply);
void exchange_drop(Exchange *exchange, const Message *reply);

/* Relays the replies to every request before this one. It also stops for a COPY that wants data. */
bool exchange_catch_up(Exchange *exchange, uint64_t request);

/* Waits for the header of the client's next request, `offset` bytes into its input. */
bool exchange_peek_request(Exchange *exchange, size_t offset, double seconds, Message *request);

/*
 * With no request in flight: waits until the task is woken or `deadline` comes, and may return
 * early. It passes on what the server says meanwhile. False if the session is over.
 */
bool exchange_park(Exchange *exchange, double deadline, bool watches_client);

/* Keeps the server from ending the session as idle, while in truth a statement is parked. */
void exchange_suspend_idle_timeouts(Exchange *exchange);

/* Whether the client has closed its connection, or said that it will. It does not wait. */
bool exchange_client_has_left(Exchange *exchange);

/* With no request in flight: waits until the server has had every cancel request made so far. */
void exchange_outwait_cancels(Exchange *exchange);

/* True once for a cancel request that the server has not acted on, with `error` set. */
bool exchange_take_cancel(Exchange *exchange, Error *error);

/* Gives the session up. The client gets what was queued for it, and then the close. */
void exchange_end(Exchange *exchange);

#endif
