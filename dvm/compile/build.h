/*
 * Makes a query's stages exist in the database, planning more plainly wherever the server objects.
 */
#ifndef DVM_COMPILE_BUILD_H
#define DVM_COMPILE_BUILD_H

#include "dvm/codegen/program.h"
#include "dvm/sql/inventory.h"

/* Reads what freshet.describe() gave. */
void build_read_columns(Arena *arena, const DbRows *rows, List *names, List *types);

/* Sets program->plan, or else `problem`. */
bool build_stages(Db *db, const Inventory *inventory, Program *program,
                  const char **problem) DB_CHECKED;

/* If it can, makes a view of the query in which no recursion runs for ever. */
bool build_guard(Db *db, Inventory *inventory, Program *program) DB_CHECKED;

#endif
