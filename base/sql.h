/*
 * The one formatter for generated SQL. A value is placed in one of these ways:
 *
 *   s  as it is: SQL that was already formatted      I  as a quoted identifier
 *   L  as a string literal, NULL for a null pointer  B  as a dollar-quoted function body
 *
 * Literals mean the same whatever standard_conforming_strings is.
 */
#ifndef BASE_SQL_H
#define BASE_SQL_H

#include "base/arena.h"

/* Takes %s, %I, %L, %B, %d (an int) and %%. */
const char *sql_format(Arena *arena, const char *format, ...);

typedef struct SqlPart {
    const char *name;
    const char *value;
} SqlPart;

/*
 * Fills a template's named parts, written ${name}, ${name:I}, ${name:L} or ${name:B}:
 *
 *     sql_fill(arena, "SELECT ${columns} FROM ${table:I}", {"columns", list}, {"table", name})
 */
#define sql_fill(arena, text, ...)                                                                 \
    sql_fill_parts((arena), (text), (const SqlPart[]){__VA_ARGS__, {NULL, NULL}})
const char *sql_fill_parts(Arena *arena, const char *text, const SqlPart *parts);

#endif
