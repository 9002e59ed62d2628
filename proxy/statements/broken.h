/* Finds out whether statements really read a broken stream table, where the map says they may. */
#ifndef PROXY_STATEMENTS_BROKEN_H
#define PROXY_STATEMENTS_BROKEN_H

#include "proxy/statements/lent_db.h"

/* The zero value suspects nothing. */
typedef struct Suspicion {
    Tables tables;
    bool indirectly; /* as in Footprint */
    List relations;  /* an expression for the OID of each one named that may lead to those tables */
} Suspicion;

/* Adds a statement of `text`. */
void broken_suspect(Arena *arena, const Reading *reading, const char *text, Piece piece,
                    const Footprint *footprint, Suspicion *suspicion);

/* Asks the server, which takes a snapshot. Fails if one is read. */
bool broken_refuse(Db *db, const DependencyMap *map, const Suspicion *suspicion) DB_CHECKED;

#endif
