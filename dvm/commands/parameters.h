/* The values of freshet.consistency and freshet.max_wait, which the server stores unchecked. */
#ifndef DVM_COMMANDS_PARAMETERS_H
#define DVM_COMMANDS_PARAMETERS_H

#include "base/error.h"

/* Gives the index of application, session, strong or eventual. In both, `error` may be NULL. */
bool parameters_read_consistency(const char *text, int *index, Error *error);

bool parameters_read_max_wait(const char *text, double *seconds, Error *error);

#endif
