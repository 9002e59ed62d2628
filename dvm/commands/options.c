/* The options of a stream table. */
#include "dvm/commands/options.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "dvm/commands/schedule.h"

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
static const Choice refresh_modes[] = {
    {"auto", "auto"}, {"differential", "differential"}, {"incremental", "differential"},
    {"full", "full"}, {"immediate", "immediate"},       {NULL, NULL}};
static const Choice captures[] = {{"trigger", "trigger"}, {"proxy", "proxy"}, {NULL, NULL}};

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

bool
options_set(Options *options, const char *name, const char *value, Error *error)
{
    value = text_trimmed(error->arena, value);
    if (strcasecmp(name, "schedule") == 0 || strcasecmp(name, "target_lag") == 0) {
        if (isinf(schedule_next(value, 0)))
            return choose(schedules, value, &options->schedule) ||
                   bad_value(
                       error, name, value,
                       "'continuous', 'manual', a duration of up to a year such as '30s',"
                       " '1h30m' or '5 minutes', or a cron line such as '*/15 9-17 * * mon-fri'");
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

bool
options_reset(Options *options, const char *name, const Options *defaults, Error *error)
{
    return options_set(options, name,
                       strcasecmp(name, "capture") == 0        ? defaults->capture
                       : strcasecmp(name, "refresh_mode") == 0 ? defaults->refresh_mode
                                                               : defaults->schedule,
                       error);
}

bool
options_boolean(const char *name, const char *value, bool *result, Error *error)
{
    value = text_trimmed(error->arena, value);
    int index = text_find_any_case("false true off on no yes 0 1 f t", value, strlen(value));
    *result = index % 2 == 1;
    return index >= 0 || bad_value(error, name, value, "true or false");
}
