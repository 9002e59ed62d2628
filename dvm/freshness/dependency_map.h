/*
 * What each name in a database has to do with its stream tables, through views, functions,
 * triggers, policies and the like. Schemas are ignored, so that it holds under any search_path.
 * Names are in the server's encoding. Once built it never changes, and any thread may read it.
 */
#ifndef DVM_FRESHNESS_DEPENDENCY_MAP_H
#define DVM_FRESHNESS_DEPENDENCY_MAP_H

#include <stdatomic.h>

#include "base/list.h"
#include "dvm/db/db.h"
#include "dvm/freshness/mentions.h"
#include "dvm/freshness/tables.h"

/* What one use of a name may do. Each set may be NULL. */
typedef struct Effect {
    Tables *reads;
    Tables *writes;     /* the stream tables that it may leave behind */
    Tables *keyed;      /* those that miss the write unless the statement logs its keys */
    Tables *uncaptured; /* and those that miss it anyway */

    /*
     * A write has none of these from its triggers, so that it neither fails nor waits on a guess.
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
typedef struct MappedTable {
    const char *oid;
    const char *name;
    int slot;
} MappedTable;

typedef struct DependencyMap {
    atomic_int holders;
    Arena *arena;
    unsigned long hash; /* of all that it was made from */
    List words;         /* in order of name */
    List tables;
    Effect anything;
    bool has_bare_words;
    bool rewrites; /* some word has a key */
    Tables all;
    Tables refreshed;      /* those that reads wait for, unless they cannot be refreshed */
    Tables immediate;      /* those of them that writers maintain */
    Tables self_contained; /* and that have no ancestor for the scheduler to refresh */
    Tables unready;  /* those whose sources are unknown until they, or an ancestor, are compiled */
    Tables by_proxy; /* those that follow, directly or not, a source captured by the proxy */
} DependencyMap;

/* What the map needs to know of a stream table. */
typedef struct MapSubject {
    const char *oid;
    const char *name;  /* qualified */
    const char *title; /* and not */
    int slot;
    bool awaited; /* reads of it wait */
    bool immediate;
    bool compiled;
    bool broken;
    bool frozen; /* it, or something that it reads, is suspended or cannot be refreshed */
    bool has_ancestors;
    const Tables *followers; /* itself, and all that a change to it changes */
} MapSubject;

/* `subjects` are in order of OID. NULL on failure. The caller is its one holder. */
DependencyMap *dependency_map_load(Db *db, const List *subjects);

/* Both take NULL. The last release frees it. */
DependencyMap *dependency_map_hold(DependencyMap *map);
void dependency_map_release(DependencyMap *map);

/* The OIDs of `tables`. It takes a NULL map. */
List dependency_map_oids(Arena *arena, const DependencyMap *map, const Tables *tables);

/* NULL if there is none. */
const MappedTable *dependency_map_find_table(const DependencyMap *map, const char *oid);

/* Each returns NULL for a name that leads to no stream table. */
const Word *dependency_map_find(const DependencyMap *map, const char *name);
/* Unless `exact`, the token's bytes beyond ASCII are in another encoding, and match any such. */
const Word *dependency_map_find_token(const DependencyMap *map, Token token, bool exact);

#endif
