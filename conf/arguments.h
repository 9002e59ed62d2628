/* Reads the command line. */
#ifndef CONF_ARGUMENTS_H
#define CONF_ARGUMENTS_H

#include "conf/definitions.h"

typedef struct Flag {
    const Definition *definition;
    const char *value;    /* not yet checked */
    const char *spelling; /* as it was typed, without the value */
} Flag;

/* Sets the subcommand and its statement, and adds each Flag to `flags`, in order. */
bool arguments_read(Settings *settings, int argc, char *const *argv, List *flags, Error *error);

#endif
