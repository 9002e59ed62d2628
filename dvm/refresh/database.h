/* What the scheduler knows of one database, and the chores by which it keeps that current. */
#ifndef DVM_REFRESH_DATABASE_H
#define DVM_REFRESH_DATABASE_H

#include "dvm/refresh/lanes.h"
#include "dvm/refresh/verifier.h"
#include "dvm/refresh/workers.h"

/* A recurring job. Only `run` is called on another thread than the scheduler's. */
typedef struct Chore {
    /* When it is to start, or INFINITY. */
    double (*due)(const Database *database, double now);
    /* Gives the job its data. Returns false if there turns out to be nothing to do. */
    bool (*prepare)(Job *job);
    bool (*run)(Job *job, Db *db);
    void (*finish)(Job *job, double now);
    bool may_be_slow; /* its cost grows with the catalog, so it may need a connection of its own */
} Chore;

typedef enum {
    CHORE_CATALOG,
    CHORE_WATCHDOG,
    CHORE_POLL,
    CHORE_PROBE,
    CHORE_PROGRESS,
    CHORE_DELAYS,
    CHORE_HOUSEKEEPING,
    CHORE_COUNT
} ChoreKind;

extern const Chore catalog_chore, watchdog_chore, poll_chore, probe_chore, progress_chore,
    delays_chore, housekeeping_chore;

/* A chore's present or last run. */
typedef struct ChoreState {
    Job *job; /* or NULL */
    double started;
    double finished;
    double seconds;
    int failures;       /* in a row */
    double retry_after; /* the last of them */
} ChoreState;

/* What other threads see of a database. The scheduler's mutex guards it. */
typedef struct DatabaseStatus {
    bool woken;         /* they want its catalog read */
    double known_until; /* its freshness tracker tells the truth, if only that there is no table */
    bool serving;
    bool failing;        /* the last try at it failed */
    const char *problem; /* which has lasted, and concerns stream tables; a constant, or NULL */
} DatabaseStatus;

struct Database {
    Database *next;
    char *name;
    Freshness *freshness;
    DatabaseStatus status;

    const SchedulerSettings *settings;
    Workers *workers;
    int jobs;       /* that refer to it */
    int neighbours; /* how many databases are being served, itself included */
    bool listed;    /* the last survey found it */

    TableList *list;
    Job *unconfirmed; /* rounds whose end is noted only once the catalog has been read again */
    Verifier verifier;
    ChoreState chores[CHORE_COUNT];

    char *snapshot;   /* its text changes whenever a transaction that wrote ends */
    char *stamp;      /* and this whenever the catalog changes */
    double loaded;    /* when the list was last read */
    double reload_at; /* and when it next is, even if the stamp is the same */
    int last_checked;
    double catalog_wanted; /* since when it should be read at once, or INFINITY */
    bool outdated;         /* it is known to have changed */
    bool restoring;
    bool standby;
    bool monitored;        /* the monitor connection has answered since it last failed */
    double heartbeat;      /* when the server was last told that the scheduler is alive */
    double paused_until;   /* nothing starts before this */
    double health_changed; /* when the scheduler last did something that freshet.health shows */
    double
        delays_reported; /* when the catalog was last told of them, or 0 if that must be redone */

    /* What keeps the scheduler from working here. */
    const char *problem; /* a constant, or NULL */
    double problem_since;
    bool problem_matters; /* stream tables are known or expected to be there */
};

Database *database_new(const char *name, const SchedulerSettings *settings, Workers *workers,
                       void (*wake)(void *context), void *context);
/* It must have no job running. */
void database_free(Database *database);

/* Whether it has stream tables, or remains of them, or a restore that is to be waited for. */
bool database_is_serving(const Database *database);
/* Whether rounds may start there. */
bool database_can_refresh(const Database *database, double now);

/* Tells the policy what sessions have posted. */
void database_take_events(Database *database, double now);
/*
 * Starts the chores that are due. Returns when the next is, apart from those that await a job's
 * end.
 */
double database_start_chores(Database *database, double now);
/* Tells sessions how far the tables have come. */
void database_publish(Database *database);

void database_want_catalog(Database *database, double now);
/* Replaces the list, and takes over the hold on the map, which was begun at `as_of`. */
void database_install(Database *database, TableList *list, DependencyMap *map, double as_of,
                      double now);
/* Nothing that was learnt through the monitor connection holds any longer. */
void database_distrust(Database *database, double now);
/* Closes its idle connections, unless the monitor is working. */
void database_release_unmonitored(Database *database);
/* Closes its connections, and starts nothing for a while. */
void database_pause(Database *database, double seconds, double now);

/* Logs the problem if it is new. `problem` is a constant, and `detail` may be NULL. */
void database_set_problem(Database *database, const char *problem, const char *detail, double now);
void database_clear_problem(Database *database, const char *problem);

/* Replaces a text on the heap with a copy of `value`, and says whether that changed it. */
bool database_remember(char **text, const char *value);

#endif
