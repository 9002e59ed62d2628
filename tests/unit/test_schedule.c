/* Cron lines, and the gaps between refreshes. */
#include <math.h>
#include <time.h>

#include "dvm/commands/parameters.h"
#include "dvm/commands/schedule.h"
#include "tests/unit/unit.h"

#define MOMENT "%Y-%m-%d %H:%M"

static const char *
next_after(const char *schedule, const char *last)
{
    struct tm parts = {0};
    assert_non_null(strptime(last, MOMENT, &parts));
    double next = schedule_next(schedule, (double)timegm(&parts));
    if (isinf(next))
        return "never";
    char text[32];
    (void)strftime(text, sizeof text, MOMENT, gmtime_r(&(time_t){(time_t)next}, &parts));
    return arena_strdup(arena, text);
}

TEST(cron_line_gives_its_next_minute)
{
    static const char wednesday[] = "2025-01-01 10:30";
    static const char *const cases[][2] = {
        {"* * * * *", "2025-01-01 10:31"},
        {"30 10 * * *", "2025-01-02 10:30"},
        {"*/20 9-17 * * mon-fri", "2025-01-01 10:40"},
        {"5/20 * * * *", "2025-01-01 10:45"},
        {"0\t8,20  ? * ?", "2025-01-01 20:00"},
        {"0 0 * * 0", "2025-01-05 00:00"},
        {"0 0 * * 7", "2025-01-05 00:00"},
        {"0 0 * * Sat-Sun", "2025-01-04 00:00"},
        {"0 0 * MARCH monday", "2025-03-03 00:00"},
        {"0 0 31 2-4 *", "2025-03-31 00:00"},
        {"@hourly", "2025-01-01 11:00"},
        {"@Midnight", "2025-01-02 00:00"},
        {"@annually", "2026-01-01 00:00"},
        {"90m", "2025-01-01 12:00"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(next_after(cases[i][0], wednesday), cases[i][1]);
}

TEST(either_kind_of_day_is_enough_unless_one_starts_with_a_star)
{
    assert_string_equal(next_after("0 0 13 * fri", "2025-01-01 00:00"), "2025-01-03 00:00");
    assert_string_equal(next_after("0 0 13 * fri", "2025-01-10 00:00"), "2025-01-13 00:00");
    assert_string_equal(next_after("0 0 */2 * fri", "2025-01-03 00:00"), "2025-01-17 00:00");
}

TEST(leap_day_is_found_across_a_century)
{
    assert_string_equal(next_after("0 0 29 2 *", "2096-02-29 00:00"), "2104-02-29 00:00");
}

TEST(bad_line_is_never_due)
{
    static const char *const lines[] = {
        "",           "* * * *",     "* * * * * *", "60 * * * *",  "* 24 * * *", "* * 0 * *",
        "* * * 13 *", "* * * * 8",   "5-1 * * * *", "*/0 * * * *", "1, * * * *", "1- * * * *",
        "0 0 30 2 *", "jan * * * *", "@reboot",     "manual",
    };
    for (size_t i = 0; i < COUNT(lines); i++)
        assert_string_equal(next_after(lines[i], "2025-01-01 00:00"), "never");
}

TEST(period_is_the_shortest_or_longest_gap)
{
    assert_true(schedule_period("0 9,17 * * mon-fri", fmin) == 8 * 3600);
    assert_true(schedule_period("0 9,17 * * mon-fri", fmax) == 64 * 3600);
    assert_true(schedule_period("@monthly", fmin) == 28 * 86400);
    assert_true(schedule_period("30s", fmax) == 30);
    assert_true(schedule_period("continuous", fmin) == 0);
    assert_true(isinf(schedule_period("manual", fmin)));
}

TEST(max_wait_is_a_duration_or_milliseconds)
{
    static const struct {
        const char *text;
        double seconds;
    } valid[] = {{"250", 0.25}, {"0", 0}, {"0s", 0}, {"0 ms", 0}, {"1min", 60}, {"0.5s", 0.5}};
    static const char *const invalid[] = {"",        ".",   "1.2.3", "-1",
                                          "0 sheep", "1e3", "soon",  "99999999999999999999999"};
    double seconds = 0;
    for (size_t i = 0; i < COUNT(valid); i++) {
        assert_true(parameters_read_max_wait(valid[i].text, &seconds, error));
        assert_true(seconds == valid[i].seconds);
    }
    for (size_t i = 0; i < COUNT(invalid); i++)
        assert_false(parameters_read_max_wait(invalid[i], &seconds, error));
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(cron_line_gives_its_next_minute),
        RUN(either_kind_of_day_is_enough_unless_one_starts_with_a_star),
        RUN(leap_day_is_found_across_a_century),
        RUN(bad_line_is_never_due),
        RUN(period_is_the_shortest_or_longest_gap),
        RUN(max_wait_is_a_duration_or_milliseconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
