/* Tells when an order can have no ties. */
#ifndef DVM_SQL_TIES_H
#define DVM_SQL_TIES_H

#include "dvm/sql/query.h"

/* For ORDER BY, which sorts the query's rows. */
bool ties_absent_from_rows(Arena *arena, const Query *query);

/* For a window, or for an aggregate with an ORDER BY. */
bool ties_absent_from_call(Arena *arena, const Query *query, const Hole *call);

#endif
