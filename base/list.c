/* A growing list of pointers in an arena. */
#include "base/list.h"

#include <assert.h>
#include <string.h>

int
list_add(Arena *arena, List *list, const void *item)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity ? 2 * list->capacity : 4;
        void **items = arena_alloc(arena, (size_t)list->capacity * sizeof(void *));
        if (list->count)
            memcpy(items, list->items, (size_t)list->count * sizeof(void *));
        list->items = items;
    }
    list->items[list->count] = (void *)item;
    return list->count++;
}

void *
list_at(const List *list, int index)
{
    assert(index >= 0 && index < list->count);
    return list->items[index];
}

int
list_index(const List *list, const void *item)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == item)
            return i;
    return -1;
}

int
list_add_once(Arena *arena, List *list, const void *item)
{
    int index = list_index(list, item);
    return index >= 0 ? index : list_add(arena, list, item);
}

void
list_extend(Arena *arena, List *list, const List *more)
{
    for (int i = 0; i < more->count; i++)
        list_add(arena, list, more->items[i]);
}

const char *
list_join(Arena *arena, const List *list, const char *separator)
{
    size_t size = 1;
    for (int i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + strlen(separator);
    char *text = arena_alloc(arena, size);
    char *end = text;
    for (int i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
    return text;
}

int
list_find(const List *list, const char *text)
{
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return i;
    return -1;
}

bool
list_has(const List *list, const void *item)
{
    return list_index(list, item) >= 0;
}

bool
list_has_all(const List *list, const List *items)
{
    for (int i = 0; i < items->count; i++)
        if (!list_has(list, items->items[i]))
            return false;
    return true;
}

bool
list_has_any(const List *list, const List *items)
{
    for (int i = 0; i < items->count; i++)
        if (list_has(list, items->items[i]))
            return true;
    return false;
}

void
list_merge(Arena *arena, List *list, const List *more)
{
    for (int i = 0; i < more->count; i++)
        list_add_once(arena, list, more->items[i]);
}

List
list_clone(Arena *arena, const List *list)
{
    List copy = {0};
    list_extend(arena, &copy, list);
    return copy;
}

List
list_of(Arena *arena, const void *item)
{
    List list = {0};
    list_add(arena, &list, item);
    return list;
}
