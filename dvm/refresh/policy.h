/*
 * The scheduling policy: which tables have work, and when each may run. It is a function of what it
 * is told and of the times that it is given, and uses no clock, thread or server of its own.
 * lanes.h decides among the tables that may run, and probing.h which to ask the server about.
 */
#ifndef DVM_REFRESH_POLICY_H
#define DVM_REFRESH_POLICY_H

#include "dvm/refresh/entry.h"

/* A refresh that takes longer than this is slow. */
static const double QUICK_SECONDS = 0.5;
/* How often a table that follows commits is refreshed if nothing tells of them. */
static const double POLL_SECONDS = 60;

/* One of the tables in a round. */
typedef struct RoundTable {
    Definition definition;
    int slot;
    bool by_proxy;
    double compared;  /* when its sources were last compared with their copies */
    bool compare_due; /* and whether it is time for that again */
    bool trusts_keys; /* set by the round: it compared none */
    bool done;
    bool changed;
    bool was_fast; /* it took the fast path */
} RoundTable;

/*
 * The scheduler's unit of work: tables of one owner that share a snapshot and a commit. For an
 * owner schema it has no tables, and trims the logs of some.
 */
typedef struct Round {
    Definition subject; /* the entry for which it runs */
    List tables;        /* each after those that it reads, and the subject last */
    bool is_joint;      /* the others are not its ancestors, but were due on the same sources */
    bool apart;         /* the subject is first tried in a transaction of its own */
    bool optimistic;    /* its ancestors were left out, though they may turn out to be needed */
    bool locks_ancestors;
    bool nowait;  /* whoever holds its lock is doing its work */
    bool patient; /* it waits longer than usual for a lock */
    double basis; /* the moment that its tables reach */

    bool is_upkeep;
    bool cleans_up;
    List untrimmed;  /* the name prefixes of the tables */
    List backlogged; /* OIDs of those among them whose logs seem to be past the limit */

    double started;
    Outcome outcome;
    bool recorded; /* its failure is in the catalog */
    long rows;     /* in the largest delta that it applied; if it is joint, in that of each table */
} Round;

/* What the catalog says of a table's last refresh, whoever made it. */
typedef struct Progress {
    int version;
    bool failed;
    double refreshed_at; /* or NAN */
    double compared_at;  /* or NAN */
    bool unfilled;
    bool backlog_exceeded;
    double full_seconds;
} Progress;

/* What it is told. */

/* A newly read list takes over the run states of the one that it replaces. */
void policy_adopt(TableList *list, const TableList *old, double now);
/* The server may have crashed, or has not been watched, so no table is known to be fresh. */
void policy_distrust(TableList *list, double now);
/* Some transaction has ended, here or around the proxy. */
void policy_note_commit(TableList *list, double now);
/* Sessions have committed writes to the sources of these tables. */
void policy_note_writes(TableList *list, const Tables *written, double now);
/* And writes that are in no log. */
void policy_note_uncaptured(TableList *list, const Tables *tables, double now);
/* The catalog has changed, or may have. */
void policy_note_migration(TableList *list);
void policy_note_reader(TableList *list, int slot, double moment);
/* `read_at` is when the reading began. */
void policy_note_progress(TableList *list, Entry *entry, const Progress *progress, double read_at);
void policy_make_due(TableList *list, Entry *entry, double moment);
/* The table has all that was committed before `moment`. */
void policy_advance(TableList *list, Entry *entry, double moment);

/* Brings the goals and the attended entries up to date. Call it before asking anything. */
void policy_tick(TableList *list, double now);

/* What it is asked. */

/* When an entry may next start, or INFINITY. */
double policy_start_time(const Entry *entry, double now);
/* The first time after `now` at which an answer may change by itself. */
double policy_next_time(const TableList *list, double now);
/* The slots of whose writes there is no need to hear before then. */
Tables policy_indifferent(const TableList *list);
/* The moment that every awaited table in a slot has reached. */
double policy_slot_fresh(const TableList *list, int slot);
/* The moment that a table reaches by catching up, at `now`, with what it reads directly. */
double policy_basis(const Entry *entry, double now);
bool policy_is_wanted(const Entry *entry);
/* Whether it has had work lately. */
bool policy_is_lively(const Entry *entry, double now);
bool policy_is_slow(const Entry *entry);
/* Whether it has been retried so often that the next try will probably fare no better. */
bool policy_is_stuck(const Entry *entry);
/* Whether a running round keeps others waiting for ancestors that it could do without. */
bool policy_delays_ancestors(const TableList *list, const Round *round, double now);
Delay policy_delay(const Entry *entry, double now);

/* Describes an entry's round, in `arena`, and notes that it has started. */
Round policy_start(Arena *arena, TableList *list, Entry *entry, double now);
/* Notes that it has ended, after `seconds`. */
void policy_finish(TableList *list, const Round *round, double seconds, double now);

/* For the policy's own files. */
List policy_companions(Arena *arena, const TableList *list, const Entry *subject, double now);
void policy_attend(TableList *list, Entry *entry);
void policy_schedule(TableList *list, Entry *entry, double refreshed_at);
void policy_abandon(TableList *list, const Entry *entry, double moment);
bool policy_trails_one_parent(const Entry *entry);
bool policy_is_overdue(const Entry *entry, double now);

#endif
