/* The options of a stream table, as given in WITH (...) or as the program's defaults. */
#ifndef DVM_COMMANDS_OPTIONS_H
#define DVM_COMMANDS_OPTIONS_H

#include "base/error.h"

/* Each value is in its canonical spelling. */
typedef struct Options {
    const char *schedule; /* continuous, manual, or a duration or cron line as the user wrote it */
    const char *refresh_mode; /* auto, differential, full or immediate */
    const char *capture;      /* trigger or proxy */
} Options;

extern const Options options_default;

/* Checks one option, under any of its names, and stores it. The value lives in error->arena. */
bool options_set(Options *options, const char *name, const char *value, Error *error);

/* Gives one option its default. */
bool options_reset(Options *options, const char *name, const Options *defaults, Error *error);

/* Reads true or false, on or off, yes or no, 1 or 0, t or f. */
bool options_boolean(const char *name, const char *value, bool *result, Error *error);

#endif
