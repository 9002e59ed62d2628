/* Memory that is freed all at once. Allocation never fails: the process aborts instead. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stdarg.h>
#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);

/* Zeroed, and aligned for any type. */
void *arena_alloc(Arena *arena, size_t size) __attribute__((returns_nonnull));
#define arena_make(arena, Type) ((Type *)arena_alloc((arena), sizeof(Type)))

/* NULL stays NULL. */
char *arena_strdup(Arena *arena, const char *text);
char *arena_strndup(Arena *arena, const char *text, size_t length);

/* For messages and names. SQL is built with base/sql.h. */
char *arena_printf(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *arena_vprintf(Arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Returns `pointer`, the result of a heap allocation, or aborts if it is NULL. */
void *memory_checked(void *pointer) __attribute__((returns_nonnull));

#endif
