/* Finds where a query may have more than one right answer. */
#ifndef DVM_QUERY_DOUBTS_H
#define DVM_QUERY_DOUBTS_H

#include "dvm/query/query.h"

/* Why a column's values may differ between two evaluations, or NULL. */
const char *doubts_about(Arena *arena, const Query *query, int column);

#endif
