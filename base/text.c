/* Small questions about text. */
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static int
find(const char *words, const char *separators, const char *text, size_t length,
     int (*compare)(const char *, const char *, size_t))
{
    for (int index = 0; *words; index++) {
        size_t size = strcspn(words, separators);
        if (size == length && compare(words, text, length) == 0)
            return index;
        words += size + (words[size] != '\0');
    }
    return -1;
}

int
text_find(const char *words, const char *text, size_t length)
{
    return find(words, " ", text, length, strncmp);
}

int
text_find_any_case(const char *words, const char *text, size_t length)
{
    return find(words, " |", text, length, strncasecmp);
}

bool
text_is_ascii(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] & 0x80)
            return false;
    return true;
}

char *
text_trimmed(Arena *arena, const char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    return arena_strndup(arena, text, length);
}

int
text_compare_numbers(const char *one, const char *other)
{
    unsigned long numbers[] = {strtoul(one, NULL, 10), strtoul(other, NULL, 10)};
    return (numbers[0] > numbers[1]) - (numbers[0] < numbers[1]);
}
