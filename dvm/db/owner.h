/*
 * The database interface with an owner's rights and no others, and with search_path = pg_catalog.
 * It runs inside the transactions of the connection that carries it.
 */
#ifndef DVM_DB_OWNER_H
#define DVM_DB_OWNER_H

#include "dvm/db/db.h"

/* `role` is an OID, and `runner` a qualified name. The result lives in the carrier's arena. */
Db *owner_db(Db *carrier, const char *role, const char *runner);

/* The same as one statement for the carrier, which returns its rows as owner_rows takes them. */
const char *owner_statement(Db *db, const char *sql, bool returns_rows);
DbRows owner_rows(Arena *arena, const DbRows *cells);

#endif
