/*
 * A second table beside a log, which takes the bulk of a large statement's rows as an array for
 * each column. Only the server's own types go there: the trigger function must name them, and any
 * other could be renamed or dropped under it.
 */
#ifndef DVM_CAPTURE_CHUNKS_H
#define DVM_CAPTURE_CHUNKS_H

#include "dvm/capture/log.h"

/* Each returns statements. */
const char *chunks_create(const Log *log, const char *durability);
const char *chunks_add_column(const Log *log, const LogColumn *column);
const char *chunks_drop_column(const Log *log, const LogColumn *column);
const char *chunks_define_unpack(const Log *log);

/* A query for the number of rows in the chunks past the frontier $1, $2, $3. */
const char *chunks_count(const Log *log);

typedef enum {
    SIDES_OLD,
    SIDES_NEW,
    SIDES_BOTH
} Sides;

/*
 * The trigger function's code that logs the first of a statement's old rows, its new rows, or both;
 * and the code that then logs the rest.
 */
const char *chunks_log_head(const Log *log, Sides sides);
const char *chunks_log_rest(const Log *log);

#endif
