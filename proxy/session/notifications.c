/* Wakes a session's task when the scheduler has news of its database. */
#include "proxy/session/notifications.h"

static void
notify(void *context)
{
    Notifications *notifications = context;
    if (!atomic_exchange(&notifications->arrived, true))
        task_wake(notifications->task);
}

void
notifications_start(Notifications *notifications, Freshness *freshness, const char *table,
                    Task *task)
{
    *notifications =
        (Notifications){.listener = {.notify = notify, .context = notifications, .table = table},
                        .freshness = freshness,
                        .task = task};
    if (freshness)
        freshness_listen(freshness, &notifications->listener);
}

void
notifications_stop(Notifications *notifications)
{
    if (notifications->freshness)
        freshness_unlisten(notifications->freshness, &notifications->listener);
    notifications->freshness = NULL;
}

bool
notifications_take(Notifications *notifications)
{
    return atomic_exchange(&notifications->arrived, false);
}

void
notifications_await_map(Freshness *freshness, Task *task, double since, double seconds)
{
    Notifications notifications;
    notifications_start(&notifications, freshness, NULL, task);
    while (!freshness_has_map_since(freshness, since) && task_wait(task, NULL, 0, since + seconds))
        notifications_take(&notifications);
    notifications_stop(&notifications);
}
