/* The sockets on which clients arrive. */
#include "proxy/net/listener.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

static bool
resolve_item(const char *item, List *addresses, Error *error)
{
    const char *colon = strrchr(item, ':');
    size_t length = colon ? (size_t)(colon - item) : 0;
    if (!length)
        return error_set(error, SQLSTATE_CONFIGURATION, "\"%s\" is not of the form HOST:PORT",
                         item);
    bool bracketed = *item == '[' && item[length - 1] == ']';
    const char *host = arena_strndup(error->arena, item + bracketed, length - (bracketed ? 2 : 0));
    return address_resolve(strcmp(host, "*") == 0 ? NULL : host, colon + 1, addresses, error);
}

/* A process that was killed leaves its socket file behind. */
static void
remove_stale_file(const Address *address)
{
    const char *path = address_path(address);
    struct stat status;
    if (!path || lstat(path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int probe;
    if (address_connect(address, &probe) == ECONNREFUSED)
        unlink(path);
    if (probe >= 0)
        close(probe);
}

static bool
bind_socket(Listener *listener)
{
    Address *address = &listener->address;
    struct sockaddr *name = (struct sockaddr *)&address->storage;
    int fd = address_socket(address); /* accepted sockets inherit its options */
    if (fd < 0)
        return false;
    listener->sockets.listening = fd;
    int on = 1;
    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (name->sa_family == AF_INET6)
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    remove_stale_file(address);
    if (bind(fd, name, address->length) != 0)
        return false;
    listener->shared = false;
    /* As with PostgreSQL's own socket, the directory decides who may connect. */
    if (address_path(address))
        return chmod(address_path(address), 0777) == 0 && listen(fd, SOMAXCONN) == 0;
    return getsockname(fd, name, &address->length) == 0 && listen(fd, SOMAXCONN) == 0;
}

static bool
open_listener(Listener *listener, bool take_over, Error *error)
{
    listener->text = address_text(error->arena, &listener->address);
    if (take_over && takeover_request(&listener->sockets, listener->text))
        return true;
    if (!bind_socket(listener)) {
        int failure = errno;
        error_set(error, SQLSTATE_OBJECT_IN_USE, "could not listen on %s: %s", listener->text,
                  strerror(failure));
        if (failure == EADDRINUSE)
            error_hint(error, "To replace a Freshet that the same user runs, use --takeover.");
        return false;
    }
    listener->text = address_text(error->arena, &listener->address); /* port 0 is now chosen */
    if (!takeover_open_control(&listener->sockets, listener->text))
        log_write(LOG_WARNING, "no other process will be able to take over %s", listener->text);
    return true;
}

bool
listeners_open(const Setting *setting, bool take_over, List *listeners, Error *error)
{
    List items = settings_list(error->arena, setting);
    List addresses = {0};
    for (int i = 0; i < items.count; i++)
        if (!resolve_item(items.items[i], &addresses, error))
            return settings_blame(setting, error);
    if (!addresses.count) {
        error_set(error, SQLSTATE_CONFIGURATION, "there is no address to listen on");
        return settings_blame(setting, error);
    }
    for (int i = 0; i < addresses.count; i++) {
        Listener *listener = arena_make(error->arena, Listener);
        *listener = (Listener){.address = *(const Address *)addresses.items[i],
                               .sockets = {-1, -1, -1},
                               .shared = true};
        list_add(error->arena, listeners, listener);
        if (!open_listener(listener, take_over, error))
            return settings_blame(setting, error);
    }
    return true;
}

void
listeners_announce(const List *listeners, const char *activity)
{
    for (int i = 0; i < listeners->count; i++) {
        Listener *listener = listeners->items[i];
        takeover_complete(&listener->sockets);
        log_write(LOG_INFO, "%s on %s%s", activity, listener->text,
                  listener->shared ? ", taken over from another process" : "");
        listener->shared = false;
    }
}

bool
listeners_are_local(const List *listeners)
{
    for (int i = 0; i < listeners->count; i++)
        if (!address_is_local(&((const Listener *)listeners->items[i])->address))
            return false;
    return true;
}

void
listeners_close(List *listeners)
{
    for (int i = 0; i < listeners->count; i++) {
        Listener *listener = listeners->items[i];
        const char *path = address_path(&listener->address);
        if (path && !listener->shared && listener->sockets.peer < 0)
            unlink(path);
        takeover_close(&listener->sockets);
    }
    listeners->count = 0;
}
