/* The psql script that replaces materialized views with stream tables, and goes back. */
#ifndef CLI_CONVERSION_H
#define CLI_CONVERSION_H

#include "base/list.h"
#include "dvm/commands/options.h"
#include "dvm/db/db.h"

typedef struct View {
    const char *oid;
    const char *name;    /* quoted and qualified */
    const char *owner;   /* not quoted */
    const char *columns; /* in parentheses */
    const char *query;
    bool populated;
    List parents;         /* of View: those that its query names */
    List unwatched;       /* of View: those that it reads, and on which its owner lacks TRIGGER */
    const char *obstacle; /* why it is not converted, or NULL */
    const char *grant;    /* what the service role needs first, or NULL */
    DbRows plan;          /* from EXPLAIN */
} View;

/* What follows the name in the CREATE STREAM TABLE that replaces a view. */
const char *conversion_definition(Arena *arena, const View *view, const Options *options);

/* `views` are in dependency order. `db` must be inside subcommand_begin. NULL on failure. */
const char *conversion_script(Db *db, const List *views, const Options *options);

/* Any text as a comment, with `indent` after the dashes of each line. */
const char *conversion_comment(Arena *arena, const char *indent, const char *text);

#endif
