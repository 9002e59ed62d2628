/* Reads the server's canonical text of a query. It never talks to the server. */
#ifndef DVM_SQL_READER_H
#define DVM_SQL_READER_H

#include "dvm/sql/glossary.h"
#include "dvm/sql/query.h"

/*
 * `text` is the definition of a view "SELECT FROM (query) q", in which form every column has its
 * table's name before it. Returns the inner query, or NULL and what could not be read.
 */
Query *reader_read(Arena *arena, const Glossary *glossary, const char *text, const char **problem);

/* Whether a problem is that the query is past a limit of nesting. */
bool reader_is_too_deep(const char *problem);

#endif
