/* freshet.consistency: makes a read wait for the refreshes that it needs. */
#ifndef PROXY_STATEMENTS_AWAIT_H
#define PROXY_STATEMENTS_AWAIT_H

#include "proxy/statements/exchange.h"

/*
 * `text` holds the statements that are about to be sent, or is NULL if they are not known. Every
 * earlier request must have been answered. After a failure, the caller must abort the transaction.
 */
bool await_reads(Exchange *exchange, const char *text, Error *error);

#endif
