/*
 * Remembers the access sets of recent queries and writes. An application sends the same statements
 * again and again with other constants, and finding one here costs far less than scanning it.
 */
#ifndef PROXY_DML_SCAN_CACHE_H
#define PROXY_DML_SCAN_CACHE_H

#include "proxy/dml/access_set.h"

enum {
    SCAN_CACHE_LONGEST = 4096 /* bytes of a statement */
};

/* For one thread, whose sessions share it. */
typedef struct ScanCache ScanCache;

ScanCache *scan_cache_new(void);
void scan_cache_free(ScanCache *cache);

/* As access_scan_text. */
void scan_cache_scan(ScanCache *cache, const Reading *reading, Piece piece, AccessSet *access);

/*
 * Copies a statement with each number as 0 and each string as '', so that its other tokens stay as
 * they are. Returns the copy's length, or 0 for a text that takes more care to read: one with a
 * comment, a dollar quote, a backslash in a string, or a name beyond ASCII.
 */
size_t scan_cache_normalize(const char *text, size_t length, char copy[static SCAN_CACHE_LONGEST]);

#endif
