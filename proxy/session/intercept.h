/* Picks out the few requests that the proxy must do more with than pass them on. */
#ifndef PROXY_SESSION_INTERCEPT_H
#define PROXY_SESSION_INTERCEPT_H

#include "proxy/session/session.h"

enum {
    INTERCEPT_LARGEST = 16 * 1024 * 1024 /* a longer message is passed on unread */
};

typedef enum {
    INTERCEPT_PASS,
    INTERCEPT_WAIT,    /* more of it must arrive first */
    INTERCEPT_REPLACE, /* by what was put in `replacement` */
    INTERCEPT_DEFER,   /* it may run a stream table statement, or have to wait for a refresh */
} Interception;

/* Must be asked about requests in order, each until it says other than to wait. */
Interception intercept_request(Session *session, const Message *request, Buffer *replacement);

#endif
