/* Remembers the access sets of recent queries and writes. */
#include "proxy/dml/scan_cache.h"

#include <stdlib.h>
#include <string.h>

enum {
    ENTRY_BITS = 9
};

typedef struct Entry {
    /* The map is not held, and its address may be used again. With the hash, it is known. */
    const DependencyMap *map;
    unsigned long map_hash;
    AccessSet access;
    size_t length;
    char text[]; /* normalized */
} Entry;

struct ScanCache {
    Entry *entries[1 << ENTRY_BITS]; /* each may be NULL */
};

ScanCache *
scan_cache_new(void)
{
    return memory_checked(calloc(1, sizeof(ScanCache)));
}

void
scan_cache_free(ScanCache *cache)
{
    for (int i = 0; i < 1 << ENTRY_BITS; i++)
        free(cache->entries[i]);
    free(cache);
}

static bool
is_digit(char c)
{
    return (unsigned)(c - '0') < 10;
}

static bool
starts_name(char c)
{
    return (unsigned)((c | 0x20) - 'a') < 26 || c == '_';
}

/* Given what follows an opening quote, returns what follows the closing one, or NULL. */
static const char *
skip_quoted(const char *c, const char *end, char quote)
{
    for (; c < end && *c != '\\' && (quote == '\'' || !(*c & 0x80)); c++)
        if (*c == quote)
            return c + 1;
    return NULL;
}

static bool
needs_lexer(char c, char next)
{
    return c & 0x80 || (c == '$' && !is_digit(next)) || (c == '-' && next == '-') ||
           (c == '/' && next == '*');
}

size_t
scan_cache_normalize(const char *text, size_t length, char copy[static SCAN_CACHE_LONGEST])
{
    const char *end = text + length;
    char *out = copy;
    for (const char *c = text; length <= SCAN_CACHE_LONGEST;) {
        if (c == end)
            return (size_t)(out - copy);
        if (starts_name(*c)) {
            do
                *out++ = *c++;
            while (c < end && (starts_name(*c) || is_digit(*c) || *c == '$'));
        } else if (is_digit(*c)) {
            *out++ = '0';
            while (c < end && (is_digit(*c) || *c == '.'))
                c++;
        } else if (*c == '\'' || *c == '"') {
            const char *after = skip_quoted(c + 1, end, *c);
            if (!after)
                break;
            size_t kept = *c == '"' ? (size_t)(after - c) - 1 : 1;
            memcpy(out, c, kept);
            out[kept] = *c;
            out += kept + 1;
            c = after;
        } else if (needs_lexer(*c, (char)(c + 1 < end ? c[1] : 0))) {
            break;
        } else {
            *out++ = *c++;
        }
    }
    return 0;
}

/* Eight bytes at a time. The text must be followed by that many zeros. */
static size_t
place_of(const char *text, size_t length, const DependencyMap *map)
{
    uint64_t hash = map->hash;
    for (size_t i = 0; i < length; i += sizeof hash) {
        uint64_t word;
        memcpy(&word, text + i, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * 0x9E3779B97F4A7C15;
    }
    return hash >> (64 - ENTRY_BITS);
}

void
scan_cache_scan(ScanCache *cache, const Reading *reading, Piece piece, AccessSet *access)
{
    const DependencyMap *map = reading->map;
    char text[SCAN_CACHE_LONGEST + sizeof(uint64_t)];
    size_t length = map && piece.is.verb <= VERB_WRITE
                        ? scan_cache_normalize(piece.tokens, piece.length, text)
                        : 0;
    if (!length) {
        access_scan_text(reading, piece, access);
        return;
    }
    memset(text + length, 0, sizeof(uint64_t));
    Entry **place = &cache->entries[place_of(text, length, map)];
    const Entry *known = *place;
    if (known && known->map == map && known->map_hash == map->hash && known->length == length &&
        memcmp(known->text, text, length) == 0) {
        *access = known->access;
        return;
    }
    access_scan_text(reading, piece, access);
    if (!access_is_reusable(access))
        return;
    *place = memory_checked(realloc(*place, sizeof(Entry) + length));
    **place = (Entry){map, map->hash, *access, length};
    memcpy((*place)->text, text, length);
}
