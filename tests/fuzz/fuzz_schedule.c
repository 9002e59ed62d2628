/* Schedules and the other option values. */
#include "dvm/commands/options.h"
#include "dvm/commands/schedule.h"
#include "tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    Error error = {.arena = arena_new()};
    double seconds = 0;
    bool is_duration = schedule_duration(text, &seconds);
    assert(!is_duration || (seconds > 0 && seconds <= 366 * 86400.0));
    assert(schedule_next(text, 1.8e9) >= 1.8e9);

    /* What is stored must be taken again, as it is read back from the catalog. */
    Options options = options_default;
    if (options_set(&options, "schedule", text, &error)) {
        const char *stored = options.schedule;
        assert(options_set(&options, "schedule", stored, &error));
        assert(strcmp(options.schedule, stored) == 0);
    } else {
        assert(!is_duration);
        fuzz_check_error(&error);
    }
    arena_free(error.arena);
    free(text);
    return 0;
}
