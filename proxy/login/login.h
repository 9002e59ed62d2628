/* Takes a new client as far as AuthenticationOk. It belongs in the session's task. */
#ifndef PROXY_LOGIN_LOGIN_H
#define PROXY_LOGIN_LOGIN_H

#include "proxy/session/session.h"

/* Returns whether there is now a session to relay. If not, the client has been told why. */
bool login_run(Session *session, const Address *listener, const Address *peer);

#endif
