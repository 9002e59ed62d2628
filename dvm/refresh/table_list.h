/* Reads a database's stream tables and owner schemas from its catalog. */
#ifndef DVM_REFRESH_TABLE_LIST_H
#define DVM_REFRESH_TABLE_LIST_H

#include "dvm/freshness/dependency_map.h"
#include "dvm/refresh/entry.h"

/* An empty one. */
TableList *table_list_new(void);
/* It takes NULL. */
void table_list_free(TableList *list);

/*
 * Fills an empty list, and links it. Of `old` it reads only what never changes, so that may be in
 * use on another thread. The run states are left for policy_adopt().
 */
bool table_list_load(Db *db, TableList *list, const TableList *old) DB_CHECKED;

/* NULL on failure. */
DependencyMap *table_list_load_map(Db *db, const TableList *list);

#endif
