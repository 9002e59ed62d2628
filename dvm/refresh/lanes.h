/*
 * The part of the policy that shares out the workers, among all databases. Slow rounds may take
 * `workers` of them, and one more is kept for quick rounds. Nothing here uses a clock or a server.
 */
#ifndef DVM_REFRESH_LANES_H
#define DVM_REFRESH_LANES_H

#include "dvm/refresh/policy.h"

/* What is expected of a round when it starts. */
typedef enum {
    LANE_QUICK,
    LANE_SLOW,
    LANE_STUCK, /* it will probably wait for a lock in vain, so only one such runs at a time */
} Lane;

typedef struct Occupant {
    Lane lane;
    double started;
    void *job;
} Occupant;

typedef struct Lanes {
    int workers;
    Occupant *running; /* with room for workers + 1 */
    int count;
    bool overdue_goes_next;
} Lanes;

Lanes lanes_new(Arena *arena, int workers);

/* The better of `best`, which may be NULL, and the list's entries that can start now. */
Entry *lanes_choose(const Lanes *lanes, const TableList *list, Entry *best, double now);
/* Call it before policy_start(). */
void lanes_enter(Lanes *lanes, const Entry *entry, void *job, double now);
void lanes_leave(Lanes *lanes, const void *job);

/* Whether a quick entry of the list could start, given a worker. */
bool lanes_has_quick(const TableList *list, double now);
/* The job to cancel for such an entry, if slow rounds have taken every worker; or NULL. */
void *lanes_victim(const Lanes *lanes, double now);
/* When a round next turns slow, or INFINITY. */
double lanes_next_time(const Lanes *lanes, double now);

#endif
