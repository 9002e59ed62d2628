"""Migrations keep writes working and tables right, in every mode, through or around the proxy."""

import pytest

from engine.streams import Streams
from harness import wait_until

SCHEMA = """
    CREATE SCHEMA attic; CREATE TYPE mood AS ENUM ('low', 'high'); CREATE DOMAIN cents AS int;
    CREATE TABLE sales (id int, day int, a cents, b int, m mood, unused text, PRIMARY KEY (id, day))
        PARTITION BY LIST (day);
    CREATE TABLE monday PARTITION OF sales FOR VALUES IN (1);
    CREATE TABLE rest PARTITION OF sales DEFAULT;
    CREATE TABLE loose (LIKE sales); INSERT INTO loose VALUES (90, 9, 9, 9, 'low');
    CREATE FUNCTION blend(int, int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 + $2;
    CREATE OPERATOR <+> (FUNCTION = blend, LEFTARG = int, RIGHTARG = int);
    CREATE VIEW shown AS SELECT id, a, b, m FROM sales WHERE id > 0;
    CREATE VIEW truth AS SELECT m::text, count(*), sum(a <+> 1), max(b) FROM shown GROUP BY m;
    CREATE VIEW inlet AS SELECT id, day, a, b FROM sales;
    INSERT INTO sales VALUES (1, 1, 10, 1, 'low'), (2, 2, 20, 2, 'high')"""
MODES = {"live": "", "keyed": "capture = proxy", "at_once": "refresh_mode = immediate"}


@pytest.mark.parametrize("behind_its_back", [False, True])
@pytest.mark.parametrize("migration", [
    "ALTER TABLE sales ADD c1 int DEFAULT random() * 9, ADD w text, DROP unused",
    "ALTER TABLE sales ALTER unused TYPE int USING 0",
    "ALTER TABLE sales RENAME a TO x; ALTER TABLE sales RENAME b TO a;"
    " ALTER TABLE sales RENAME x TO b",
    "CREATE FUNCTION other(int, int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 0;"
    " ALTER FUNCTION blend RENAME TO x; ALTER FUNCTION other RENAME TO blend",
    "ALTER TABLE sales RENAME TO deals; ALTER TABLE deals SET SCHEMA attic",
    "ALTER TABLE sales ATTACH PARTITION loose FOR VALUES IN (9)",
    "ALTER TABLE sales DETACH PARTITION monday", "TRUNCATE monday", "DROP TABLE monday",
    "ALTER TABLE sales DISABLE TRIGGER USER; DELETE FROM rest;"
    " ALTER TABLE sales ENABLE TRIGGER USER",
    "CREATE OR REPLACE VIEW shown AS SELECT id, a, b, m FROM sales"
    " UNION ALL SELECT id, a, b, m FROM loose",
    "CREATE OR REPLACE FUNCTION blend(int, int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 7",
    "ALTER OPERATOR <+> (int, int) SET SCHEMA attic",
    "ALTER TYPE mood RENAME VALUE 'low' TO 'calm'; ALTER TYPE mood RENAME TO temper",
    "ALTER DOMAIN cents ADD CHECK (VALUE > 0)",
])
def test_writes_keep_working_and_tables_stay_right(streams, direct, migration, behind_its_back):
    streams.run(SCHEMA)
    for name, options in MODES.items():
        streams.create(name, "TABLE truth", options)
    (Streams(direct) if behind_its_back else streams).run(migration)
    for number in range(10, 13):
        streams.run("INSERT INTO inlet VALUES (%s, 1, 5, %s)", number, number)
        streams.run("UPDATE inlet SET a = a + 1 WHERE id <= 10")
        for name in MODES:
            assert streams.is_current(name) or behind_its_back, (name, streams.notices)
    for name in MODES:
        streams.catches_up(name)
    wait_until(lambda: not streams.run("TABLE freshet.health").fetchall())


def test_two_things_that_a_query_uses_swap_names(streams):
    streams.run("""CREATE TABLE a (n int PRIMARY KEY); CREATE TABLE b (n int PRIMARY KEY);
                   CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 + 1;
                   CREATE FUNCTION g(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 10;
                   CREATE VIEW truth AS SELECT f(n) FROM a UNION ALL SELECT g(n) FROM b""")
    for name, options in MODES.items():
        streams.create(name, "TABLE truth", options)
    for number, (kind, one, other) in enumerate([("FUNCTION", "f", "g"), ("TABLE", "a", "b")], 1):
        streams.run(f"ALTER {kind} {one} RENAME TO x; ALTER {kind} {other} RENAME TO {one};"
                    f" ALTER {kind} x RENAME TO {other}")
        streams.run(f"INSERT INTO a VALUES ({number}); INSERT INTO b VALUES ({number} + 5)")
        assert all(streams.is_current(name) for name in MODES)


def test_what_a_dropped_schema_leaves_is_swept(streams):
    streams.run("CREATE SCHEMA old; CREATE TABLE old.t (id int PRIMARY KEY)")
    for name, options in MODES.items():
        streams.create(f"old.{name}", "SELECT count(*) FROM old.t", options)
    streams.run("DROP SCHEMA old CASCADE")
    wait_until(lambda: not streams.leftovers())
    assert not streams.value("SELECT count(*) FROM freshet.history")
