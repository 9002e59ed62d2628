/* Decides when each entry of the agenda runs, and posts how far the tables have come. */
#ifndef DVM_REFRESH_PACING_H
#define DVM_REFRESH_PACING_H

#include "dvm/refresh/agenda.h"
#include "dvm/refresh/job.h"

void pacing_take_events(Agenda *agenda, Freshness *freshness, const Events *events);

/* Whether a reader waits for a table, and its parents have come far enough for that. */
bool pacing_is_urgent(const Entry *entry);

/* The moment that a table reaches by catching up, at `now`, with what it reads directly. */
double pacing_basis(const Entry *entry, double now);
void pacing_advance(Agenda *agenda, Freshness *freshness, Entry *entry, double moment);

/* When an entry may next start, or INFINITY. */
double pacing_start_time(const Entry *entry);

/* The entry that has waited longest to run, or NULL. */
Entry *pacing_next(const Agenda *agenda, double now);

/* Describes an entry's job, in `arena`, and notes that it has started. */
Task pacing_start(Arena *arena, Agenda *agenda, Freshness *freshness, Entry *entry, double now);

/* Notes the end of a job. */
void pacing_finish(Agenda *agenda, Freshness *freshness, const Worker *worker);

#endif
