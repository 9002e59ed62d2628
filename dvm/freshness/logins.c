/* What each login has committed to a database. */
#include "dvm/freshness/logins.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

struct Login {
    Login *next;
    char *name;
    atomic_int sessions;
    struct {
        _Atomic double committed;
        atomic_int committing;
    } slots[TABLE_SLOTS];
};

Login *
logins_join(Login **logins, const char *name)
{
    Login *login = *logins;
    while (login && strcmp(login->name, name) != 0)
        login = login->next;
    if (!login) {
        login = memory_checked(calloc(1, sizeof *login));
        login->name = memory_checked(strdup(name));
        login->next = *logins;
        *logins = login;
    }
    atomic_fetch_add(&login->sessions, 1);
    return login;
}

void
logins_prune(Login **logins, bool (*is_behind)(void *context, Login *login), void *context)
{
    for (Login *login; (login = *logins);) {
        if (atomic_load(&login->sessions) || (is_behind && is_behind(context, login))) {
            logins = &login->next;
            continue;
        }
        *logins = login->next;
        free(login->name);
        free(login);
    }
}

void
login_note_commit(Login *login, const Tables *tables, double moment)
{
    EACH_SLOT(slot, tables)
        if (atomic_load(&login->slots[slot].committed) < moment)
            atomic_store(&login->slots[slot].committed, moment);
}

void
login_leave(Login *login)
{
    atomic_fetch_sub(&login->sessions, 1);
}

void
login_count_committing(Login *login, const Tables *tables, int change)
{
    EACH_SLOT(slot, tables)
        atomic_fetch_add(&login->slots[slot].committing, change);
}

/* A commit is noted before it is uncounted, so reading the two in this order misses none. */
double
login_needs(Login *login, int slot, double now)
{
    if (atomic_load(&login->slots[slot].committing))
        return now;
    return fmin(now, atomic_load(&login->slots[slot].committed));
}
