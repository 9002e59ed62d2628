/* What a client says before its startup packet: requests for encryption, or TLS at once. */
#ifndef PROXY_LOGIN_NEGOTIATION_H
#define PROXY_LOGIN_NEGOTIATION_H

#include "proxy/login/attempt.h"

/* Fills attempt->startup with a login or a cancel request. */
bool negotiation_run(Attempt *attempt);

#endif
