/* A growing list of pointers in an arena. The zero value is an empty list. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct List {
    void **items;
    int count;
    int capacity;
} List;

/* Both return the item's index. */
int list_add(Arena *arena, List *list, const void *item);
int list_add_once(Arena *arena, List *list, const void *item);
void list_extend(Arena *arena, List *list, const List *more);

/* The item at an index that must exist. */
void *list_at(const List *list, int index);

/* The index of this very pointer, or -1. */
int list_index(const List *list, const void *item);

/* These take lists as sets of pointers. */
bool list_has(const List *list, const void *item);
bool list_has_all(const List *list, const List *items);
bool list_has_any(const List *list, const List *items);
void list_merge(Arena *arena, List *list, const List *more);

/* A list that can be changed without changing the given one; and a list of one item. */
List list_clone(Arena *arena, const List *list);
List list_of(Arena *arena, const void *item);

/* For lists of strings. list_find returns -1 for a string that is not there. */
const char *list_join(Arena *arena, const List *list, const char *separator);
int list_find(const List *list, const char *text);

#endif
