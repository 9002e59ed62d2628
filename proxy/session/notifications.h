/* Wakes a session's task when the scheduler has news of its database. */
#ifndef PROXY_SESSION_NOTIFICATIONS_H
#define PROXY_SESSION_NOTIFICATIONS_H

#include "dvm/freshness/freshness.h"
#include "proxy/net/task.h"

/* The zero value is stopped. It must not move while it is started. */
typedef struct Notifications {
    FreshnessListener listener;
    Freshness *freshness;
    Task *task;
    atomic_bool arrived;
} Notifications;

/* `table` is as in FreshnessListener. With a NULL `freshness`, none ever arrives. */
void notifications_start(Notifications *notifications, Freshness *freshness, const char *table,
                         Task *task);
void notifications_stop(Notifications *notifications);

/* Whether any has arrived since the last call. */
bool notifications_take(Notifications *notifications);

/* Parks the task until there is a dependency map no older than `since`, for at most `seconds`. */
void notifications_await_map(Freshness *freshness, Task *task, double since, double seconds);

#endif
