/*
 * Finds the names by which SQL may reach tables and functions, from the words around them. It takes
 * a client's statement or a function's body, and errs towards finding too many.
 */
#ifndef DVM_REFRESH_MENTIONS_H
#define DVM_REFRESH_MENTIONS_H

#include "base/lexer.h"

/* The letters stand for these in atlas_facts.sql. */
#define USE_LETTERS "rciukd"
typedef enum {
    USE_READ,
    USE_CALL,
    USE_INSERT,
    USE_UPDATE,
    USE_REKEY, /* an update that may change what a foreign key refers to */
    USE_DELETE,
    USE_COUNT,
    USE_ANYTHING = USE_COUNT, /* a name in Unicode escapes */
    USE_EXECUTE,              /* with the token after that word */
    USE_SETTING,              /* a call of set_config() */
} Use;

/* `name` is the last part of a qualified name. */
typedef void MentionVisitor(void *context, Token name, Use use);

void mentions_find(Lexer lexer, MentionVisitor *visit, void *context);

#endif
