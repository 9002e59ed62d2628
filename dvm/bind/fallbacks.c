#include "dvm/bind/fallbacks.h"

#include <stdint.h>

static const void *
as_item(int block)
{
    return (const void *)(intptr_t)block;
}

FallbackLevel
fallbacks_level(const Fallbacks *fallbacks, int block)
{
    if (list_has(&fallbacks->as_written, as_item(block)))
        return FALLBACK_AS_WRITTEN;
    return list_has(&fallbacks->plain, as_item(block)) ? FALLBACK_PLAIN : FALLBACK_NONE;
}

void
fallbacks_keep_as_written(Arena *arena, Fallbacks *fallbacks, int block, const char *reason)
{
    fallbacks->is_exhausted |=
        block < 0 || fallbacks_level(fallbacks, block) == FALLBACK_AS_WRITTEN;
    list_add(arena, &fallbacks->as_written, as_item(block));
    list_add(arena, &fallbacks->reasons,
             arena_printf(arena, "A query block is evaluated as written: %s.", reason));
}

void
fallbacks_demote(Arena *arena, Fallbacks *fallbacks, int block, const char *reason)
{
    if (block < 0 || fallbacks_level(fallbacks, block) != FALLBACK_NONE) {
        fallbacks_keep_as_written(arena, fallbacks, block, reason);
        return;
    }
    list_add(arena, &fallbacks->plain, as_item(block));
    list_add(arena, &fallbacks->reasons,
             arena_printf(arena, "A query block has plainer rules: %s.", reason));
}
