/* Certificates and TLS settings for both legs. Safe from any thread. */
#ifndef PROXY_NET_TLS_H
#define PROXY_NET_TLS_H

#include <openssl/ssl.h>

#include "conf/settings.h"
#include "proxy/net/conninfo.h"

typedef struct Tls Tls;

/* Both arguments must outlive it. NULL on failure. */
Tls *tls_new(const Settings *settings, const Conninfo *conninfo, Error *error);
void tls_free(Tls *tls);

/* Reads the files again, for connections to come. On failure the old ones stay in use. */
bool tls_reload(Tls *tls, Error *error);

/* One side of a handshake. Accepting needs tls_cert. No certificate is ever shown to a server. */
SSL *tls_accepting(Tls *tls);
SSL *tls_connecting(Tls *tls, const char *host);

/* These take connections whose handshake is complete. */
bool tls_names_host(const SSL *to_server, const char *host);
bool tls_agreed_on_postgresql(const SSL *to_client);
bool tls_same_certificate(const SSL *to_client, const SSL *to_server);

/* The tls-server-end-point channel binding of RFC 5929. Returns its length, or 0 for none. */
size_t tls_binding(const SSL *to_server, unsigned char hash[static EVP_MAX_MD_SIZE]);

/* Why a handshake failed, given the error code that it left. */
const char *tls_failure(const SSL *connection, unsigned long code);

#endif
