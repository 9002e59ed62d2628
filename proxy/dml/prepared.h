/*
 * A session's prepared statements, and the portals that run a rewritten one. The server owns them.
 * A statement that is missing here is assumed to do anything, so forgetting one is always safe.
 */
#ifndef PROXY_DML_PREPARED_H
#define PROXY_DML_PREPARED_H

#include <sys/queue.h>

#include "base/lexer.h"
#include "protocol/wire.h"

/* How far the server has come with a Parse. Requests are numbered as in tracker.h. */
typedef struct Parsing {
    uint64_t request; /* or 0 if none was sent */
    bool confirmed;
} Parsing;

typedef struct Prepared {
    ObjectType object;
    char name[NAME_SIZE];
    Parsing parsing; /* of a portal, the request is its Bind */
    TAILQ_ENTRY(Prepared) link;
    bool returns; /* the client asked for RETURNING */

    const char *text;
    Fields types; /* the end of its Parse; none if it was made by PREPARE */

    /* What the map of a generation made of it. */
    unsigned generation;
    struct Footprint *footprint; /* as the client wrote it; NULL until it is first used */
    struct Footprint *logged;    /* of its twin, if it has one */
    char *twin_text;             /* a rewritten statement, which is bound in its place */
    uint64_t twin_number;        /* for the twin's name */
    Parsing twin;
    uint64_t awaited_by; /* the Parse before which its reads were seen to */
} Prepared;

typedef TAILQ_HEAD(Prepareds, Prepared) Prepareds;

typedef struct Registry {
    void *tree;
    Prepareds unconfirmed;
    Prepareds portals;
    Buffer orphans; /* the numbers of twins that are yet to be closed */
    uint64_t twins;
} Registry;

void registry_start(Registry *registry);
void registry_free(Registry *registry);

/* NULL if there is none. */
Prepared *registry_find(const Registry *registry, ObjectType object, const char *name);

/* Replaces any of the name. The text and the types are copied. */
Prepared *registry_add(Registry *registry, ObjectType object, const char *name, const char *text,
                       Fields types, uint64_t request);
void registry_remove(Registry *registry, ObjectType object, const char *name);
void registry_remove_statements(Registry *registry);

/* The server has prepared a statement, in answer to this request. */
void registry_confirm(Registry *registry, uint64_t request);

/* It has answered all up to this request. If `idle`, it has no portals left from before. */
void registry_settle(Registry *registry, uint64_t request, bool idle);

#endif
