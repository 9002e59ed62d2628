/* Errors in PostgreSQL's shape. */
#include "base/error.h"

#include <string.h>

bool
error_set(Error *error, const char *sqlstate, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *error = (Error){.arena = error->arena,
                     .sqlstate = arena_strdup(error->arena, sqlstate),
                     .message = arena_vprintf(error->arena, format, arguments)};
    va_end(arguments);
    return false;
}

bool
error_detail(Error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->detail = arena_vprintf(error->arena, format, arguments);
    va_end(arguments);
    return false;
}

bool
error_hint(Error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->hint = arena_vprintf(error->arena, format, arguments);
    va_end(arguments);
    return false;
}

bool
error_is(const Error *error, const char *sqlstate)
{
    return error->sqlstate && strcmp(error->sqlstate, sqlstate) == 0;
}
