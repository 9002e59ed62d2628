/* What the libFuzzer targets share. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to its first zero byte, on the heap so that ASan sees a read past its end. */
static inline char *
fuzz_text(const uint8_t *data, size_t size)
{
    return memory_checked(strndup((const char *)data, size));
}

static inline void
fuzz_check_error(const Error *error)
{
    assert(error->message && *error->message && strlen(error->sqlstate) == 5);
}

#endif
