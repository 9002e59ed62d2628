"""Rows that enter and leave with no write."""

import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import wait_until


@pytest.fixture
def events(streams):
    streams.run("CREATE TABLE events (id int PRIMARY KEY, at timestamptz, until timestamptz)")
    return streams


def ids(streams):
    return [number for (number,) in streams.run("SELECT id FROM result ORDER BY 1")]


def is_exact_as_of(streams):
    """Whether the table is its query's answer at the instant that data_as_of names."""
    with streams.connection.transaction():
        streams.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        instant = f"'{streams.about('data_as_of', 'result')}'::timestamptz"
        query = streams.queries["result"].replace("now()", instant)
        return streams.difference("result", query) is None


@pytest.mark.parametrize("condition", [
    "now() BETWEEN at AND until",
    "at + interval '1 day' < now() + interval '1 day' AND NOT until <= now()",
    "id IN (SELECT id FROM events WHERE at < now()) AND (until > now() OR id < 0)",
    "now() - at BETWEEN '0' AND until - at",
])
def test_a_row_ages_in_and_out(events, condition):
    events.run("INSERT INTO events VALUES (1, '2000-01-01', '2200-01-01'),"
               " (2, '2000-01-01', '2001-01-01')")
    events.create("result", f"SELECT id FROM events WHERE {condition}", "")
    events.run("INSERT INTO events VALUES (3, now() + interval '1.5 s', now() + interval '4.5 s')")
    for expected in ([1, 3], [1]):
        wait_until(lambda: ids(events) == expected)
        assert is_exact_as_of(events)
        assert events.about("last_action", "result") != "full"


def test_a_crossing_reads_only_the_band(events):
    events.run("CREATE INDEX ON events (at);"
               " INSERT INTO events SELECT n, now() - n * interval '1 minute'"
               " FROM generate_series(1, 20000) n;"
               " ANALYZE events")
    events.create("result", "SELECT count(*) FROM events WHERE at > now() - interval '7 days 30 s'")
    events.run("INSERT INTO events VALUES (0, now() - interval '7 days 29.5 s')")
    events.run("REFRESH STREAM TABLE result")
    time.sleep(0.6)
    assert events.rows_read("events", "result") < 100
    assert events.about("last_action", "result") == "differential"


def test_with_no_index_the_rows_that_cross_next_are_copied(events):
    events.run("INSERT INTO events SELECT n, now() + (n - 500) * interval '0.5 ms'"
               " FROM generate_series(1, 6000) n; ANALYZE events")
    events.create("result", "SELECT id FROM events WHERE at > now()")
    number = 6000
    while events.value("SELECT count(*) FROM result") > 10:
        number += 1
        events.run("INSERT INTO events VALUES (%s, now() + interval '50 ms')", number)
        events.run("UPDATE events SET at = at + interval '20 ms' WHERE id %% 50 = %s", number % 50)
        events.run("REFRESH STREAM TABLE result")
        assert is_exact_as_of(events) and events.about("last_action", "result") != "full"
    events.run("INSERT INTO events VALUES (0, now() + interval '1 day')")
    assert events.rows_read("events", "result") < 100


def test_a_value_that_has_not_moved_costs_nothing(events):
    events.run("INSERT INTO events VALUES (1, '2000-01-01')")
    events.create("result",
                  "SELECT id, extract(year FROM now()) - extract(year FROM at) FROM events")
    assert events.refresh("result") == "none"


def test_age_counts_from_today(events):
    events.run("INSERT INTO events VALUES (1, '2000-01-01')")
    events.create("result", "SELECT id, age(at), age(at::timestamp) AS plain FROM events",
                  "schedule = manual, refresh_mode = differential")
    events.run("INSERT INTO events VALUES (2, '2010-05-05')")
    assert events.refresh("result") == "differential"


def zone_changing_at(moment, offset):
    """A POSIX time zone, `offset` ahead of UTC, whose summer time starts at `moment`."""
    local = moment + offset
    day = local.timetuple().tm_yday - 1
    behind = -offset
    sign, behind = ("-", -behind) if behind < timedelta(0) else ("", behind)
    return f"AAA{sign}{behind}BBB,{day}/{local:%H:%M:%S},{(day + 100) % 365}"


def test_a_window_follows_the_creators_daylight_saving_change(events):
    """A day before is 24 hours before, until the clocks change and it becomes 23."""
    change = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(seconds=5)
    events.run(f"SET TimeZone = '{zone_changing_at(change, timedelta(hours=3))}'")
    events.run("INSERT INTO events VALUES (1, now() - interval '23.5 hours'),"
               " (2, now() - interval '22 hours')")
    events.create("result", "SELECT id FROM events WHERE at > now() - interval '1 day'", "")
    assert ids(events) == [1, 2] or datetime.now(timezone.utc) > change
    wait_until(lambda: ids(events) == [2])
    assert is_exact_as_of(events)


def test_the_day_turns_at_the_creators_midnight(events):
    """There the clocks go from about half past eleven to half past twelve. The server is on UTC."""
    change = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(seconds=5)
    offset = timedelta(minutes=(23 * 60 + 30 - change.hour * 60 - change.minute + 720) % 1440 - 720)
    today = (change + offset).date()
    events.run(f"SET TimeZone = '{zone_changing_at(change, offset)}'")
    events.run(f"INSERT INTO events VALUES (1, date '{today}' - 30), (2, date '{today}' - 29)")
    events.create("result", "SELECT id FROM events WHERE at::date >= current_date - 30", "")
    assert ids(events) == [1, 2] or datetime.now(timezone.utc) > change
    events.run("RESET TimeZone")
    wait_until(lambda: ids(events) == [2])
    assert events.about("last_action", "result") == "differential"
