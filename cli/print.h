/* Shows results and errors in the way of psql. All text is UTF-8. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include <stdio.h>

#include "dvm/db/db.h"

/* Aligned, under a heading. `numeric` says which columns to set to the right, and may be NULL. */
void print_table(FILE *output, Arena *arena, const char *const *columns, const bool *numeric,
                 const DbRows *rows);

/* To standard error. If the error has a position, that is shown in `text`, which may be NULL. */
void print_error(const Error *error, const char *text);

#endif
