/* The program's log. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void
log_write(LogLevel level, const char *format, ...)
{
    static const char *const names[] = {"info", "warning", "error"};
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    /* Names and server messages can hold line breaks, which would pass for further events. */
    for (char *c = message; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';

    char stamp[32];
    time_t now = time(NULL);
    struct tm parts;
    (void)strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &parts));
    (void)fprintf(stderr, "%s %s: %s\n", stamp, names[level], message);
}
