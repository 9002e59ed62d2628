/*
 * In the extended protocol the server is given a placeholder in place of a stream table statement.
 * So it owns names, portals, Describe and failed transactions as for any statement. When executed,
 * a placeholder sends back the statement's text: in a notice, or as a row if it has columns.
 */
#ifndef PROXY_SESSION_PLACEHOLDER_H
#define PROXY_SESSION_PLACEHOLDER_H

#include "dvm/commands/statement.h"
#include "protocol/wire.h"

/* A session's secret, so that no other notice or row passes for a placeholder's. */
typedef struct PlaceholderToken {
    char digits[33];
} PlaceholderToken;

PlaceholderToken placeholder_token(void);

const char *placeholder_sql(Arena *arena, const PlaceholderToken *token, StatementKind kind,
                            const char *text);

/* The statement that a whole notice or row carries, or NULL if it is no placeholder's. */
const char *placeholder_read(Arena *arena, const PlaceholderToken *token, const Message *reply);

/* The names of a statement's columns, ended by NULL, or NULL if it returns no rows. */
const char *const *placeholder_columns(StatementKind kind);

/* A client's text as digits, which mean the same in every encoding. There must be some. */
const char *placeholder_hex(Arena *arena, const char *bytes, size_t length);

#endif
