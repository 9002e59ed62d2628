/*
 * A query string of several statements, some of them stream table statements. They run one by one,
 * with a hidden transaction block in place of the implicit one that the server would make.
 */
#ifndef PROXY_STATEMENTS_SCRIPT_H
#define PROXY_STATEMENTS_SCRIPT_H

#include "proxy/statements/exchange.h"

/* Leaves the last CommandComplete, or an error, in `answer`. Only Close may be in flight. */
void script_run(Exchange *exchange, const char *text, Buffer *answer);

#endif
