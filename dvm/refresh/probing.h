/*
 * The part of the policy that decides which tables to ask the server about. A probe is a question,
 * without any write, whether a table that follows commits has work.
 */
#ifndef DVM_REFRESH_PROBING_H
#define DVM_REFRESH_PROBING_H

#include "dvm/refresh/policy.h"

typedef struct Question {
    const char *oid;
    bool checks_catalog;
    bool checks_clock;
    double basis; /* the moment that the table has reached if it has no work */
    bool has_work;
} Question;

/* Questions about the tables of one owner. */
typedef struct Probe {
    Definition first;
    List questions;
    bool is_quiet; /* they are tables that have had no work for a while */
    double started;
} Probe;

/* When there is next something to ask, or INFINITY. */
double probing_next_time(const TableList *list, double now);

/* Describes the next probe, in `arena`, and notes that it has started. It may have no questions. */
Probe probing_start(Arena *arena, TableList *list, double now);
void probing_finish(TableList *list, const Probe *probe, bool answered, double now);

#endif
