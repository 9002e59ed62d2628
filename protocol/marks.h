/*
 * The names of the prepared statements and portals that may stand for a stream table statement.
 * The server owns those objects, so a mark is only a reason to look. One too many is harmless, and
 * so a mark goes only when the server has confirmed that the name means something else.
 */
#ifndef PROTOCOL_MARKS_H
#define PROTOCOL_MARKS_H

#include "protocol/wire.h"

enum {
    MARKS_LIMIT = 1000,    /* beyond it, every name counts as marked */
    MARK_NAME_LONGEST = 63 /* the server ignores the rest */
};

typedef struct Mark {
    struct Mark *next;
    ObjectType object;
    char name[MARK_NAME_LONGEST + 1];
    uint64_t set_by;     /* request numbers, as in tracker.h */
    uint64_t cleared_by; /* or 0 */
    Buffer answer;       /* of a portal that has run: the replies that have yet to be fetched */
} Mark;

/* The zero value has no marks. */
typedef struct Marks {
    Mark *first;
    int count;
    bool overflowed;
} Marks;

static inline bool
marks_any(const Marks *marks)
{
    return marks->first || marks->overflowed;
}

void marks_set(Marks *marks, ObjectType object, const char *name, uint64_t request);
bool marks_has(const Marks *marks, ObjectType object, const char *name);

/* Sets a mark even past the limit, for an object that the server is known to hold. */
Mark *marks_keep(Marks *marks, ObjectType object, const char *name, uint64_t request);

/* The mark itself, or NULL. */
Mark *marks_find(const Marks *marks, ObjectType object, const char *name);

/* Says that the name will mean something else if `request` succeeds, and then that one has. */
void marks_clear_after(Marks *marks, ObjectType object, const char *name, uint64_t request);
void marks_confirm(Marks *marks, uint64_t request);

/* Says that a transaction ended with `request`, and with it the portals bound before. */
void marks_end_transaction(Marks *marks, uint64_t request);

void marks_free(Marks *marks);

#endif
