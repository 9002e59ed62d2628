/* Parks a session that runs SUBSCRIBE. */
#include "proxy/statements/subscriber.h"

#include "base/clock.h"

/* All that follows is waiting and relaying, for which the command needs no thread. */
static void
listen_to(ChangeWaiter *waiter, const char *table)
{
    Subscriber *subscriber = (Subscriber *)waiter;
    Session *session = subscriber->connection->exchange->session;
    subscriber->connection->pool = NULL;
    notifications_start(&subscriber->notifications, session->writes.freshness, table,
                        &session->task);
}

/* A cancel request, a client that has left and a lost session each fail the next query. */
static bool
wait_for_change(ChangeWaiter *waiter, double seconds)
{
    Subscriber *subscriber = (Subscriber *)waiter;
    Exchange *exchange = subscriber->connection->exchange;
    double deadline = clock_now() + seconds;
    while (!notifications_take(&subscriber->notifications)) {
        exchange_suspend_idle_timeouts(exchange);
        if (clock_now() >= deadline || atomic_load(&exchange->session->cancels.pending) ||
            exchange_client_has_left(exchange) || !exchange_park(exchange, deadline, true))
            return false;
    }
    return true;
}

void
subscriber_start(Subscriber *subscriber, SessionDb *connection)
{
    *subscriber = (Subscriber){.waiter = {listen_to, wait_for_change}, .connection = connection};
}

void
subscriber_stop(Subscriber *subscriber)
{
    notifications_stop(&subscriber->notifications);
}
