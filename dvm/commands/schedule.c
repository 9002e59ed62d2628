/* Schedules by the clock. */
#include "dvm/commands/schedule.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/text.h"

enum {
    MINUTE = 60,
    DAY = 86400,
    MOST_GAPS = 8 * 24 * 60,
    LEAP_DAY_GAP = 8 * 366 /* days */
};

static const double LONGEST_SCHEDULE = 366.0 * DAY;

typedef struct Field {
    int least, most;
    const char *names; /* three letters for each value, or NULL */
} Field;

/* A bit for each value that matches. */
typedef struct Cron {
    uint64_t minutes, hours, days, months, weekdays;
    bool either_day; /* both kinds of day are restricted, and then one match is enough */
} Cron;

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
        if (text_find_any_case(units[i].spellings, word, length) >= 0)
            return units[i].seconds;
    return 0;
}

static bool
read_duration(const char *text, double *seconds)
{
    *seconds = 0;
    text += strspn(text, " \t");
    do {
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
        text += strspn(text, " \t,");
    } while (*text);
    return *seconds <= LONGEST_SCHEDULE;
}

bool
schedule_duration(const char *text, double *seconds)
{
    return read_duration(text, seconds) && *seconds > 0;
}

bool
schedule_timeout(const char *text, double *seconds)
{
    if (text[strspn(text, "0123456789.")])
        return read_duration(text, seconds);
    char *end = NULL;
    *seconds = strtod(text, &end) / 1000;
    return end != text && !*end && *seconds <= LONGEST_SCHEDULE;
}

static bool
read_value(const char **text, Field field, int *value)
{
    for (size_t i = 0; field.names && field.names[i]; i += 3) {
        if (strncasecmp(*text, field.names + i, 3) == 0) {
            *value = field.least + (int)i / 3;
            while (isalpha((unsigned char)**text))
                ++*text;
            return true;
        }
    }
    size_t digits = strspn(*text, "0123456789");
    if (digits < 1 || digits > 2)
        return false;
    *value = (int)strtol(*text, NULL, 10);
    *text += digits;
    return *value >= field.least && *value <= field.most;
}

static bool
skip(const char **text, char symbol)
{
    bool found = **text == symbol;
    *text += found;
    return found;
}

static bool
read_field(const char **text, Field field, uint64_t *bits)
{
    do {
        int first = field.least;
        int last = field.most;
        int step = 1;
        if (!skip(text, '*') && !skip(text, '?')) {
            if (!read_value(text, field, &first))
                return false;
            last = **text == '/' ? field.most : first;
            if (skip(text, '-') && !read_value(text, field, &last))
                return false;
        }
        if (field.most == 7 && last == 0 && first > 0) /* as in fri-sun */
            last = 7;
        if (first < 0 || last < first ||
            (skip(text, '/') && !read_value(text, (Field){1, 99, NULL}, &step)))
            return false;
        for (int value = first; value <= last; value += step)
            *bits |= 1ULL << value;
    } while (skip(text, ','));
    size_t blanks = strspn(*text, " \t");
    *text += blanks;
    return blanks || !**text;
}

static bool
read_cron(const char *text, Cron *cron)
{
    static const char *const nicknames[][2] = {
        {"@hourly", "0 * * * *"},  {"@daily @midnight", "0 0 * * *"},  {"@weekly", "0 0 * * 0"},
        {"@monthly", "0 0 1 * *"}, {"@yearly @annually", "0 0 1 1 *"},
    };
    for (size_t i = 0; i < sizeof nicknames / sizeof *nicknames; i++)
        if (text_find_any_case(nicknames[i][0], text, strlen(text)) >= 0)
            text = nicknames[i][1];
    *cron = (Cron){0};
    if (!read_field(&text, (Field){0, 59, NULL}, &cron->minutes) ||
        !read_field(&text, (Field){0, 23, NULL}, &cron->hours))
        return false;
    cron->either_day = !strchr("*?", *text);
    if (!read_field(&text, (Field){1, 31, NULL}, &cron->days) ||
        !read_field(&text, (Field){1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"}, &cron->months))
        return false;
    cron->either_day &= !strchr("*?", *text);
    bool whole =
        read_field(&text, (Field){0, 7, "sunmontuewedthufrisat"}, &cron->weekdays) && !*text;
    cron->weekdays |= cron->weekdays >> 7;
    return whole;
}

static double
cron_next(const Cron *cron, double last)
{
    time_t moment = ((time_t)last / MINUTE + 1) * MINUTE;
    while ((double)moment < last + (double)LEAP_DAY_GAP * DAY) {
        struct tm parts;
        gmtime_r(&moment, &parts);
        int days =
            (int)(cron->days >> parts.tm_mday & 1) + (int)(cron->weekdays >> parts.tm_wday & 1);
        if (!(cron->months >> (parts.tm_mon + 1) & 1) || days < (cron->either_day ? 1 : 2))
            moment = (moment / DAY + 1) * DAY;
        else if (cron->hours >> parts.tm_hour & cron->minutes >> parts.tm_min & 1)
            return (double)moment;
        else
            moment += MINUTE;
    }
    return INFINITY;
}

double
schedule_next(const char *schedule, double last)
{
    double seconds = 0;
    Cron cron;
    if (schedule_duration(schedule, &seconds))
        return last + seconds;
    return read_cron(schedule, &cron) ? cron_next(&cron, last) : INFINITY;
}

double
schedule_period(const char *schedule, double (*pick)(double, double))
{
    double period = NAN;
    double first = schedule_next(schedule, 0);
    double last = first;
    for (int i = 0; !isinf(last) && (i < 13 || (i < MOST_GAPS && last < first + 8 * DAY)); i++) {
        double next = schedule_next(schedule, last);
        period = pick(period, next - last);
        last = next;
    }
    return !isnan(period) ? period : strcmp(schedule, "continuous") == 0 ? 0 : INFINITY;
}
