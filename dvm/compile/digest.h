/* Decides how much of a stream table can be compared with its query. */
#ifndef DVM_COMPILE_DIGEST_H
#define DVM_COMPILE_DIGEST_H

#include "dvm/codegen/program.h"
#include "dvm/sql/inventory.h"

typedef struct Digest {
    List nondeterminism; /* a sentence for each column that may have more than one right answer */
    /*
     * Expressions over columns c1, c2, ... on which all right answers agree. NULL if they may not
     * even have the same number of rows.
     */
    const char *fields;
} Digest;

/* `types` has a ColumnType for each of the program's columns. */
bool digest_choose(Db *db, Inventory *inventory, const Program *program, const List *types,
                   Digest *digest) DB_CHECKED;

#endif
