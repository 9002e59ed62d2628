/*
 * SCRAM binds a login to the certificate that the client sees, so it cannot be relayed between two
 * TLS connections. The bridge asks the client for its password inside TLS, and logs in for it.
 */
#ifndef PROXY_LOGIN_BRIDGE_H
#define PROXY_LOGIN_BRIDGE_H

#include "proxy/login/attempt.h"

/*
 * Answers the server's offer of SCRAM-SHA-256-PLUS, which was already taken from its stream. True
 * once the server has proved itself. If it refuses the login, its error is in attempt->error.
 */
bool bridge_run(Attempt *attempt);

#endif
