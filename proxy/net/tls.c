/* Certificates and TLS settings for both legs. */
#include "proxy/net/tls.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const unsigned char protocols[] = "\x0apostgresql";

struct Tls {
    const Settings *settings;
    const Conninfo *conninfo;
    pthread_mutex_t mutex;
    SSL_CTX *accepting; /* or NULL */
    SSL_CTX *connecting;
};

static const char *
reason(unsigned long code)
{
    if (ERR_SYSTEM_ERROR(code))
        return strerror(ERR_GET_REASON(code));
    const char *text = ERR_reason_error_string(code);
    return text ? text : "unknown TLS error";
}

static bool
fail_to_load(const char *what, const char *path, const Setting *setting, Error *error)
{
    error_set(error, SQLSTATE_CONFIGURATION, "could not load %s \"%s\": %s", what, path,
              reason(ERR_peek_error()));
    ERR_clear_error();
    return settings_blame(setting, error);
}

static SSL_CTX *
new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = memory_checked(SSL_CTX_new(method));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                     SSL_OP_NO_COMPRESSION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static int
choose_protocol(SSL *connection, const unsigned char **chosen, unsigned char *length,
                const unsigned char *offered, unsigned offered_length, void *argument)
{
    (void)connection, (void)argument;
    int outcome = SSL_select_next_proto((unsigned char **)chosen, length, protocols,
                                        sizeof protocols - 1, offered, offered_length);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool
load_identity(SSL_CTX *context, const Settings *settings, Error *error)
{
    const Setting *certificate = &settings->tls_cert;
    const Setting *key = &settings->tls_key;
    static char no_passphrase[] = ""; /* or else OpenSSL would ask the terminal for one */
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    if (SSL_CTX_use_certificate_chain_file(context, certificate->text) != 1)
        return fail_to_load("certificate", certificate->text, certificate, error);
    if (SSL_CTX_use_PrivateKey_file(context, key->text, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return fail_to_load("private key", key->text, key, error);
    return true;
}

/* As in libpq, the chain is verified whenever there are roots, whatever sslmode is. */
static bool
load_trust(SSL_CTX *context, const Conninfo *conninfo, const Setting *setting, Error *error)
{
    const char *roots = conninfo->root_file;
    if (!roots && conninfo->sslmode >= SSLMODE_VERIFY_CA) {
        error_set(error, SQLSTATE_CONFIGURATION, "this sslmode needs a root certificate");
        error_hint(error, "Add sslrootcert=FILE.");
        return settings_blame(setting, error);
    }
    if (!roots || conninfo->sslmode == SSLMODE_DISABLE)
        return true;
    if (strcmp(roots, "system") == 0 ? SSL_CTX_set_default_verify_paths(context) != 1
                                     : SSL_CTX_load_verify_file(context, roots) != 1)
        return fail_to_load("root certificate", roots, setting, error);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

    const char *file = conninfo->revocation_file;
    const char *directory = conninfo->revocation_directory;
    if (!file && !directory)
        return true;
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
    return X509_STORE_load_locations(store, file, directory) == 1 ||
           fail_to_load("revocation list", file ? file : directory, setting, error);
}

/* OpenSSL's number for a version, 0 for no version, or -1. */
static int
version_number(const char *name)
{
    static const char *const names[] = {"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"};
    for (int i = 0; name && i < 4; i++)
        if (strcasecmp(name, names[i]) == 0)
            return TLS1_VERSION + i;
    return name ? -1 : 0;
}

static bool
limit_versions(SSL_CTX *context, const Conninfo *conninfo, const Setting *setting, Error *error)
{
    int oldest = version_number(conninfo->oldest_tls);
    int newest = version_number(conninfo->newest_tls);
    if (oldest < 0 || newest < 0) {
        error_set(error, SQLSTATE_CONFIGURATION, "invalid TLS version \"%s\"",
                  oldest < 0 ? conninfo->oldest_tls : conninfo->newest_tls);
        return settings_blame(setting, error);
    }
    if (oldest > TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, oldest);
    SSL_CTX_set_max_proto_version(context, newest);
    return true;
}

static void
swap_contexts(SSL_CTX **one, SSL_CTX **other)
{
    SSL_CTX *kept = *one;
    *one = *other;
    *other = kept;
}

bool
tls_reload(Tls *tls, Error *error)
{
    const Settings *settings = tls->settings;
    SSL_CTX *accepting = settings->tls_cert.text ? new_context(TLS_server_method()) : NULL;
    SSL_CTX *connecting = new_context(TLS_client_method());
    bool loaded = (!accepting || load_identity(accepting, settings, error)) &&
                  load_trust(connecting, tls->conninfo, &settings->upstream, error) &&
                  limit_versions(connecting, tls->conninfo, &settings->upstream, error);
    if (loaded) {
        pthread_mutex_lock(&tls->mutex);
        swap_contexts(&accepting, &tls->accepting);
        swap_contexts(&connecting, &tls->connecting);
        pthread_mutex_unlock(&tls->mutex);
    }
    SSL_CTX_free(accepting);
    SSL_CTX_free(connecting);
    return loaded;
}

Tls *
tls_new(const Settings *settings, const Conninfo *conninfo, Error *error)
{
    Tls *tls = memory_checked(calloc(1, sizeof *tls));
    *tls = (Tls){.settings = settings, .conninfo = conninfo, .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (tls_reload(tls, error))
        return tls;
    tls_free(tls);
    return NULL;
}

void
tls_free(Tls *tls)
{
    if (!tls)
        return;
    SSL_CTX_free(tls->accepting);
    SSL_CTX_free(tls->connecting);
    free(tls);
}

static SSL *
new_connection(Tls *tls, SSL_CTX *const *context)
{
    pthread_mutex_lock(&tls->mutex);
    SSL *connection = memory_checked(SSL_new(*context));
    pthread_mutex_unlock(&tls->mutex);
    return connection;
}

SSL *
tls_accepting(Tls *tls)
{
    SSL *connection = new_connection(tls, &tls->accepting);
    SSL_set_accept_state(connection);
    return connection;
}

SSL *
tls_connecting(Tls *tls, const char *host)
{
    SSL *connection = new_connection(tls, &tls->connecting);
    struct in_addr number;
    if (tls->conninfo->sends_name && !strchr(host, ':') && inet_pton(AF_INET, host, &number) != 1)
        SSL_set_tlsext_host_name(connection, host);
    SSL_set_alpn_protos(connection, protocols, sizeof protocols - 1);
    SSL_set_connect_state(connection);
    return connection;
}

bool
tls_names_host(const SSL *to_server, const char *host)
{
    X509 *certificate = SSL_get0_peer_certificate(to_server);
    return certificate &&
           (X509_check_ip_asc(certificate, host, 0) == 1 ||
            X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL) == 1);
}

bool
tls_agreed_on_postgresql(const SSL *to_client)
{
    const unsigned char *chosen;
    unsigned length;
    SSL_get0_alpn_selected(to_client, &chosen, &length);
    return length > 0; /* no other is ever chosen */
}

bool
tls_same_certificate(const SSL *to_client, const SSL *to_server)
{
    const X509 *theirs = SSL_get0_peer_certificate(to_server);
    return theirs && X509_cmp(SSL_get_certificate(to_client), theirs) == 0;
}

size_t
tls_binding(const SSL *to_server, unsigned char hash[static EVP_MAX_MD_SIZE])
{
    X509 *certificate = SSL_get0_peer_certificate(to_server);
    int algorithm;
    if (!certificate || !X509_get_signature_info(certificate, &algorithm, NULL, NULL, NULL))
        return 0;
    const EVP_MD *digest = algorithm == NID_md5 || algorithm == NID_sha1
                               ? EVP_sha256()
                               : EVP_get_digestbynid(algorithm);
    unsigned length;
    return digest && X509_digest(certificate, digest, hash, &length) ? length : 0;
}

const char *
tls_failure(const SSL *connection, unsigned long code)
{
    if (ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED)
        return X509_verify_cert_error_string(SSL_get_verify_result(connection));
    return code ? reason(code) : "the connection was closed or timed out";
}
