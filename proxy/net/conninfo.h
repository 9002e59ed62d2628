/* What a libpq connection string says about reaching the server. Its credentials are left out. */
#ifndef PROXY_NET_CONNINFO_H
#define PROXY_NET_CONNINFO_H

#include "base/error.h"
#include "base/list.h"

/* In order of strictness. */
typedef enum {
    SSLMODE_DISABLE,
    SSLMODE_ALLOW,
    SSLMODE_PREFER,
    SSLMODE_REQUIRE,
    SSLMODE_VERIFY_CA,
    SSLMODE_VERIFY_FULL,
} SslMode;

typedef struct Host {
    const char *name;     /* what its certificate must say */
    const char *location; /* what to resolve: the name, unless hostaddr is given */
    const char *port;
} Host;

/* Texts that are not given are NULL. */
typedef struct Conninfo {
    const char *text;
    List hosts;          /* of Host */
    bool selective;      /* target_session_attrs chooses among them */
    int connect_timeout; /* seconds for each */
    SslMode sslmode;
    bool binding_required; /* channel_binding=require */
    bool sends_name;       /* sslsni */
    const char *root_file, *revocation_file, *revocation_directory;
    const char *oldest_tls, *newest_tls;
    const char *peer_user; /* requirepeer */
} Conninfo;

/* Checks only the syntax. The error quotes no value, since any might be a password. */
bool conninfo_check(const char *text, Error *error);

/* Completes it from PG* variables and service files, as libpq does. It lives in error->arena. */
bool conninfo_read(const char *text, Conninfo *conninfo, Error *error);

#endif
