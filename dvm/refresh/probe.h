/* Asks whether continuous stream tables have anything to do, without writing to the database. */
#ifndef DVM_REFRESH_PROBE_H
#define DVM_REFRESH_PROBE_H

#include "dvm/refresh/agenda.h"

/* What a connection has set up for that. The zero value suits a new one. */
typedef struct Prober {
    Arena *arena;
    List owners; /* those that have a function to ask through */
} Prober;

/* Marks as due the entries that have work. It fails only if the connection does. */
bool probe_agenda(Db *db, Prober *prober, Agenda *agenda, double now) DB_CHECKED;

#endif
