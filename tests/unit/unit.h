/* cmocka, and a fresh arena and error for each test. */
#ifndef TESTS_UNIT_UNIT_H
#define TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A string literal that may hold zero bytes, as a pointer and a length. */
#define BYTES(literal) (literal), sizeof(literal) - 1

#define TEST(name) static void name(void **state __attribute__((unused)))
#define RUN(name) cmocka_unit_test_setup_teardown(name, unit_start, unit_end)

static Arena *arena;
static Error *error;

static int
unit_start(void **state __attribute__((unused)))
{
    arena = arena_new();
    error = arena_make(arena, Error);
    error->arena = arena;
    return 0;
}

static int
unit_end(void **state __attribute__((unused)))
{
    arena_free(arena);
    return 0;
}

static inline void
assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text ? text : "NULL");
}

#endif
