/* Refreshes keep settings between transactions, which a transaction pooler would mix up. */
#ifndef DVM_DB_POOLER_H
#define DVM_DB_POOLER_H

#include "base/error.h"

/* Fails if the connection string is seen to lead to one. It blocks, for a few seconds at most. */
bool pooler_check(const char *conninfo, Error *error);

#endif
