/* Works out how a database's stream tables depend on each other. It uses no clock and no server. */
#ifndef DVM_REFRESH_PIPELINE_H
#define DVM_REFRESH_PIPELINE_H

#include "dvm/refresh/entry.h"

/* Each returns NULL if there is none. */
Entry *pipeline_find(const TableList *list, const char *oid);
Entry *pipeline_find_schema(const TableList *list, const Definition *definition);

/*
 * Fills in all that follows from the catalog's facts. Tables keep the slots that they had in `old`.
 */
void pipeline_link(TableList *list, const TableList *old);

#endif
