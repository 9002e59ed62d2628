/* Says what a client's statement is, from its first words. Every part of the proxy asks here. */
#ifndef PROXY_DML_CLASSIFIER_H
#define PROXY_DML_CLASSIFIER_H

#include "dvm/commands/statement.h"

/* What it may do. */
typedef enum {
    VERB_QUERY,
    VERB_WRITE, /* INSERT, UPDATE or DELETE, or WITH */
    VERB_RUN,   /* anything else that may read or write rows */
    VERB_DEFINE,
    VERB_PREPARE,
    /* These take no snapshot. */
    VERB_DEALLOCATE, /* or DISCARD */
    VERB_BEGIN,
    VERB_END,
    VERB_QUIET,
} Verb;

/* What it does to a transaction block. */
typedef enum {
    CONTROL_NONE,
    CONTROL_BEGIN,
    CONTROL_COMMIT,
    CONTROL_ROLLBACK,
    CONTROL_NEEDS_BLOCK, /* savepoints and chains, which only an explicit block allows */
} Control;

/* Its first word, where something depends on that. */
typedef enum {
    KEYWORD_OTHER,
    KEYWORD_ALTER,
    KEYWORD_COMMIT, /* or END */
    KEYWORD_CREATE,
    KEYWORD_DEALLOCATE,
    KEYWORD_DISCARD,
    KEYWORD_DO,
    KEYWORD_DROP,
    KEYWORD_GRANT, /* or REVOKE */
    KEYWORD_LOCK,
    KEYWORD_PREPARE,
    KEYWORD_REASSIGN,
    KEYWORD_REFRESH,
    KEYWORD_RESET,
    KEYWORD_ROLLBACK,  /* or ABORT */
    KEYWORD_SAVEPOINT, /* or RELEASE */
    KEYWORD_SET,
    KEYWORD_TRUNCATE,
} Keyword;

typedef struct Classification {
    Verb verb;
    Control control;
    Keyword keyword;
    StatementKind command; /* which stream table statement it is, if any */
    bool chains;           /* it ends a transaction and starts another like it */
    bool alters_roles;     /* CREATE ROLE, ALTER ROLE, or a GRANT or REVOKE of a role */
} Classification;

/* Takes one statement, and allocates nothing. */
Classification classify(const char *text, size_t length);

#endif
