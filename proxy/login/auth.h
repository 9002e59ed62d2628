/* Authentication. The server decides who gets in, and the proxy holds no credentials for it. */
#ifndef PROXY_LOGIN_AUTH_H
#define PROXY_LOGIN_AUTH_H

#include "proxy/login/attempt.h"

/* Runs from the server's first answer until the client has been sent AuthenticationOk. */
bool auth_run(Attempt *attempt);

#endif
