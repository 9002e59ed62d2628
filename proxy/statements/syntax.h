/* The server runs none of a string that has a syntax error anywhere. So must the proxy. */
#ifndef PROXY_STATEMENTS_SYNTAX_H
#define PROXY_STATEMENTS_SYNTAX_H

#include "proxy/statements/exchange.h"

/* Checks a string of several statements without running any. A position counts from its start. */
bool syntax_check(Exchange *exchange, const char *text, Error *error);

#endif
