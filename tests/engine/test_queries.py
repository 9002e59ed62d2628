"""Constructs at the edges of the planner's rules, over columns of awkward types."""

import itertools
import re
from pathlib import Path

import pytest

ACTIONS = ["none", "differential", "partial", "full"]
BATCH = 15

SCHEMA = """
    CREATE TYPE mood AS ENUM ('a', 'b', 'c');
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE DOMAIN temper AS mood;
    CREATE TYPE pair AS (a int, b text);
    CREATE TABLE l (id int PRIMARY KEY, k int, v int, s varchar(9), j json, n numeric, e mood,
                    d positive, xs int[], p pair, mo money, iv interval, c char(3), dm temper,
                    ci citext, u uuid, ts timestamptz, tv tsvector, pt point);
    CREATE TABLE r (id int PRIMARY KEY, k bigint, w int, s text, ci citext);
    CREATE TABLE m (k int, x text);
    INSERT INTO l SELECT i, nullif(i % 4, 0), i * 10, 's' || i % 3, json_build_object('a', i % 2),
        i % 3 * 1.5, (enum_range(NULL::mood))[1 + i % 3], i, ARRAY[i % 2, i % 3],
        ROW(i % 2, 'x')::pair, i, i * interval '1 day', 'c' || i % 2, 'a',
        (ARRAY['a', 'A', 'b'])[1 + i % 3], md5((i % 3)::text)::uuid, date '2020-01-01' + i, 'a b',
        point(i % 2, 1)
    FROM generate_series(1, 8) i;
    INSERT INTO r SELECT i, nullif(i % 5, 0), i * 7 % 30, 's' || i % 4,
        (ARRAY['A', 'B', 'c'])[1 + i % 3]
    FROM generate_series(1, 9) i;
    INSERT INTO m VALUES (1, 'p'), (1, 'p'), (2, 'q'), (NULL, 'z');
    CREATE VIEW vw AS SELECT id, k, v FROM l WHERE v > 10;
    CREATE VIEW agg AS SELECT k, sum(w) AS t FROM r GROUP BY k;
    CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 1';
    CREATE FUNCTION g(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT f($1) * 2';
    CREATE FUNCTION tf(a int) RETURNS TABLE (x int, y text) IMMUTABLE LANGUAGE sql
        AS $$SELECT a, 'q' UNION ALL SELECT a + 1, 'z'$$;
    CREATE FUNCTION comp(a int) RETURNS pair IMMUTABLE LANGUAGE sql AS $$SELECT (a, 'q')::pair$$"""

STEPS = [
    """UPDATE l SET k = 2, v = v + 1, n = 1.50, xs = '{5}', j = '{"a": 7}' WHERE id IN (1, 4)""",
    "DELETE FROM r WHERE k = 2; INSERT INTO r VALUES (20, 3, 0, 's1', 'b');"
    " INSERT INTO r VALUES (21)",
    "DELETE FROM l WHERE id IN (2, 3);"
    " INSERT INTO l (id, k, v) VALUES (30, 4, 0), (31, NULL, NULL);"
    " UPDATE m SET k = 3 WHERE x = 'q'; UPDATE r SET w = w + 1, k = 1 WHERE id < 3",
    "DELETE FROM m; DELETE FROM r WHERE k IS NULL;"
    " UPDATE l SET e = 'c', p = (NULL, NULL), mo = mo * 2, iv = '24 hours' WHERE id > 5",
    "DELETE FROM r; INSERT INTO m VALUES (4, 'n')",
]


def batches():
    parts = re.split(r"^-- (\w+)$", Path(__file__).with_name("queries.sql").read_text(), flags=re.M)
    for slowest, text in zip(parts[1::2], parts[2::2]):
        queries = text.split(";")[:-1]
        for start in range(0, len(queries), BATCH):
            yield pytest.param(slowest, queries[start:start + BATCH], id=f"{slowest}_{start}")


@pytest.mark.parametrize("slowest, queries", batches())
def test_each_query_stays_exact_at_no_more_than_its_cost(streams, admin, slowest, queries):
    admin.execute("CREATE EXTENSION citext")
    streams.run(SCHEMA)
    for number, query in enumerate(queries):
        streams.create(f"q{number}", query, "schedule = manual, refresh_mode = differential")
    for step in STEPS:
        streams.run(step)
        for number, query in enumerate(queries):
            assert ACTIONS.index(streams.refresh(f"q{number}")) <= ACTIONS.index(slowest), query


@pytest.mark.parametrize("query", [
    "SELECT k, sum(n) AS a, avg(n) AS b, avg(v) AS c, avg(v::bigint) AS d, sum(v::smallint) AS e,"
    " sum(v::numeric(6, 2)) AS f, stddev(v) AS g, variance(n) AS h, sum(iv) AS i, avg(iv) AS j,"
    " sum(mo) AS l, min(n) AS m, bool_and(v > 20) AS n, avg(d) AS o FROM l GROUP BY k",
    "SELECT k, e, avg(v), count(*) FROM l GROUP BY ROLLUP (k, e)",
    "SELECT l.k, r.id FROM l FULL JOIN r ON l.k = r.k AND v > w",
    "SELECT l.id, x FROM l JOIN r USING (k) JOIN m USING (k) JOIN agg USING (k)",
    "SELECT id FROM l WHERE v > (SELECT avg(w) FROM r) AND k NOT IN (SELECT k FROM m)",
    "SELECT k FROM l EXCEPT ALL SELECT k FROM m",
    "SELECT id, sum(v) OVER (PARTITION BY k) FROM l ORDER BY id LIMIT 3",
    "SELECT DISTINCT ON (k) k, id FROM l ORDER BY k, id",
    "WITH RECURSIVE up AS (SELECT k::bigint FROM m UNION SELECT r.k FROM up JOIN r ON id = up.k)"
    " TABLE up",
])
def test_no_operator_on_the_path_stands_in_for_one_that_a_rule_uses(streams, admin, query):
    """No built-in operator takes exactly these types, so one on the path would be preferred."""
    admin.execute("CREATE EXTENSION citext")
    streams.run(f"{SCHEMA}; CREATE VIEW wanted AS SELECT * FROM ({query}) q WHERE g(1) > 0")
    for one, other in itertools.product(["numeric", "interval"], ["smallint", "int", "bigint"]):
        for left, right in (one, other), (other, one):
            streams.run(f"CREATE FUNCTION rival({left}, {right}) RETURNS boolean IMMUTABLE"
                        " LANGUAGE plpgsql AS 'BEGIN RAISE ''a rival was called''; END'")
            for name in "+ - * / < <= = <> >= >".split():
                streams.run(f"CREATE OPERATOR {name} (LEFTARG = {left}, RIGHTARG = {right},"
                            " FUNCTION = rival)")
    streams.create("result", "TABLE wanted", "schedule = manual, refresh_mode = differential")
    assert "Fallback" not in str(streams.run("EXPLAIN STREAM TABLE result").fetchall())
    for step in STEPS:
        streams.run(step)
        assert streams.refresh("result") != "full"
