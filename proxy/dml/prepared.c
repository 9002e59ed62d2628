/* A session's prepared statements and rewritten portals. */
#include "proxy/dml/prepared.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* It is the first member of a Prepared. The server ignores the end of a long name. */
static int
compare(const void *left, const void *right)
{
    const PreparedKey *one = left;
    const PreparedKey *other = right;
    return one->object != other->object ? (int)one->object - (int)other->object
                                        : strncmp(one->name, other->name, NAME_SIZE - 1);
}

void
registry_start(Registry *registry)
{
    *registry = (Registry){0};
    TAILQ_INIT(&registry->unconfirmed);
    TAILQ_INIT(&registry->portals);
}

Prepared *
registry_find(const Registry *registry, ObjectType object, const char *name)
{
    if (!registry->tree || (object == OBJECT_PORTAL && TAILQ_EMPTY(&registry->portals)))
        return NULL;
    Prepared **found = tfind(&(PreparedKey){object, name}, &registry->tree, compare);
    return found ? *found : NULL;
}

static Prepareds *
prepareds_of(Registry *registry, const Prepared *prepared)
{
    return prepared->key.object == OBJECT_PORTAL ? &registry->portals : &registry->unconfirmed;
}

static void
discard(Registry *registry, Prepared *prepared)
{
    tdelete(prepared, &registry->tree, compare);
    LIST_REMOVE(prepared, in_registry);
    if (!prepared->parsing.confirmed)
        TAILQ_REMOVE(prepareds_of(registry, prepared), prepared, link);
    if (prepared->rewritten_number)
        buffer_append(&registry->orphans, &prepared->rewritten_number,
                      sizeof prepared->rewritten_number);
    free(prepared->access);
    free(prepared->logged);
    free(prepared->rewritten_text);
    free(prepared);
}

void
registry_free(Registry *registry)
{
    for (Prepared *each = LIST_FIRST(&registry->all), *next; each; each = next) {
        next = LIST_NEXT(each, in_registry);
        discard(registry, each);
    }
    buffer_free(&registry->orphans);
}

void
registry_remove(Registry *registry, ObjectType object, const char *name)
{
    Prepared *prepared = registry_find(registry, object, name);
    if (prepared)
        discard(registry, prepared);
}

Prepared *
registry_add(Registry *registry, ObjectType object, const char *name, Piece piece, Fields types,
             uint64_t request)
{
    registry_remove(registry, object, name);
    size_t size = piece.length + 1;
    Prepared *prepared = memory_checked(malloc(sizeof *prepared + size + types.left));
    char *copy = memcpy(prepared + 1, piece.tokens, piece.length);
    copy[piece.length] = '\0';
    piece.tokens = copy;
    *prepared =
        (Prepared){.key = {object, prepared->name}, .parsing.request = request, .piece = piece};
    if (types.left)
        prepared->types =
            (Fields){.next = memcpy(copy + size, types.next, types.left), .left = types.left};
    memcpy(prepared->name, name, strnlen(name, NAME_SIZE - 1));
    memory_checked(tsearch(prepared, &registry->tree, compare));
    LIST_INSERT_HEAD(&registry->all, prepared, in_registry);
    TAILQ_INSERT_TAIL(prepareds_of(registry, prepared), prepared, link);
    return prepared;
}

void
registry_remove_statements(Registry *registry)
{
    for (Prepared *each = LIST_FIRST(&registry->all), *next; each; each = next) {
        next = LIST_NEXT(each, in_registry);
        if (each->key.object == OBJECT_STATEMENT && *each->name)
            discard(registry, each);
    }
}

/* PREPARE is answered at or after the request that holds it; Parse only by its own answer. */
void
registry_confirm(Registry *registry, uint64_t request)
{
    Prepared *prepared;
    TAILQ_FOREACH(prepared, &registry->unconfirmed, link)
    {
        if (prepared->parsing.request > request)
            return;
        if (prepared->parsing.request == request || !prepared->types.left) {
            prepared->parsing.confirmed = true;
            TAILQ_REMOVE(&registry->unconfirmed, prepared, link);
            return;
        }
    }
}

static void
discard_up_to(Registry *registry, const Prepareds *list, uint64_t request)
{
    for (Prepared *first = TAILQ_FIRST(list), *next; first && first->parsing.request <= request;
         first = next) {
        next = TAILQ_NEXT(first, link);
        discard(registry, first);
    }
}

void
registry_settle(Registry *registry, uint64_t request, bool idle)
{
    discard_up_to(registry, &registry->unconfirmed, request);
    if (idle)
        discard_up_to(registry, &registry->portals, request);
}
