/* Finds which parts of a query's answer SQL leaves to the server's choice. */
#ifndef DVM_QUERY_DOUBTS_H
#define DVM_QUERY_DOUBTS_H

#include "dvm/query/inventory.h"

/* Why a column may have more than one right answer, or NULL. */
const char *doubts_about(Arena *arena, const Inventory *inventory, const Query *query, int column);

/* Whether every right answer has the same number of rows. */
bool doubts_spare_count(Arena *arena, const Inventory *inventory, const Query *query);

/* Whether a column may show which of several equal values, such as 1.0 and 1.00, was kept. */
bool doubts_spelling(Arena *arena, const Inventory *inventory, const Query *query, int column);

#endif
