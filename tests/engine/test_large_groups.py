"""The rules for large groups and partitions give the query's rows, and read few of the source's."""

import itertools
import math
import random

import pytest

READINGS = """
    CREATE TABLE readings (id int PRIMARY KEY, sensor int, at int, value int, amount numeric,
                           level float8, note text);
    CREATE INDEX ON readings (sensor, id);
    CREATE INDEX ON readings (sensor, at);
    CREATE INDEX ON readings (at);
    INSERT INTO readings SELECT n, n % 3, n / 4, n * 7 % 101, round(n % 13 / 4.0, n % 3),
                                n % 50 / 8.0, 'n' || n % 17
    FROM generate_series(1, 1500) n;
    ANALYZE readings"""

RUNS, RUNNING = "runs of rows", "running state"
BY_SENSOR = "PARTITION BY sensor ORDER BY"


def grouped(calls):
    return RUNNING, f"SELECT sensor, {calls} FROM readings GROUP BY 1"


def windowed(calls, window):
    return RUNS, f"SELECT id, {calls} FROM readings WINDOW w AS ({window})"


AGGREGATES = {
    "floats": grouped("sum(level), avg(level), avg(value::real), count(*)"),
    "median": grouped("percentile_cont(0.5) WITHIN GROUP (ORDER BY value)"),
    "percentiles": grouped("""percentile_cont(0.9) WITHIN GROUP (ORDER BY id),
        percentile_disc(0) WITHIN GROUP (ORDER BY at),
        percentile_disc(1) WITHIN GROUP (ORDER BY at),
        percentile_disc(0.25) WITHIN GROUP (ORDER BY note) FILTER (WHERE value > 20),
        percentile_cont(0.33) WITHIN GROUP (ORDER BY id * interval '1 hour'), min(value)"""),
    "percentile_arrays": grouped("""
        percentile_cont(ARRAY[0.99, NULL, 0.5, 1]) WITHIN GROUP (ORDER BY id),
        percentile_disc('{NULL,0,0.95}'::float8[]) WITHIN GROUP (ORDER BY note)
            FILTER (WHERE sensor <> 2)"""),
    "one_median": (RUNNING, "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM readings"),
    "modes": ("most frequent", """SELECT sensor, mode() WITHIN GROUP (ORDER BY value) AS a,
        mode() WITHIN GROUP (ORDER BY note DESC) AS b, count(*), count(DISTINCT at) AS c
        FROM readings GROUP BY 1"""),
    "lists": grouped("""string_agg(note, ', ' ORDER BY id), array_agg(value ORDER BY id DESC),
        json_agg(note ORDER BY at, id) FILTER (WHERE value > 50), jsonb_agg(value ORDER BY id)"""),
    "nested_lists": grouped("""array_agg(ARRAY[id, value] ORDER BY id),
        json_agg(string_to_array(note, '1') ORDER BY id)"""),
    "some_lists": (RUNNING, """SELECT sensor, md5(string_agg(note, 'é' ORDER BY id)),
        json_agg(note || 'é' ORDER BY id DESC) FROM readings GROUP BY 1 HAVING count(*) % 2 = 0"""),
    "lists_by_two": (RUNNING, """SELECT sensor, array_agg(id ORDER BY id), id % 2 FROM readings
        GROUP BY 3, 1"""),
    "one_list": (RUNNING, "SELECT string_agg(note, '' ORDER BY id) FROM readings"),
}
WINDOWS = {
    "totals": windowed("sum(value) OVER w, sum(amount) OVER w, count(value) OVER w,"
                       " min(value) OVER w, max(note) OVER w, row_number() OVER w",
                       f"{BY_SENSOR} id"),
    "ranks": windowed("rank() OVER w, dense_rank() OVER w, sum(value) OVER w", f"{BY_SENSOR} at"),
    "descending": windowed("rank() OVER w, sum(value) OVER w",
                           f"{BY_SENSOR} at DESC, value NULLS FIRST"),
    "neighbours": windowed("lag(value) OVER w, lead(note, 2, 'none') OVER w",
                           f"{BY_SENSOR} at, id"),
    "moving": windowed("avg(value) OVER w, first_value(id) OVER w",
                       "ORDER BY at DESC, id ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING"),
    "mixed": windowed("lead(value, 2) OVER w, lag(value) OVER w, sum(amount) OVER w",
                      f"{BY_SENSOR} id DESC"),
    "no_index": windowed("lag(id) OVER w, lead(id) OVER w", f"{BY_SENSOR} value, id"),
    "filtered": (RUNS, f"""SELECT id, total * 2 FROM (
        SELECT id, sum(value) OVER ({BY_SENSOR} id) AS total FROM readings) r
        WHERE total % 3 = 0"""),
    "steps": (RUNS, f"""SELECT sensor, sum(abs(step)) FROM (
        SELECT sensor, value - lag(value) OVER ({BY_SENSOR} id) AS step FROM readings) r
        GROUP BY 1"""),
    "over_groups": (RUNS,
                    "SELECT at, sum(sum(value)) OVER (ORDER BY at) FROM readings GROUP BY at"),
}


