/* SQL text with columns of stages in it. */
#include "dvm/plan/fragment.h"

#include <string.h>

static void
add_piece(Arena *arena, Fragment *fragment, Piece piece)
{
    Piece *copy = arena_make(arena, Piece);
    *copy = piece;
    list_add(arena, &fragment->pieces, copy);
}

static void
append(Arena *arena, Fragment *fragment, const char *format, va_list arguments)
{
    while (*format) {
        size_t length = strcspn(format, "%");
        if (length) {
            add_piece(arena, fragment, (Piece){.text = arena_strndup(arena, format, length)});
            format += length;
            continue;
        }
        if (format[1] == 's')
            add_piece(arena, fragment, (Piece){.text = va_arg(arguments, const char *)});
        else if (format[1] == 'F')
            list_extend(arena, &fragment->pieces, &va_arg(arguments, const Fragment *)->pieces);
        else
            add_piece(arena, fragment,
                      (Piece){.column = va_arg(arguments, Column *), .as_null = format[1] == 'N'});
        format += 2;
    }
}

Fragment *
fragment_format(Arena *arena, const char *format, ...)
{
    Fragment *fragment = arena_make(arena, Fragment);
    va_list arguments;
    va_start(arguments, format);
    append(arena, fragment, format, arguments);
    va_end(arguments);
    return fragment;
}

void
fragment_append(Arena *arena, Fragment *fragment, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(arena, fragment, format, arguments);
    va_end(arguments);
}

Fragment *
fragment_join(Arena *arena, const List *fragments, const char *separator)
{
    if (!fragments->count)
        return NULL;
    Fragment *joined = fragment_format(arena, "%F", fragments->items[0]);
    for (int i = 1; i < fragments->count; i++)
        fragment_append(arena, joined, "%s%F", separator, fragments->items[i]);
    return joined;
}

Fragment *
fragment_replace(Arena *arena, const Fragment *fragment, const List *from, const List *to)
{
    Fragment *result = arena_make(arena, Fragment);
    for (int i = 0; i < fragment->pieces.count; i++) {
        const Piece *piece = fragment->pieces.items[i];
        int index = piece->as_null ? -1 : list_index(from, piece->column);
        if (index < 0)
            list_add(arena, &result->pieces, piece);
        else
            fragment_append(arena, result, "%F", to->items[index]);
    }
    return result;
}

Column *
fragment_column(const Fragment *fragment)
{
    const Piece *piece = fragment && fragment->pieces.count == 1 ? fragment->pieces.items[0] : NULL;
    return piece && !piece->as_null ? piece->column : NULL;
}

List
fragment_columns(Arena *arena, const Fragment *fragment)
{
    List columns = {0};
    for (int i = 0; i < fragment->pieces.count; i++) {
        const Piece *piece = fragment->pieces.items[i];
        if (piece->column && !piece->as_null)
            list_add_once(arena, &columns, piece->column);
    }
    return columns;
}

bool
fragment_equal(const Fragment *a, const Fragment *b)
{
    if (a->pieces.count != b->pieces.count)
        return false;
    for (int i = 0; i < a->pieces.count; i++) {
        const Piece *x = a->pieces.items[i];
        const Piece *y = b->pieces.items[i];
        if (x->column != y->column || x->as_null != y->as_null ||
            (x->text && strcmp(x->text, y->text) != 0))
            return false;
    }
    return true;
}
