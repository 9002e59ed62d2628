/* Finds out whether statements really read a broken stream table, where the map says they may. */
#ifndef PROXY_STATEMENTS_BROKEN_H
#define PROXY_STATEMENTS_BROKEN_H

#include "proxy/statements/session_db.h"

/* The zero value suspects nothing. */
typedef struct BrokenCandidates {
    Tables tables;
    bool indirectly; /* as in AccessSet */
    List relations;  /* an expression for the OID of each one named that may lead to those tables */
} BrokenCandidates;

/* Adds a statement of `text`. */
void broken_add_candidates(Arena *arena, const Reading *reading, const char *text, Piece piece,
                           const AccessSet *access, BrokenCandidates *candidates);

/* Asks the server, which takes a snapshot. Fails if one is read. */
bool broken_refuse(Db *db, const DependencyMap *map, const BrokenCandidates *candidates) DB_CHECKED;

#endif
