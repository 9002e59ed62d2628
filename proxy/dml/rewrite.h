/*
 * Makes a write log the keys that it touches, by adding text and taking none away. The call goes at
 * the end of RETURNING, so the server gives the statement its own tag, count, types and errors, and
 * only the last column has to be kept from the client.
 */
#ifndef PROXY_DML_REWRITE_H
#define PROXY_DML_REWRITE_H

#include "dvm/freshness/dependency_map.h"
#include "proxy/dml/parser.h"

#define REWRITE_COLUMN "freshet touch"

typedef struct Insertion {
    size_t offset; /* in bytes of the client's text */
    const char *text;
} Insertion;

/*
 * Adds to `insertions` those for the statement at `offset` of `text`, in order.
 * Returns false, having added none, if it cannot be rewritten.
 */
bool rewrite_plan(Arena *arena, const char *text, size_t offset, size_t length, const Write *write,
                  const Word *table, List *insertions);

const char *rewrite_apply(Arena *arena, const char *text, const List *insertions);

#endif
