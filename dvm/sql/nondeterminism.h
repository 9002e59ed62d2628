/* Finds which parts of a query's answer SQL leaves to the server's choice. */
#ifndef DVM_SQL_NONDETERMINISM_H
#define DVM_SQL_NONDETERMINISM_H

#include "dvm/sql/inventory.h"

/* Why a column may have more than one right answer, or NULL. */
const char *nondeterminism_reason(Arena *arena, const Inventory *inventory, const Query *query,
                                  int column);

/* Whether every right answer has the same number of rows. */
bool nondeterminism_spares_count(Arena *arena, const Inventory *inventory, const Query *query);

/* Whether a column may show which of several equal values, such as 1.0 and 1.00, was kept. */
bool nondeterminism_in_spelling(Arena *arena, const Inventory *inventory, const Query *query,
                                int column);

#endif
