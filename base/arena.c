/* Memory that is freed all at once. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_SIZE = 16 * 1024
};

typedef struct Block {
    struct Block *next;
    size_t size;
    size_t used;
    alignas(max_align_t) char bytes[];
} Block;

struct Arena {
    Block *blocks;
};

void *
memory_checked(void *pointer)
{
    if (!pointer) {
        (void)fputs("freshet: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

Arena *
arena_new(void)
{
    return memory_checked(calloc(1, sizeof(Arena)));
}

void
arena_free(Arena *arena)
{
    if (!arena)
        return;
    while (arena->blocks) {
        Block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    free(arena);
}

void *
arena_alloc(Arena *arena, size_t size)
{
    size = (size + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    Block *block = arena->blocks;
    if (!block || block->size - block->used < size) {
        size_t capacity = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        block = memory_checked(calloc(1, sizeof(Block) + capacity));
        block->size = capacity;
        block->next = arena->blocks;
        arena->blocks = block;
    }
    void *memory = block->bytes + block->used;
    block->used += size;
    return memory;
}

char *
arena_strndup(Arena *arena, const char *text, size_t length)
{
    return memcpy(arena_alloc(arena, length + 1), text, length);
}

char *
arena_strdup(Arena *arena, const char *text)
{
    return text ? arena_strndup(arena, text, strlen(text)) : NULL;
}

char *
arena_vprintf(Arena *arena, const char *format, va_list arguments)
{
    char *heap = NULL;
    int length = vasprintf(&heap, format, arguments);
    char *text = arena_strndup(arena, memory_checked(length < 0 ? NULL : heap), (size_t)length);
    free(heap);
    return text;
}

char *
arena_printf(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}
