/* Takes out of the server's replies what rewriting put in. */
#ifndef PROXY_DML_AMEND_H
#define PROXY_DML_AMEND_H

#include "proxy/dml/prepared.h"

#define TWIN_PREFIX "freshet twin "

typedef enum {
    AMEND_HIDE,     /* the request is the proxy's own: only an error goes on */
    AMEND_BIND,     /* an error must name the client's statement, and not its twin */
    AMEND_DESCRIBE, /* its rows have one column too many */
    AMEND_EXECUTE,
    AMEND_QUERY, /* so do those of some of its statements */
} AmendKind;

/* Characters that were put into a query string, at a position of the client's text. */
typedef struct Shift {
    int position;
    int width;
} Shift;

typedef struct Amendment {
    struct Amendment *next;
    uint64_t request;
    AmendKind kind;
    bool in_rows;            /* of a rewritten statement */
    char twin_of[NAME_SIZE]; /* the statement whose twin is prepared or bound */
    int shift_count;
    Shift shifts[];
} Amendment;

/* The zero value is empty. */
typedef struct Amendments {
    Amendment *first;
    Amendment *last;
} Amendments;

/* Requests must be added in order. The caller fills in the shifts. */
Amendment *amend_add(Amendments *amendments, uint64_t request, AmendKind kind, int shift_count);
void amend_free(Amendments *amendments);

/* That of the request which is being answered, or NULL. Earlier ones are dropped. */
Amendment *amend_current(Amendments *amendments, uint64_t request);

/* Adds to `output` what the client is to get of a whole reply. */
void amend_reply(Amendment *amendment, const Message *reply, Buffer *output);

#endif
