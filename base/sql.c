/* The one formatter for generated SQL. */
#include "base/sql.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Writes to a memory stream are checked once, when it is closed. */
typedef struct Output {
    FILE *stream;
    char *text;
    size_t length;
} Output;

static void
output_open(Output *output)
{
    output->stream = memory_checked(open_memstream(&output->text, &output->length));
}

static void
output_put(Output *output, const char *text, size_t length)
{
    (void)fwrite(text, 1, length, output->stream);
}

static const char *
output_close(Output *output, Arena *arena)
{
    int failed = ferror(output->stream) | fclose(output->stream);
    const char *text =
        arena_strndup(arena, memory_checked(failed ? NULL : output->text), output->length);
    free(output->text);
    return text;
}

/* Encloses `value` in the first character of `doubled`, and doubles every one of them inside. */
static void
put_quoted(Output *output, const char *value, const char *doubled)
{
    output_put(output, doubled, 1);
    for (const char *c = value; *c; c++) {
        if (strchr(doubled, *c))
            output_put(output, c, 1);
        output_put(output, c, 1);
    }
    output_put(output, doubled, 1);
}

static void
put_body(Output *output, const char *value)
{
    /* The tag lacks its last $ here, as the end of the body could complete it. */
    char tag[32] = "$body";
    for (int attempt = 1; strstr(value, tag); attempt++)
        (void)snprintf(tag, sizeof tag, "$body%d", attempt);
    (void)fprintf(output->stream, "%s$%s%s$", tag, value, tag);
}

static void
put_value(Output *output, char style, const char *value)
{
    if (style == 'L' && !value) {
        output_put(output, "NULL", 4);
        return;
    }
    assert(value);
    switch (style) {
    case 'I':
        put_quoted(output, value, "\"");
        break;
    case 'L':
        if (strchr(value, '\\'))
            output_put(output, "E", 1);
        put_quoted(output, value, "'\\");
        break;
    case 'B':
        put_body(output, value);
        break;
    default:
        assert(style == 's');
        output_put(output, value, strlen(value));
    }
}

const char *
sql_format(Arena *arena, const char *format, ...)
{
    Output output;
    output_open(&output);
    va_list arguments;
    va_start(arguments, format);
    for (const char *c = format; *c; c++) {
        if (*c != '%' || *++c == '%')
            output_put(&output, c, 1);
        else if (*c == 'd')
            (void)fprintf(output.stream, "%d", va_arg(arguments, int));
        else
            put_value(&output, *c, va_arg(arguments, const char *));
    }
    va_end(arguments);
    return output_close(&output, arena);
}

static const char *
part_value(const SqlPart *parts, const char *name, size_t length)
{
    for (; parts->name; parts++)
        if (strlen(parts->name) == length && memcmp(parts->name, name, length) == 0)
            return parts->value;
    abort(); /* Templates are constants, so this is a bug. */
}

const char *
sql_fill_parts(Arena *arena, const char *text, const SqlPart *parts)
{
    Output output;
    output_open(&output);
    for (const char *hole; (hole = strstr(text, "${")); text = strchr(hole, '}') + 1) {
        output_put(&output, text, (size_t)(hole - text));
        const char *name = hole + 2;
        size_t length = strcspn(name, ":}");
        const char *style = name[length] == ':' ? name + length + 1 : "s";
        put_value(&output, *style, part_value(parts, name, length));
    }
    output_put(&output, text, strlen(text));
    return output_close(&output, arena);
}
