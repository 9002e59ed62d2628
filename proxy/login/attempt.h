/* One client's attempt to log in: the state that the parts of a login share. */
#ifndef PROXY_LOGIN_ATTEMPT_H
#define PROXY_LOGIN_ATTEMPT_H

#include "protocol/startup.h"
#include "proxy/session/session.h"

typedef struct Attempt {
    Session *session;
    const Address *listener;
    Deadline deadline;
    Startup startup;
    Error error; /* its message stays NULL where a failure leaves nothing to tell the client */
} Attempt;

/* Waits for a whole message, and leaves it first in the stream. The other leg is kept sending. */
bool attempt_receive(Attempt *attempt, Stream *from, Message *message);

/* Likewise, for the client's answer to a request for its password. */
bool attempt_receive_password(Attempt *attempt, Message *message);

/* Sends the buffer's content, and frees it. */
void attempt_send(Stream *to, Buffer *messages);

#endif
