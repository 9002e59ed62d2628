/* The options of a stream table. */
#include "dvm/commands/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const double LONGEST_SCHEDULE = 366.0 * 24 * 3600;

const Options options_default = {
    .schedule = "continuous",
    .refresh_mode = "auto",
    .capture = "trigger",
};

typedef struct Choice {
    const char *word;
    const char *meaning;
} Choice;

static const Choice schedules[] = {
    {"continuous", "continuous"}, {"manual", "manual"}, {"downstream", "manual"}, {NULL, NULL}};
static const Choice refresh_modes[] = {{"auto", "auto"},
                                       {"differential", "differential"},
                                       {"incremental", "differential"},
                                       {"full", "full"},
{"immediate", "immediate"},
                                       {NULL, NULL}};
static const Choice captures[] = {{"trigger", "trigger"}, {"proxy", "proxy"}, {NULL, NULL}};

/* Whether the first `length` bytes of `word` are one of the space-separated `spellings`. */
static bool
spelled(const char *spellings, const char *word, size_t length)
{
    for (const char *s = spellings; *s; s += strspn(s, " ")) {
        size_t size = strcspn(s, " ");
        if (size == length && strncasecmp(s, word, length) == 0)
            return true;
        s += size;
    }
    return false;
}

static double
unit_seconds(const char *word, size_t length)
{
    static const struct {
        const char *spellings;
        double seconds;
    } units[] = {
        {"ms msec msecs millisecond milliseconds", 0.001},
        {"s sec secs second seconds", 1},
        {"m min mins minute minutes", 60},
        {"h hr hrs hour hours", 3600},
        {"d day days", 86400},
        {"w week weeks", 604800},
    };
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (spelled(units[i].spellings, word, length))
            return units[i].seconds;
    return 0;
}

bool
options_duration(const char *text, double *seconds)
{
    *seconds = 0;
    for (text += strspn(text, " \t"); *text; text += strspn(text, " \t,")) {
        char *end = NULL;
        double amount = strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789."))
            return false;
        const char *word = end + strspn(end, " \t");
        for (text = word; isalpha((unsigned char)*text);)
            text++;
        double unit = unit_seconds(word, (size_t)(text - word));
        if (unit == 0)
            return false;
        *seconds += amount * unit;
    }
    return *seconds > 0 && *seconds <= LONGEST_SCHEDULE;
}

static bool
choose(const Choice *choices, const char *value, const char **chosen)
{
    for (; choices->word; choices++) {
        if (strcasecmp(choices->word, value) == 0) {
            *chosen = choices->meaning;
            return true;
        }
    }
    return false;
}

static bool
bad_value(Error *error, const char *name, const char *value, const char *valid)
{
    error_set(error, SQLSTATE_INVALID_PARAMETER_VALUE, "invalid value for option \"%s\": \"%s\"",
              name, value);
    return error_hint(error, "Use %s.", valid);
}

static const char *
trimmed(Arena *arena, const char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    return arena_strndup(arena, text, length);
}

bool
options_set(Options *options, const char *name, const char *value, Error *error)
{
    value = trimmed(error->arena, value);
    if (spelled("schedule target_lag", name, strlen(name))) {
        double seconds = 0;
        if (!options_duration(value, &seconds))
            return choose(schedules, value, &options->schedule) ||
                   bad_value(error, name, value,
                             "'continuous', 'manual', or a duration of up to a year such as"
                             " '30s', '1h30m' or '5 minutes'");
        options->schedule = value;
        return true;
    }
    if (strcasecmp(name, "refresh_mode") == 0)
        return choose(refresh_modes, value, &options->refresh_mode) ||
               bad_value(error, name, value, "'auto', 'differential', 'full' or 'immediate'");
    if (strcasecmp(name, "capture") == 0)
        return choose(captures, value, &options->capture) ||
               bad_value(error, name, value, "'trigger' or 'proxy'");
    error_set(error, SQLSTATE_INVALID_PARAMETER_VALUE, "unrecognized stream table option \"%s\"",
              name);
    return error_hint(error, "The options are schedule, refresh_mode and capture.");
}