def new_row(source, number, at, nulls):
    def maybe(value):
        return "NULL" if source.random() < nulls else value
    amount = source.choice(["1", "2.50", "0.125"] * 30 + ["'NaN'", "'Infinity'", "'-Infinity'"])
    note = f"'n{source.randrange(20)}'"
    return (f"({number}, {maybe(source.randrange(4))}, {maybe(at)}, {maybe(source.randrange(101))},"
            f" {maybe(amount)}, {maybe(source.randrange(-9, 400) / 8)}, {maybe(note)})")


def changes(seed):
    """Rows come at either end, and then anywhere. NULLs come last, as they end some shortcuts."""
    source = random.Random(seed)
    last, first = 1500, 0
    for step in range(16):
        nulls = 0.15 if step >= 12 else 0
        count = source.choice([1, 3, 40, 200])
        rising = step % 4 != 1
        numbers = (range(last + 1, last + count + 1) if rising else range(first - count, first))
        last, first = max(last, *numbers), min(first, *numbers)
        rows = ", ".join(new_row(source, number, number // 4 + 1, nulls) for number in numbers)
        script = [f"INSERT INTO readings VALUES {rows}"]
        if step >= 4:
            some = [", ".join(str(source.randint(first, last))
                              for _ in range(source.choice([1, 9])))
                    for _ in range(2)]
            column = source.choice(["value = value + 1", "sensor = (sensor + 1) % 3",
                                    "at = at - 40", "note = NULL, value = NULL",
                                    "level = level * 2"])
            script += [f"DELETE FROM readings WHERE id IN ({some[0]})",
                       f"UPDATE readings SET {column} WHERE id IN ({some[1]})"]
        if step == 9:
            script.append("DELETE FROM readings WHERE sensor = 1 OR sensor = 2 AND value < 60")
        yield "; ".join(script)


@pytest.fixture
def readings(streams):
    streams.run(READINGS)
    return streams


def create(streams, name, query, rule):
    streams.create(name, query, "schedule = 'manual', refresh_mode = 'differential'")
    plan = streams.lines(f"EXPLAIN STREAM TABLE {name}")
    assert rule in plan and "Fallback" not in plan, plan


def named_columns(streams, query):
    width = len(streams.run(f"SELECT * FROM ({query}) q LIMIT 0").description)
    return f"SELECT * FROM ({query}) q ({', '.join(f'c{n}' for n in range(width))})"


@pytest.mark.parametrize("shapes", [AGGREGATES, WINDOWS], ids=["aggregates", "windows"])
@pytest.mark.parametrize("seed", [1, 2])
def test_random_changes_give_the_querys_rows(readings, shapes, seed):
    for name, (rule, query) in shapes.items():
        create(readings, name, named_columns(readings, query), rule)
    for script in changes(seed):
        readings.run(script)
        for name in shapes:
            assert readings.refresh(name) != "full", name


def test_rows_at_the_end_read_little_of_the_source(readings):
    shapes = {**AGGREGATES, **WINDOWS}
    del shapes["no_index"], shapes["descending"], shapes["mixed"]  # that end comes first in two
    for name, (rule, query) in shapes.items():
        create(readings, name, named_columns(readings, query), rule)
    readings.run("INSERT INTO readings VALUES (2000, 1, 500, 77, 1.5, 0.5, 'n3')")
    assert {name: read for name in shapes
            if (read := readings.rows_read("readings", name)) > 30} == {}


def test_windows_outlive_the_indexes_that_they_use(readings):
    for name, (rule, query) in WINDOWS.items():
        create(readings, name, named_columns(readings, query), rule)
    readings.run("DROP INDEX readings_sensor_id_idx, readings_sensor_at_idx, readings_at_idx")
    for script in itertools.islice(changes(4), 4, 6):
        readings.run(script)
        for name in WINDOWS:
            readings.refresh(name)


def test_extremes_that_were_filled_from_a_sample_follow_their_groups(streams):
    streams.run("CREATE TABLE scores AS SELECT n AS id, n % 4 AS team,"
                " n % 4 * 20000 + n % 5003 AS score FROM generate_series(1, 20000) n;"
                " ANALYZE scores")
    create(streams, "best", "SELECT team, min(score), max(score) FROM scores GROUP BY 1", RUNNING)
    assert streams.is_current("best")
    for step in 1, 3, 40:
        streams.run("DELETE FROM scores WHERE id %% 5003 NOT BETWEEN %s AND 5002 - %s", step, step)
        assert streams.refresh("best") == "differential"


LISTS = """SELECT sensor, string_agg(note, ',' ORDER BY id) FILTER (WHERE value > 0) AS notes,
    max(note) FROM readings GROUP BY 1"""


def test_a_users_index_holds_a_list_that_fits_only_when_compressed(streams):
    streams.run("""CREATE TABLE steps AS SELECT i AS id, i % 3 AS job, 'ok' AS outcome
                       FROM generate_series(1, 1500) i;
                   CREATE INDEX ON steps (job, id); ANALYZE steps""")
    streams.create("paths", "SELECT job, string_agg(outcome, ',' ORDER BY id) AS path FROM steps"
                   " GROUP BY 1")
    streams.run("CREATE INDEX ON paths (path);"
                " INSERT INTO steps SELECT i, 0, 'ok' FROM generate_series(2001, 2500) i")
    assert streams.refresh("paths") == "differential"


@pytest.mark.parametrize("setup", [
    "SELECT", "ALTER TABLE lists ALTER notes SET STORAGE EXTERNAL",
    """CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
       CREATE TRIGGER pass BEFORE UPDATE ON lists FOR EACH ROW EXECUTE FUNCTION pass()"""],
    ids=["plain", "uncompressed", "checked"])
def test_a_list_is_written_only_if_it_differs(readings, setup):
    def written(script):
        versions = "SELECT sensor, xmin::text FROM lists"
        before = set(readings.run(versions))
        readings.run(script)
        assert readings.refresh("lists") == "differential"
        return {sensor for sensor, _ in before ^ set(readings.run(versions))}

    create(readings, "lists", LISTS, RUNNING)
    readings.run(setup)
    assert written("INSERT INTO readings (id, sensor, value, note) VALUES (2000, 1, 1, ''),"
                   " (2001, 7, 1, 'a'), (2002, 2, 1, repeat('a', 5000))") == {1, 2, 7}
    assert written("INSERT INTO readings (id, sensor, value, note)"
                   " SELECT 3000 + n, n, 0, 'a' FROM unnest('{0,1,2,7}'::int[]) n") == set()
    assert written("UPDATE readings SET note = 'm1' WHERE id = 1") == {1}
    assert written("DELETE FROM readings WHERE sensor = 7") == {7}


@pytest.mark.parametrize("fractions, rule", [
    ("ARRAY[0.1, NULL, 0.7]::real[]", RUNNING), ("ARRAY[[0.1, 0.2], [0.3, NULL]]", "by key"),
    ("'{{0.1},{0.3}}'::float8[]", "by key"), ("'[0:1]={0.1,0.3}'::float8[]", "by key"),
    ("'{}'::float8[]", "by key"), ("ARRAY[NULL::float8]", "by key"),
    ("ARRAY[0.1]::float8[] || 0.9::float8", "by key")])
def test_only_a_plain_array_of_fractions_keeps_bands(streams, fractions, rule):
    streams.run("CREATE DOMAIN score AS int NOT NULL; CREATE TABLE scores (x score)")
    create(streams, "marks", f"""SELECT percentile_disc({fractions}) WITHIN GROUP (ORDER BY x),
        percentile_cont({fractions}) WITHIN GROUP (ORDER BY x * interval '1 s') FROM scores""",
           rule)
    for script in "INSERT INTO scores SELECT generate_series(1, 100)", "DELETE FROM scores":
        assert streams.is_current("marks")
        streams.run(script)
        assert streams.refresh("marks") != "full"


def test_a_constant_that_is_no_finite_float_is_summed_too(readings):
    create(readings, "endless", "SELECT sensor, avg('Infinity'::float8) FROM readings GROUP BY 1",
           RUNNING)
    readings.run("DELETE FROM readings WHERE id < 9")
    assert readings.refresh("endless") == "differential"


@pytest.fixture
def floats(streams):
    streams.run("CREATE TABLE floats (id serial, x float8)")
    streams.create("total", "SELECT sum(x) FROM floats")
    return streams


def add(streams, values):
    streams.run("INSERT INTO floats (x) SELECT unnest(%s::float8[])", values)


def total(streams):
    streams.run("REFRESH STREAM TABLE total")
    return streams.value("TABLE total")


def test_a_large_float_sum_is_rounded_once(floats):
    source, values = random.Random(1), []
    for scale in 1e-15, 1, 1e15:
        more = [source.uniform(-0.2, 1) * scale for _ in range(200)]
        values += more
        add(floats, more)
        assert total(floats) == math.fsum(values)
    floats.run("DELETE FROM floats WHERE id > 200")
    assert total(floats) == math.fsum(values[:200])


@pytest.mark.parametrize("visitor", [0.1, 1e300, 5e-324, math.inf, math.nan])
def test_a_float_that_came_and_went_leaves_no_trace(floats, visitor):
    add(floats, [1.0] * 500)
    total(floats)
    add(floats, [visitor])
    floats.refresh("total")
    floats.run("DELETE FROM floats WHERE x <> 1")
    assert total(floats) == 500


@pytest.mark.parametrize("values", [
    [0.1, 0.2, 0.3], [-0.0] * 200, [0.0] * 200, [1e-300] * 200, [1e16, 1.0, -1e16] * 100,
    [0.0] * 200 + [0.1, 0.2, 0.3]], ids=["few", "-0", "0", "tiny", "cancelling", "sparse"])
def test_the_server_adds_floats_whose_order_would_show(floats, values):
    for more in values, [0.0]:
        add(floats, more)
        assert repr(total(floats)) == repr(floats.value("SELECT sum(x) FROM floats"))


@pytest.mark.parametrize("columns", ["id, value", "value % 5 AS rest", "1 AS one"])
def test_a_numbering_stays_one_to_n_and_moves_few_rows(readings, columns):
    create(readings, "numbered", f"SELECT row_number() OVER () AS n, {columns} FROM readings",
           "reused numbers")
    readings.run("CREATE UNIQUE INDEX ON numbered (n)")
    for script in changes(3):
        before = set(readings.run("TABLE numbered"))
        readings.run(script)
        readings.run("REFRESH STREAM TABLE numbered")
        rows = readings.run("TABLE numbered ORDER BY n").fetchall()
        assert readings.about("last_action", "numbered") == "differential"
        assert [row[0] for row in rows] == list(range(1, len(rows) + 1))
        assert (sorted((row[1:] for row in rows), key=repr)
                == sorted(readings.run(f"SELECT {columns} FROM readings"), key=repr))
        if len(rows) >= len(before):
            assert len(before - set(rows)) <= 18


def test_a_changed_row_keeps_its_number(readings):
    readings.create("numbered", "SELECT row_number() OVER () AS n, id, value FROM readings")
    numbers = "SELECT id, n FROM numbered ORDER BY id"
    before = readings.run(numbers).fetchall()
    readings.run("UPDATE readings SET value = value + 1 WHERE id % 50 = 0")
    readings.run("REFRESH STREAM TABLE numbered")
    assert readings.run(numbers).fetchall() == before
