/* Which blocks of a query are planned more plainly than the rest, and why. */
#ifndef DVM_BIND_FALLBACKS_H
#define DVM_BIND_FALLBACKS_H

#include "base/list.h"

/* Each is slower than the one before, and asks less of the server. */
typedef enum {
    FALLBACK_NONE,
    FALLBACK_PLAIN,      /* no rule that needs values stored or compared in new ways */
    FALLBACK_AS_WRITTEN, /* one stage that evaluates the block */
} FallbackLevel;

/* The zero value has none. A block is a Query's serial, or -1 for no block. */
typedef struct Fallbacks {
    List plain; /* blocks, as pointers */
    List as_written;
    List reasons;      /* a sentence for each step that was taken */
    bool is_exhausted; /* a block failed that could be no plainer */
} Fallbacks;

FallbackLevel fallbacks_level(const Fallbacks *fallbacks, int block);

/* Takes a block one level down. */
void fallbacks_demote(Arena *arena, Fallbacks *fallbacks, int block, const char *reason);

/* Takes it all the way. */
void fallbacks_keep_as_written(Arena *arena, Fallbacks *fallbacks, int block, const char *reason);

#endif
