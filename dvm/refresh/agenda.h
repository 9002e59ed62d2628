/* A database's stream tables and homes, and when each is next to be looked at. */
#ifndef DVM_REFRESH_AGENDA_H
#define DVM_REFRESH_AGENDA_H

#include "base/list.h"
#include "dvm/refresh/job.h"

typedef struct Entry {
    JobKind kind;
    Definition definition;
    double period; /* between refreshes; 0 where they follow commits */
    bool uses_clock;
    bool sweeps;
    int progress; /* of a home: a hash that changes whenever one of its tables is refreshed */

    bool running;
    bool unprobed;  /* something has committed since it was last found to be up to date */
    bool unchecked; /* and since its catalog fingerprint was */
    double due;     /* when it is to run, or INFINITY */
    double rested;  /* it does not run before this */
    double checked; /* when its fingerprint and the clock were last looked at */
    int failures;
} Entry;

typedef struct Agenda {
    Arena *arena;
    List entries;
} Agenda;

/* Reads the catalog again, and keeps what is known of the entries that remain. */
bool agenda_load(Db *db, Agenda *agenda) DB_CHECKED;

/* Notes the end of a job. */
void agenda_note(Agenda *agenda, const Worker *worker);

/* The entry that has waited longest to run, or NULL. */
Entry *agenda_next(const Agenda *agenda, double now);

#endif
