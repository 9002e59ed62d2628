/* The program's log: one timestamped line per event on standard error, from any thread. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

typedef enum {
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,
} LogLevel;

typedef enum {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON, /* an object per line, with the keys time, level and message */
} LogFormat;

/* Call it before any thread is started. */
void log_set_format(LogFormat format);

void log_write(LogLevel level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
