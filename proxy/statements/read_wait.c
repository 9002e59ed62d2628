/* Parks a read that is held for the scheduler. */
#include "proxy/statements/read_wait.h"

#include <math.h>

#include "base/clock.h"
#include "dvm/commands/schedule.h"
#include "proxy/session/notifications.h"

/* Most reads wait less than this, and are spared the questions that a longer wait needs. */
static const double QUICK_SECONDS = 0.02;

bool
read_wait_is_slow(const ReadWait *wait)
{
    return wait->timeout_at > 0;
}

/* The server does not report the setting, wherever it came from. SHOW takes no snapshot. */
static bool
learn_timeout(ReadWait *wait)
{
    const char *text = NULL;
    double seconds = 0;
    if (!db_value(&wait->connection->db, "SHOW statement_timeout", &text))
        return false;
    bool limited = text && schedule_timeout(text, &seconds) && seconds > 0;
    wait->timeout_at = limited ? wait->start + seconds : INFINITY;
    return true;
}

static bool
has_timed_out(const ReadWait *wait)
{
    return read_wait_is_slow(wait) && clock_now() >= wait->timeout_at;
}

static bool
park(ReadWait *wait, double deadline)
{
    Exchange *exchange = wait->connection->exchange;
    Error *error = wait->connection->db.error;
    bool slow = read_wait_is_slow(wait);
    double limit = slow ? wait->timeout_at : wait->start + QUICK_SECONDS;
    if (exchange_take_cancel(exchange, error))
        return false;
    if (clock_now() >= limit)
        return slow || learn_timeout(wait);
    if (slow)
        exchange_suspend_idle_timeouts(exchange);
    return exchange_park(exchange, fmin(deadline, limit), false) ||
           error_set(error, SQLSTATE_CONNECTION_FAILURE, "the connection was lost");
}

bool
read_wait_park(ReadWait *wait, double deadline)
{
    return has_timed_out(wait) ? error_set(wait->connection->db.error, SQLSTATE_QUERY_CANCELED,
                                           "canceling statement due to statement timeout")
                               : park(wait, deadline);
}

bool
read_wait_for_map(ReadWait *wait, double since, double deadline)
{
    Session *session = wait->connection->exchange->session;
    Freshness *freshness = session->writes.freshness;
    Notifications notifications;
    notifications_start(&notifications, freshness, NULL, &session->task);
    bool going = true;
    while (going && !freshness_has_map_since(freshness, since) && clock_now() < deadline &&
           !has_timed_out(wait)) {
        going = park(wait, deadline);
        notifications_take(&notifications);
    }
    notifications_stop(&notifications);
    return going;
}
