/* The INI file. */
#include <stdio.h>
#include <unistd.h>

#include "conf/file.h"
#include "tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = memory_checked(tmpfile());
    int fd = fileno(file);
    assert(pwrite(fd, data, size, 0) == (ssize_t)size);
    Error error = {.arena = arena_new()};
    const char *path = arena_printf(error.arena, "/dev/fd/%d", fd);
    Settings settings = {0};
    if (!file_load(&settings, path, &error)) {
        fuzz_check_error(&error);
        assert(strstr(error.message, path));
    }
    arena_free(error.arena);
    (void)fclose(file);
    return 0;
}
