/* Asks, without writing to the database, whether the tables that follow commits have work. */
#ifndef DVM_REFRESH_PROBE_H
#define DVM_REFRESH_PROBE_H

#include "dvm/refresh/agenda.h"

/* What a connection has set up for that. The zero value suits a new one. */
typedef struct Prober {
    Arena *arena;
    List owners;       /* those that have a function to ask through */
    int cursor;        /* where the round of the quiet tables has come to */
    double next_quiet; /* and when it goes on */
} Prober;

/* Marks as due the entries that have work. It fails only if the connection does. */
bool probe_agenda(Db *db, Prober *prober, Agenda *agenda, Freshness *freshness,
                  double now) DB_CHECKED;

/* When there will next be something to ask, or INFINITY. */
double probe_next_time(const Prober *prober, const Agenda *agenda);

#endif
