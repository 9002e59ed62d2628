/* Parks a session that runs SUBSCRIBE, until its stream table may have changed. */
#ifndef PROXY_STATEMENTS_SUBSCRIBER_H
#define PROXY_STATEMENTS_SUBSCRIBER_H

#include "proxy/session/notifications.h"
#include "proxy/statements/session_db.h"

typedef struct Subscriber {
    ChangeWaiter waiter; /* for the command's settings */
    SessionDb *connection;
    Notifications notifications;
} Subscriber;

/* It costs nothing unless the command uses it. */
void subscriber_start(Subscriber *subscriber, SessionDb *connection);
void subscriber_stop(Subscriber *subscriber);

#endif
