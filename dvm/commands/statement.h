/* The grammar of the stream table statements. */
#ifndef DVM_COMMANDS_STATEMENT_H
#define DVM_COMMANDS_STATEMENT_H

#include "base/error.h"
#include "base/list.h"
#include "dvm/commands/options.h"

typedef enum {
    STATEMENT_NONE, /* not ours */
    STATEMENT_CREATE,
    STATEMENT_REFRESH,
    STATEMENT_REFRESH_VIEW, /* of a materialized view, which may be a stream table by now */
    STATEMENT_ALTER,
    STATEMENT_SUBSCRIBE,
    STATEMENT_DROP,
    STATEMENT_DROP_OWNED, /* the server's own, for which Freshet lets go of the roles first */
    STATEMENT_DROP_ROLE,
    STATEMENT_SHOW,
    STATEMENT_EXPLAIN,
    STATEMENT_EXPLAIN_CREATE,
    STATEMENT_VERIFY,
    STATEMENT_SHOW_CONSISTENCY,
    STATEMENT_SHOW_MAX_WAIT,
    STATEMENT_BAD_SET, /* of one of those two, to a value that it does not take */
} StatementKind;

typedef enum {
    ALTER_OPTIONS,
    ALTER_SUSPEND,
    ALTER_RESUME,
    ALTER_RENAME,
    ALTER_SCHEMA,
    ALTER_OWNER,
} Alteration;

typedef struct TableName {
    const char *schema; /* or NULL */
    const char *name;
} TableName;

typedef struct Statement {
    StatementKind kind;
    List tables;     /* of TableName; only DROP has several */
    List full_names; /* those of them that have a database too, quoted and whole */
    List roles;      /* an SQL expression for the name of each */
    bool if_clause;  /* IF NOT EXISTS, or IF EXISTS */
    bool full;       /* REFRESH ... FULL */
    bool cascade;    /* DROP ... CASCADE */
    bool analyze;    /* EXPLAIN ANALYZE */
    bool verbose;    /* EXPLAIN VERBOSE */

    bool replaces; /* CREATE OR REPLACE */
    bool snapshot; /* SUBSCRIBE */

    Alteration alteration;
    const char *argument; /* a name; of an owner, an SQL expression */
    Options options;      /* ALTER leaves those that it does not name NULL */

    /* CREATE and EXPLAIN CREATE */
    List columns;
    const char *query;  /* in the user's own text */
    int query_position; /* the characters of the statement that come before the query */
    bool with_data;
} Statement;

/* How the client's text is to be read. */
typedef struct Dialect {
    bool utf8;              /* client_encoding is UTF8, so positions count its characters */
    bool backslash_escapes; /* standard_conforming_strings is off */
} Dialect;

/* The characters in `length` bytes of the client's text. */
int dialect_characters(Dialect dialect, const char *text, size_t length);

/* Looks only at the first few words of one statement, and allocates nothing. */
StatementKind statement_classify(const char *text, size_t length);

/* Parses one statement, which may end with a semicolon. The result lives in error->arena. */
bool statement_parse(const char *text, Dialect dialect, const Options *defaults,
                     Statement *statement, Error *error);

#endif
