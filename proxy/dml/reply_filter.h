/* Takes out of the server's replies what rewriting put in. */
#ifndef PROXY_DML_REPLY_FILTER_H
#define PROXY_DML_REPLY_FILTER_H

#include "proxy/dml/prepared.h"

#define REWRITTEN_PREFIX "freshet rewritten "

typedef enum {
    FILTER_HIDE,     /* the request is the proxy's own: only an error goes on */
    FILTER_BIND,     /* an error must name the client's statement, not the rewritten one */
    FILTER_DESCRIBE, /* its rows have one column too many */
    FILTER_EXECUTE,
    FILTER_QUERY, /* so do those of some of its statements */
} FilterKind;

/* Characters that were put into a query string, at a position of the client's text. */
typedef struct Shift {
    int position;
    int width;
} Shift;

typedef struct ReplyFilter {
    struct ReplyFilter *next;
    uint64_t request;
    FilterKind kind;
    bool in_rows;             /* of a rewritten statement */
    char original[NAME_SIZE]; /* the statement whose rewritten form is prepared or bound */
    int shift_count;
    Shift shifts[];
} ReplyFilter;

/* The zero value is empty. */
typedef struct ReplyFilters {
    ReplyFilter *first;
    ReplyFilter *last;
} ReplyFilters;

/* Requests must be added in order. The caller fills in the shifts. */
ReplyFilter *reply_filter_add(ReplyFilters *filters, uint64_t request, FilterKind kind,
                              int shift_count);
void reply_filter_free(ReplyFilters *filters);

/* That of the request which is being answered, or NULL. Earlier ones are dropped. */
ReplyFilter *reply_filter_current(ReplyFilters *filters, uint64_t request);

/* Adds to `output` what the client is to get of a whole reply. */
void reply_filter_apply(ReplyFilter *filter, const Message *reply, Buffer *output);

#endif
