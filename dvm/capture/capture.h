/*
 * Triggers that copy a source's changes into a log. An owner has one log for each source, shared by
 * its stream tables. Every call takes the owner's connection (db/owner.h).
 */
#ifndef DVM_CAPTURE_CAPTURE_H
#define DVM_CAPTURE_CAPTURE_H

#include "base/list.h"
#include "dvm/db/db.h"

typedef struct Capture {
    const char *source; /* an OID */
    const char *title;  /* its name, for messages */
    bool only;
    bool immediate; /* its writers must lock and refresh immediate tables */
    bool keyed;     /* it has a key log (keys.h), and no triggers */
    List columns;   /* the names of those that are wanted */

    /* Set by capture_inspect. */
    const char *name;   /* starts the names of the log's objects */
    List logged;        /* for each wanted column, its name in the log */
    const char *script; /* what remains to be done, or NULL */
    bool locks_source;  /* that needs a moment with no writer */
} Capture;

bool capture_inspect(Db *db, const char *owner_schema, Capture *capture) DB_CHECKED;

/*
 * Installs what is missing of inspected captures. The sources' writers then wait until the
 * transaction ends. It gives up at lock_timeout, or after a minute.
 */
bool capture_install(Db *db, const char *owner_schema, const List *captures) DB_CHECKED;

typedef enum {
    RELEASE_QUIETLY, /* frees the sources' columns, but takes no lock on them */
    RELEASE_FULLY,   /* also removes triggers and logs, if that can be done at once */
    RELEASE_OLD,     /* the same, but spares a log so new that its first reader may be on the way */
} Release;

/* Gives up the columns and logs that no stream table of the owner schema reads, and what compiling
 * left. */
bool capture_release(Db *db, const char *owner_schema, Release how) DB_CHECKED;

#endif
