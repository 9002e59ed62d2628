/* The text of --help, from which the build also makes the man page and the completions. */
#ifndef CONF_HELP_H
#define CONF_HELP_H

#include <stdio.h>

void help_print(FILE *output);

#endif
