/*
 * The names of the prepared statements and portals that may stand for a stream table statement.
 * The server owns those objects, so an entry is only a reason to look. One too many is harmless,
 * and so an entry goes only when the server has confirmed that the name means something else.
 */
#ifndef PROTOCOL_INTERCEPTED_H
#define PROTOCOL_INTERCEPTED_H

#include "protocol/wire.h"

enum {
    INTERCEPTED_LIMIT = 1000,     /* beyond it, every name counts as listed */
    INTERCEPTED_NAME_LONGEST = 63 /* the server ignores the rest */
};

typedef struct InterceptedName {
    struct InterceptedName *next;
    ObjectType object;
    char name[INTERCEPTED_NAME_LONGEST + 1];
    uint64_t set_by;     /* request numbers, as in tracker.h */
    uint64_t cleared_by; /* or 0 */
    Buffer answer;       /* of a portal that has run: the replies that have yet to be fetched */
} InterceptedName;

/* The zero value has no names. */
typedef struct InterceptedNames {
    InterceptedName *first;
    int count;
    bool overflowed;
} InterceptedNames;

static inline bool
intercepted_any(const InterceptedNames *names)
{
    return names->first || names->overflowed;
}

void intercepted_set(InterceptedNames *names, ObjectType object, const char *name,
                     uint64_t request);
bool intercepted_has(const InterceptedNames *names, ObjectType object, const char *name);

/* Adds an entry even past the limit, for an object that the server is known to hold. */
InterceptedName *intercepted_keep(InterceptedNames *names, ObjectType object, const char *name,
                                  uint64_t request);

/* The entry itself, or NULL. */
InterceptedName *intercepted_find(const InterceptedNames *names, ObjectType object,
                                  const char *name);

/* Says that the name will mean something else if `request` succeeds, and then that one has. */
void intercepted_clear_after(InterceptedNames *names, ObjectType object, const char *name,
                             uint64_t request);
void intercepted_confirm(InterceptedNames *names, uint64_t request);

/* Says that a transaction ended with `request`, and with it the portals bound before. */
void intercepted_end_transaction(InterceptedNames *names, uint64_t request);

void intercepted_free(InterceptedNames *names);

#endif
