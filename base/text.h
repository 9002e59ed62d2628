/* Small questions about text. Letter case is that of ASCII. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>

#include "base/arena.h"

/* The index of `text` among `words`, which have spaces between them; or -1. */
int text_find(const char *words, const char *text, size_t length);
/* The same for keywords and choices, which may also have bars between them. */
int text_find_any_case(const char *words, const char *text, size_t length);

bool text_is_ascii(const char *text, size_t length);

/* Orders two unsigned decimal numbers, such as OIDs, as strcmp orders texts. */
int text_compare_numbers(const char *one, const char *other);

/* A copy without the spaces and tabs at either end. */
char *text_trimmed(Arena *arena, const char *text);

#endif
