/* Decides whether the reads of a query string can all wait before the string is sent. */
#ifndef PROXY_STATEMENTS_STEPS_H
#define PROXY_STATEMENTS_STEPS_H

#include "proxy/session/session.h"

/* Whether a string must be run a statement at a time, as a read depends on what comes before it. */
bool steps_are_needed(Session *session, const char *text);

#endif
