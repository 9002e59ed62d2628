/* Shows results and errors in the way of psql. */
#include "cli/print.h"

#include <libpq-fe.h>
#include <string.h>

#include "base/list.h"

enum {
    TAB_STOP = 8
};

static size_t
character_size(const char *text)
{
    return (size_t)PQmblenBounded(text, pg_char_to_encoding("UTF8"));
}

/* The columns that text takes on a terminal. */
static int
width_of(const char *text, size_t length)
{
    int encoding = pg_char_to_encoding("UTF8");
    int width = 0;
    for (size_t at = 0, size; at < length; at += size) {
        size = (size_t)PQmblenBounded(text + at, encoding);
        int own = size == (size_t)PQmblen(text + at, encoding) ? PQdsplen(text + at, encoding) : 1;
        width += own < 0 ? 1 : own;
    }
    return width;
}

/* A cell's lines, with its control characters made visible. */
static List
cell_lines(Arena *arena, const char *cell)
{
    List lines = {0};
    char *line = arena_alloc(arena, TAB_STOP * strlen(cell) + 1);
    char *end = line;
    for (; *cell; cell++) {
        if (*cell == '\n') {
            list_add(arena, &lines, line);
            line = ++end;
        } else if (*cell == '\t') {
            end +=
                sprintf(end, "%*s", TAB_STOP - width_of(line, (size_t)(end - line)) % TAB_STOP, "");
        } else if (*cell == '\r') {
            end = stpcpy(end, "\\r");
        } else if ((unsigned char)*cell < ' ' || *cell == '\x7f') {
            end += sprintf(end, "\\x%02X", (unsigned char)*cell);
        } else {
            *end++ = *cell;
        }
    }
    list_add(arena, &lines, line);
    return lines;
}

typedef struct Layout {
    FILE *output;
    int count; /* of columns */
    int *widths;
    const bool *numeric;
} Layout;

/* A plus sign marks a cell that goes on in the next line. Returns whether any does. */
static bool
print_line(const Layout *layout, const List *cells, int number, bool is_heading)
{
    bool any_more = false;
    for (int column = 0; column < layout->count; column++) {
        bool ended = number >= cells[column].count;
        bool more = number + 1 < cells[column].count;
        const char *line = ended ? "" : cells[column].items[number];
        int room = layout->widths[column] - width_of(line, strlen(line));
        bool to_right = layout->numeric && layout->numeric[column] && !ended;
        int before = is_heading ? room / 2 : to_right ? room : 0;
        (void)fprintf(layout->output, "%s %*s%s", column ? "|" : "", before, "", line);
        if (more || is_heading || column + 1 < layout->count)
            (void)fprintf(layout->output, "%*s%c", room - before, "", more ? '+' : ' ');
        any_more |= more;
    }
    (void)fputc('\n', layout->output);
    return any_more;
}

static void
print_rule(const Layout *layout)
{
    for (int column = 0; column < layout->count; column++) {
        (void)fputs(column ? "+-" : "-", layout->output);
        for (int i = 0; i <= layout->widths[column]; i++)
            (void)fputc('-', layout->output);
    }
    (void)fputs(layout->count ? "\n" : "--\n", layout->output);
}

void
print_table(FILE *output, Arena *arena, const char *const *columns, const bool *numeric,
            const DbRows *rows)
{
    Layout layout = {output, .numeric = numeric};
    while (columns[layout.count])
        layout.count++;
    layout.widths = arena_alloc(arena, sizeof(int) * layout.count);
    List *cells = arena_alloc(arena, sizeof(List) * layout.count * (rows->count + 1));
    List *lines = cells;
    for (int row = -1; row < rows->count; row++) {
        for (int column = 0; column < layout.count; column++, lines++) {
            const char *cell = row < 0 ? columns[column] : db_cell(rows, row, column);
            *lines = cell_lines(arena, cell ? cell : "");
            for (int i = 0; i < lines->count; i++) {
                int width = width_of(lines->items[i], strlen(lines->items[i]));
                if (width > layout.widths[column])
                    layout.widths[column] = width;
            }
        }
    }
    for (int row = -1; row < rows->count; row++, cells += layout.count) {
        for (int number = 0; layout.count && print_line(&layout, cells, number, row < 0);)
            number++;
        if (row < 0)
            print_rule(&layout);
    }
}

static void
print_position(Arena *arena, const char *text, int position)
{
    const char *line = text;
    int number = 1;
    for (; --position && *text; text += character_size(text)) {
        if (*text == '\n') {
            line = text + 1;
            number++;
        }
    }
    char *shown = arena_printf(arena, "LINE %d: %.*s", number, (int)strcspn(line, "\r\n"), line);
    for (char *tab = shown; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    int indent = (int)strcspn(shown, ":") + 2 + width_of(line, (size_t)(text - line));
    (void)fprintf(stderr, "%s\n%*s^\n", shown, indent, "");
}

void
print_error(const Error *error, const char *text)
{
    (void)fprintf(stderr, "ERROR:  %s\n", error->message);
    if (text && error->position > 0)
        print_position(error->arena, text, error->position);
    if (error->detail)
        (void)fprintf(stderr, "DETAIL:  %s\n", error->detail);
    if (error->hint)
        (void)fprintf(stderr, "HINT:  %s\n", error->hint);
}
