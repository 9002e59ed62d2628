/* SQL text with columns of stages in it. Columns get their names only when the plan is finished. */
#ifndef DVM_PLAN_FRAGMENT_H
#define DVM_PLAN_FRAGMENT_H

#include <stdbool.h>

#include "base/list.h"

typedef struct Column Column;

typedef struct Piece {
    const char *text; /* or NULL for a column */
    Column *column;
    bool as_null; /* a NULL of the column's type, instead of its value */
} Piece;

typedef struct Fragment {
    List pieces;
} Fragment;

/* Both take %s for formatted SQL, %F for a Fragment, %C for a Column and %N for its typed NULL. */
Fragment *fragment_format(Arena *arena, const char *format, ...);
void fragment_append(Arena *arena, Fragment *fragment, const char *format, ...);

/* NULL for an empty list. */
Fragment *fragment_join(Arena *arena, const List *fragments, const char *separator);

/* Puts each of the fragments `to` in place of the column at the same index of `from`. */
Fragment *fragment_replace(Arena *arena, const Fragment *fragment, const List *from,
                           const List *to);

/* The column that is the whole fragment, or NULL. */
Column *fragment_column(const Fragment *fragment);

/* Each column whose value it uses, once. */
List fragment_columns(Arena *arena, const Fragment *fragment);

bool fragment_equal(const Fragment *a, const Fragment *b);

#endif
