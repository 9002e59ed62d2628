/* Reads the server's canonical text of a query. It never talks to the server. */
#ifndef DVM_SQL_READER_H
#define DVM_SQL_READER_H

#include "dvm/sql/query.h"

/* What the text's names mean. Functions are listed as "schema.name". */
typedef struct Glossary {
    List relations; /* of Relation */
    List aggregates;
    List set_functions;
} Glossary;

/*
 * `text` is the definition of a view "SELECT FROM (query) q", in which form every column has its
 * table's name before it. Returns the inner query, or NULL and what could not be read.
 */
Query *reader_read(Arena *arena, const Glossary *glossary, const char *text, const char **problem);

/* Whether a problem is that the query is past a limit of nesting. */
bool reader_is_too_deep(const char *problem);

#endif
