/*
 * What each name in a database has to do with its stream tables, through views, functions,
 * triggers, policies and the like. Schemas are ignored, so that it holds under any search_path.
 * Names are in the server's encoding. Once built it never changes, and any thread may read it.
 */
#ifndef DVM_REFRESH_ATLAS_H
#define DVM_REFRESH_ATLAS_H

#include <stdatomic.h>

#include "base/list.h"
#include "dvm/db/db.h"
#include "dvm/refresh/mentions.h"
#include "dvm/refresh/tables.h"

/* What one use of a name may do. Each set may be NULL. */
typedef struct Effect {
    Tables *reads;
    Tables *writes; /* the stream tables that it may leave behind */
    Tables *keyed;  /* those that miss the write unless the statement logs its keys */
    Tables *doubts; /* and those that miss it anyway */

    /* A write has none of these from its triggers, so that it neither fails nor waits on a guess.
     */
    Tables *broken; /* the broken tables that it reads */
    bool dynamic;   /* it runs SQL that is made at run time, which may read any table */
    Ddl ddl;
} Effect;

typedef struct Word {
    const char *name;
    Effect effects[USE_COUNT];
    List referenced; /* the columns whose update cascades */
    bool is_stream_table;
    bool is_bare; /* USE_NAME may have an effect */

    /* A statement that writes to a table of this name can be made to log keys if there are any. */
    List key;       /* the names of the primary key's columns */
    bool key_moves; /* an update can change it without naming it */
    List blind;     /* logins that can become a role that may write there, and may not read */
} Word;

/* A stream table whose reads may wait or fail. */
typedef struct Landmark {
    const char *oid;
    const char *name;
    int slot;
} Landmark;

typedef struct Atlas {
    atomic_int holders;
    Arena *arena;
    unsigned long hash; /* of all that it was made from */
    List words;         /* in order of name */
    List landmarks;
    Effect anything;
    bool has_bare_words;
    bool rewrites; /* some word has a key */
    Tables all;
    Tables tended;    /* those that reads wait for, unless they cannot be refreshed */
    Tables immediate; /* those of them that writers maintain */
    Tables unaided;   /* and that have no ancestor for the scheduler to refresh */
    Tables unready;   /* those whose sources are unknown until they, or an ancestor, are compiled */
    Tables by_proxy;  /* those that follow, directly or not, a source captured by the proxy */
} Atlas;

typedef struct Agenda Agenda;

/* NULL on failure. The caller is its one holder. */
Atlas *atlas_load(Db *db, const Agenda *agenda);

/* Both take NULL. The last release frees it. */
Atlas *atlas_hold(Atlas *atlas);
void atlas_release(Atlas *atlas);

/* The OIDs of the landmarks among `tables`. It takes a NULL atlas. */
List atlas_oids(Arena *arena, const Atlas *atlas, const Tables *tables);

/* NULL if there is none. */
const Landmark *atlas_find_landmark(const Atlas *atlas, const char *oid);

/* Each returns NULL for a name that leads to no stream table. */
const Word *atlas_find(const Atlas *atlas, const char *name);
/* Unless `exact`, the token's bytes beyond ASCII are in another encoding, and match any such. */
const Word *atlas_find_token(const Atlas *atlas, Token token, bool exact);

#endif
