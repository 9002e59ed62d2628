/*
 * A session's prepared statements, and the portals that run a rewritten one. The server owns them.
 * A statement that is missing here is assumed to do anything, so forgetting one is always safe.
 */
#ifndef PROXY_DML_PREPARED_H
#define PROXY_DML_PREPARED_H

#include <sys/queue.h>

#include "protocol/wire.h"
#include "proxy/dml/splitter.h"

/* How far the server has come with a Parse. Requests are numbered as in tracker.h. */
typedef struct Parsing {
    uint64_t request; /* or 0 if none was sent */
    bool confirmed;
} Parsing;

typedef struct PreparedKey {
    ObjectType object;
    const char *name;
} PreparedKey;

typedef struct Prepared {
    PreparedKey key;
    char name[NAME_SIZE];
    Parsing parsing; /* of a portal, the request is its Bind */
    LIST_ENTRY(Prepared) in_registry;
    TAILQ_ENTRY(Prepared) link; /* among the unconfirmed, or the portals */
    bool returns;               /* the client asked for RETURNING */

    Piece piece;  /* the client's own bytes, followed by a zero */
    Fields types; /* the end of its Parse; none if it was made by PREPARE */

    /* What the map of a generation made of it. */
    unsigned generation;
    struct AccessSet *access;  /* as the client wrote it; NULL until it is first used */
    struct AccessSet *logged;  /* of its rewritten form, if it has one */
    char *rewritten_text;      /* which is bound in its place */
    uint64_t rewritten_number; /* for the name under which that is prepared */
    Parsing rewritten;
    uint64_t awaited_by; /* the Parse before which its reads were seen to */
} Prepared;

typedef TAILQ_HEAD(Prepareds, Prepared) Prepareds;

typedef struct Registry {
    void *tree;
    LIST_HEAD(, Prepared) all;
    Prepareds unconfirmed;
    Prepareds portals;
    Buffer orphans; /* the numbers of rewritten statements that are yet to be closed */
    uint64_t rewritten_count;
} Registry;

void registry_start(Registry *registry);
void registry_free(Registry *registry);

/* NULL if there is none. */
Prepared *registry_find(const Registry *registry, ObjectType object, const char *name);

/* Replaces any of the name. The text and the types are copied. */
Prepared *registry_add(Registry *registry, ObjectType object, const char *name, Piece piece,
                       Fields types, uint64_t request);
void registry_remove(Registry *registry, ObjectType object, const char *name);
void registry_remove_statements(Registry *registry);

/* The server has prepared a statement, in answer to this request. */
void registry_confirm(Registry *registry, uint64_t request);

/* It has answered all up to this request. If `idle`, it has no portals left from before. */
void registry_settle(Registry *registry, uint64_t request, bool idle);

#endif
