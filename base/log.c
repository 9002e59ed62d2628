/* The program's log. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    MESSAGE_SIZE = 2048
};

static LogFormat log_format;

void
log_set_format(LogFormat format)
{
    log_format = format;
}

/* The length of the UTF-8 character at `text`, or 0 if the bytes are not one. */
static size_t
character_length(const unsigned char *text)
{
    static const unsigned smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return 1;
    if (*text < 0xc0 || *text > 0xf4)
        return 0;
    size_t length = 2 + (size_t)(*text >= 0xe0) + (size_t)(*text >= 0xf0);
    unsigned code = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code < smallest[length] || code > 0x10ffff || code >> 11 == 0x1b ? 0 : length;
}

/*
 * Names come in any encoding, and one stray byte would make the line invalid JSON. jansson refuses
 * such a text whole, so it is escaped here.
 */
static void
escape_json(const char *text, char *escaped)
{
    while (*text) {
        size_t length = character_length((const unsigned char *)text);
        if (*text == '"' || *text == '\\')
            *escaped++ = '\\';
        size_t size = length ? length : 1;
        memcpy(escaped, length ? text : "?", size);
        escaped += size;
        text += size;
    }
    *escaped = '\0';
}

void
log_write(LogLevel level, const char *format, ...)
{
    static const char *const names[] = {"info", "warning", "error"};
    char message[MESSAGE_SIZE];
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
    if (log_format == LOG_FORMAT_TEXT) {
        (void)fprintf(stderr, "%s %s: %s\n", stamp, names[level], message);
        return;
    }
    char escaped[2 * MESSAGE_SIZE];
    escape_json(message, escaped);
    (void)fprintf(stderr, "{\"time\": \"%s\", \"level\": \"%s\", \"message\": \"%s\"}\n", stamp,
                  names[level], escaped);
}
