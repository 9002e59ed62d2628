/* A client's statement as PostgreSQL's own grammar reads it, through libpg_query. */
#ifndef PROXY_DML_PARSER_H
#define PROXY_DML_PARSER_H

#include <stdbool.h>

#include "base/list.h"

enum {
    PARSER_LONGEST = 256 * 1024 /* bytes */
};

/* An INSERT, UPDATE or DELETE that is a whole statement. */
typedef struct Write {
    const char *table; /* NULL if the statement is something else */
    const char *alias; /* by which its rows can be named; NULL if that would be ambiguous */
    size_t location;   /* of the table's name, in bytes */
    bool updates;      /* it is an UPDATE, or has ON CONFLICT DO UPDATE */
    bool uses_cursor;
    bool returns;
    List assigned; /* the columns that it sets */
} Write;

typedef struct Parsed {
    Write write;
    List tables; /* every name of a table in it, without schemas */
} Parsed;

/* Takes one statement. False if it is too long or deep, not UTF-8, or outside the grammar. */
bool parser_read(Arena *arena, const char *text, size_t length, Parsed *parsed);

#endif
