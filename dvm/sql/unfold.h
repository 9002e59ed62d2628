/*
 * Spells out SEARCH and CYCLE as the plain recursion that they stand for. The server gives their
 * columns anonymous row types, which no table can hold. Here each gets a view's row type instead.
 */
#ifndef DVM_SQL_UNFOLD_H
#define DVM_SQL_UNFOLD_H

#include "dvm/sql/query.h"

/* The view "SELECT <fields> FROM (<seeds>) b (<columns>)", which is wanted for its row type. */
typedef struct RowType {
    const char *name;
    const char *fields;
    const Query *seeds;
    const char *columns;
} RowType;

/* The query's new text. `types` gains a view for each type, named `prefix` and a number. */
const char *unfold_query(Arena *arena, const Query *query, const char *schema, const char *prefix,
                         List *types);

#endif
