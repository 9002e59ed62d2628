/* Errors in PostgreSQL's shape, so that any of them can be sent to a client. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdbool.h>

#include "base/arena.h"

#define SQLSTATE_CONNECTION_FAILURE "08006"
#define SQLSTATE_FEATURE_NOT_SUPPORTED "0A000"
#define SQLSTATE_INVALID_PARAMETER_VALUE "22023"
#define SQLSTATE_ACTIVE_TRANSACTION "25001"
#define SQLSTATE_DEPENDENT_OBJECTS "2BP01"
#define SQLSTATE_INVALID_SCHEMA_NAME "3F000"
#define SQLSTATE_SERIALIZATION_FAILURE "40001"
#define SQLSTATE_DEADLOCK_DETECTED "40P01"
#define SQLSTATE_INSUFFICIENT_PRIVILEGE "42501"
#define SQLSTATE_SYNTAX_ERROR "42601"
#define SQLSTATE_WRONG_OBJECT_TYPE "42809"
#define SQLSTATE_UNDEFINED_FUNCTION "42883"
#define SQLSTATE_UNDEFINED_TABLE "42P01"
#define SQLSTATE_DUPLICATE_TABLE "42P07"
#define SQLSTATE_PROGRAM_LIMIT_EXCEEDED "54000"
#define SQLSTATE_STATEMENT_TOO_COMPLEX "54001"
#define SQLSTATE_NOT_IN_PREREQUISITE_STATE "55000"
#define SQLSTATE_OBJECT_IN_USE "55006"
#define SQLSTATE_LOCK_NOT_AVAILABLE "55P03"
#define SQLSTATE_QUERY_CANCELED "57014"
#define SQLSTATE_CONFIGURATION "F0000"

/* Start one as `Error error = {.arena = arena}`. Its texts live in that arena. */
typedef struct Error {
    Arena *arena;
    const char *sqlstate;
    const char *message;
    const char *detail; /* or NULL */
    const char *hint;   /* or NULL */
    int position;       /* in characters, from 1; 0 for none */
} Error;

/* Each returns false, so that a failing function can end with `return error_set(...)`. */
bool error_set(Error *error, const char *sqlstate, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool error_detail(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool error_hint(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

bool error_is(const Error *error, const char *sqlstate);

#endif
