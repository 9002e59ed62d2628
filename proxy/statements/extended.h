/* Stream table statements in the extended protocol. */
#ifndef PROXY_STATEMENTS_EXTENDED_H
#define PROXY_STATEMENTS_EXTENDED_H

#include "proxy/statements/exchange.h"

/*
 * Deals with the Execute that is first in the client's input, whose portal may hold a placeholder.
 * If it does not, or fails, its replies are left for the event loop to relay.
 */
void extended_execute(Exchange *exchange, const Message *execute);

#endif
