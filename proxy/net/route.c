/* Which of the upstream's hosts new clients go to. */
#include "proxy/net/route.h"

#include <libpq-fe.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"

/* A choice costs a connection, so clients that arrive close together share one. */
static const double CHOICE_SECONDS = 1;
static const double FAILURE_SECONDS = 0.1;

struct Route {
    const Conninfo *conninfo;
    pthread_mutex_t mutex;
    const Host *chosen; /* or NULL */
    double expiry;      /* 0 before the first choice */
};

Route *
route_new(const Conninfo *conninfo)
{
    Route *route = memory_checked(calloc(1, sizeof *route));
    *route = (Route){.conninfo = conninfo, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return route;
}

void
route_free(Route *route)
{
    free(route);
}

static const Host *
connected_host(const Conninfo *conninfo, const PGconn *connection)
{
    if (PQstatus(connection) != CONNECTION_OK)
        return NULL;
    for (int i = 0; i < conninfo->hosts.count; i++) {
        const Host *host = conninfo->hosts.items[i];
        bool located =
            host->location == host->name || strcmp(host->location, PQhostaddr(connection)) == 0;
        const char *port = *PQport(connection) ? PQport(connection) : "5432";
        if (located && strcmp(host->name, PQhost(connection)) == 0 && strcmp(host->port, port) == 0)
            return host;
    }
    return NULL;
}

static void
choose(Route *route, Arena *arena)
{
    const Conninfo *conninfo = route->conninfo;
    const char *const keywords[] = {"fallback_application_name", "dbname", "connect_timeout", NULL};
    const char *const values[] = {"freshet", conninfo->text,
                                  arena_printf(arena, "%d", conninfo->connect_timeout), NULL};
    PGconn *connection = memory_checked(PQconnectdbParams(keywords, values, true));
    const Host *host = connected_host(conninfo, connection);
    if (host && host != route->chosen)
        log_write(LOG_INFO, "clients now go to %s port %s", host->location, host->port);
    else if (!host && (route->chosen || route->expiry == 0))
        log_write(LOG_WARNING, "no upstream host is suitable: %s", PQerrorMessage(connection));
    PQfinish(connection);
    route->chosen = host;
    route->expiry = clock_now() + (host ? CHOICE_SECONDS : FAILURE_SECONDS);
}

List
route_hosts(Route *route, Arena *arena)
{
    if (!route->conninfo->selective)
        return route->conninfo->hosts;
    List hosts = {0};
    pthread_mutex_lock(&route->mutex);
    if (clock_now() >= route->expiry)
        choose(route, arena);
    if (route->chosen)
        list_add(arena, &hosts, route->chosen);
    pthread_mutex_unlock(&route->mutex);
    return hosts;
}

bool
route_invalidate(Route *route)
{
    pthread_mutex_lock(&route->mutex);
    bool had_choice = route->chosen;
    if (had_choice)
        route->expiry = clock_now();
    pthread_mutex_unlock(&route->mutex);
    return had_choice;
}
