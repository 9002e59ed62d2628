/* What is known of a read that may have to wait, and how it is told that a table is stale. */
#ifndef PROXY_STATEMENTS_AWAIT_STATE_H
#define PROXY_STATEMENTS_AWAIT_STATE_H

#include "proxy/statements/broken.h"
#include "proxy/statements/read_wait.h"

#define SQLSTATE_WARNING "01000"

typedef struct Await {
    Exchange *exchange;
    Session *session;
    SessionWrites *writes;
    Error *error;
    SessionDb connection;
    const char *text;
    ReadWait wait;

    Tables reads;   /* what the statements name */
    Tables likely;  /* those, and what their dynamic SQL may read */
    Tables further; /* those, and what their snapshot may be used for later */
    BrokenCandidates broken;
    bool invalidates_map;
    bool needs_policy;
    bool map_is_late; /* the wait for it ran out */
    List names;       /* of all the tables and views in them, as literals */

    Tables owed;   /* those that lacked a write which the session must see */
    Tables late;   /* those that took too long */
    Tables failed; /* those that cannot be refreshed */
    Tables own;    /* those to refresh in the session's own transaction */
    Tables held;   /* those whose refresh that transaction holds up */
    Tables risky;  /* those of them that only 'strong' would refresh there */
} Await;

/* The first that is in both sets, or NULL. */
const MappedTable *await_table_among(const Await *await, const Tables *tables,
                                     const Tables *others);

bool await_is_strong(const Await *await);

/* The map is in the server's encoding, and the client may not be. */
const char *await_shown_name(const Await *await, const MappedTable *table);

/* Fails under 'strong', and otherwise warns. */
bool await_report_stale(Await *await, const MappedTable *table, const char *sqlstate,
                        const char *cause, const char *hint);

#endif
