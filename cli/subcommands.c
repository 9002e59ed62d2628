/* A subcommand's connection, and its interruption. */
#include "cli/subcommands.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

static Db *_Atomic interruptible;
static volatile sig_atomic_t interrupted;

static void
on_signal(int number)
{
    (void)number;
    int saved = errno;
    Db *db = atomic_load(&interruptible);
    interrupted = true;
    if (db)
        libpq_interrupt(db);
    errno = saved;
}

bool
subcommand_connect(Invocation *invocation)
{
    invocation->db = libpq_open(invocation->settings->upstream.text, stdout, invocation->error);
    if (!invocation->db)
        return false;
    atomic_store(&interruptible, invocation->db);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    return true;
}

void
subcommand_disconnect(Invocation *invocation)
{
    atomic_store(&interruptible, NULL);
    libpq_close(invocation->db);
    invocation->db = NULL;
}

bool
subcommand_is_interrupted(void)
{
    return interrupted;
}

bool
subcommand_sleep(double seconds, Error *error)
{
    struct timespec duration = {.tv_sec = (time_t)seconds};
    duration.tv_nsec = (long)((seconds - (double)duration.tv_sec) * 1e9);
    if (!interrupted)
        nanosleep(&duration, NULL);
    return !interrupted ||
           error_set(error, SQLSTATE_QUERY_CANCELED, "canceled at the user's request");
}

/* The settings are local, since the upstream may be a transaction pooler. */
bool
subcommand_begin(Db *db)
{
    return db_begin(db) &&
           db_execute(db, "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off;"
                          " SET LOCAL standard_conforming_strings = on;"
                          " SET LOCAL quote_all_identifiers = off; SET LOCAL DateStyle = ISO;"
                          " SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;"
                          " SET LOCAL client_min_messages = warning");
}
