/* Asks the server what a stream table's query reads and calls, and for its canonical text. */
#ifndef DVM_SQL_INVENTORY_H
#define DVM_SQL_INVENTORY_H

#include "dvm/db/db.h"
#include "dvm/sql/reader.h"

typedef struct Inventory {
    Glossary glossary;
    Relation *query;          /* the stream table's own view */
    const char *obstacle;     /* why its changes cannot all be captured, or NULL */
    const char *privilege;    /* one that capture lacks, as GRANT would name it; or NULL */
    const char *path;         /* the search_path under which its canonical text is read */
    const char *money_locale; /* and the lc_monetary */
    const char *own_parsing; /* why it needs settings under which our SQL cannot be read, or NULL */
    const char *disabled_passes; /* the setting of that name, or NULL */
    bool uses_clock;
    bool tells_row_types; /* it might notice if a row had another type with the same fields */
    bool searches_text;
    bool parses_dates;
    List date_types; /* each as schema.name: those that are not built in, and hold a date or time */
    bool reads_foreign;
    bool recurses;
    bool has_shielding_view; /* one that shows rows which its reader could not select */
    bool inexact_text;       /* it uses a nondeterministic collation */
    bool adds_floats; /* it has an aggregate whose rounding depends on the order of the rows */
    List risks;       /* names in freshet.risks */
    List routines;    /* OIDs of those that are not built in */
    List types;
    List collations;
} Inventory;

/* `view` and `entry`, the function that holds the creator's settings, are qualified names. */
bool inventory_take(Db *db, const char *view, const char *entry, const char *capture,
                    bool immediate, Inventory *inventory) DB_CHECKED;

/*
 * Sets `text` to the canonical text of a relation, or else `problem` if the server cannot give that
 * back faithfully. `scratch` is a name that is not in use.
 */
bool inventory_read_text(Db *db, const Inventory *inventory, const char *relation,
                         const char *scratch, const char **text, const char **problem) DB_CHECKED;

/* The same for every definition that is still empty. */
bool inventory_read_texts(Db *db, Inventory *inventory, const char *scratch,
                          const char **problem) DB_CHECKED;

#endif
