/* The INI file. */
#include <sys/mman.h>
#include <unistd.h>

#include "conf/file.h"
#include "tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("settings", 0);
    assert(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    Error error = {.arena = arena_new()};
    const char *path = arena_printf(error.arena, "/proc/self/fd/%d", fd);
    Settings settings = {0};
    if (!file_load(&settings, path, &error)) {
        fuzz_check_error(&error);
        assert(strstr(error.message, path));
    }
    arena_free(error.arena);
    close(fd);
    return 0;
}
