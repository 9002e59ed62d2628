/* What an implementation of capture provides. See capture.h. */
#ifndef DVM_CAPTURE_DRIVER_H
#define DVM_CAPTURE_DRIVER_H

#include "base/list.h"
#include "dvm/db/db.h"

typedef struct CaptureDriver CaptureDriver;

/* In the catalog's lists of a log's columns, this stands for all the others. */
#define EVERY_UPDATE "*"

/* A column that is to be logged, or a function of one that is to be logged in its place. */
typedef struct Wanted {
    const char *column;
    const char *function; /* an expression of $1, or NULL */
    const char *argument_type;
    const char *result_type;
} Wanted;

/* What one stream table needs of one source. */
typedef struct Capture {
    const CaptureDriver *driver;
    const char *source; /* an OID */
    const char *title;  /* its name, for messages */
    bool only;
    bool immediate;    /* its writers must lock and refresh immediate tables */
    bool every_update; /* even of other columns */
    List columns;      /* of Wanted */

    /* Set by inspecting it. */
    const char *name;   /* starts the names of the log's objects; NULL if it has no log */
    List tables;        /* the bare names of the relations that hold the log's rows */
    List logged;        /* for each wanted column, its name in the log, if that holds rows */
    const char *script; /* what remains to be done, or NULL */
    bool locks_source;  /* that needs a moment with no writer */
} Capture;

typedef enum {
    RELEASE_QUIETLY, /* frees the sources' columns, but takes no lock on them */
    RELEASE_FULLY,   /* also removes triggers and logs, if that can be done at once */
    RELEASE_OLD,     /* the same, but spares a log so new that its first reader may be on the way */
} Release;

/* A log that captures more than is read. */
typedef struct UnreadLog {
    const char *owner_schema;
    const char *name;
    const char *source; /* its OID */
    const char *table;  /* and its qualified name */
    const char *schema_oid;
    const char *wanted;     /* the columns still read, between spaces; NULL if it has no reader */
    bool is_left_immediate; /* its last immediate reader has gone */
} UnreadLog;

struct CaptureDriver {
    const char *name;      /* as the catalog has it */
    bool logs_every_write; /* otherwise a refresh reads the source through a copy */

    /*
     * The rest are NULL if it keeps no log. This defers a query for the source's log, whose first
     * column is the log's name. A new log gets none of the names in `taken`.
     */
    const DbRows *(*find)(Db *db, const char *owner_schema, const Capture *capture,
                          const List *taken);

    /* Names the source's log. What would lock the source is left in capture->script. */
    bool (*inspect)(Db *db, const char *owner_schema, const DbRows *found, Capture *capture);

    bool (*release)(Db *db, const UnreadLog *unread, Release how);
};

extern const CaptureDriver triggers_driver;
extern const CaptureDriver proxy_driver;
extern const CaptureDriver comparison_driver;

#endif
