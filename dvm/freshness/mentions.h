/*
 * Finds the names by which SQL may reach tables and functions, from the words around them. It takes
 * a client's statement or a function's body, and errs towards finding too many.
 */
#ifndef DVM_FRESHNESS_MENTIONS_H
#define DVM_FRESHNESS_MENTIONS_H

#include "base/lexer.h"

/* The letters stand for these in dependency_facts.sql. */
#define USE_LETTERS "rcniukd"
typedef enum {
    USE_READ,
    USE_CALL,
    USE_NAME, /* anywhere: an operator, a type, or a function that is written like a column */
    USE_INSERT,
    USE_UPDATE,
    USE_REKEY, /* an update that may change what a foreign key refers to */
    USE_DELETE,
    USE_COUNT,
    USE_ANYTHING = USE_COUNT, /* a name in Unicode escapes */
    USE_EXECUTE,              /* with the token after that word */
    USE_SETTING,              /* a call of set_config() */
    USE_QUOTED,               /* a string that holds only this name */
} Use;

/* `name` is the last part of a qualified name. */
typedef void MentionVisitor(void *context, Token name, Use use);

void mentions_find(Lexer lexer, MentionVisitor *visit, void *context);

/* Whether a name that follows this token may be that of a table which is read. */
bool mentions_precedes_table(Token token);

/* Visits every name and operator, with USE_NAME. */
void mentions_find_all(Lexer lexer, MentionVisitor *visit, void *context);

/* Takes each string for SQL that may be run, or for the name of a table. */
void mentions_find_quoted(Lexer lexer, MentionVisitor *visit, void *context);

/* The text between a string's quotes. */
Lexer mentions_open_string(Token string);

typedef enum {
    DDL_NONE,
    DDL_PLAIN,
    DDL_UNSETTLING, /* it may change which names lead to stream tables, or who may use them */
} Ddl;

/* The DDL that a body may run, from its code or from its strings. */
Ddl mentions_find_ddl(Lexer lexer);

#endif
