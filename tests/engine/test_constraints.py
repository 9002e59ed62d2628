"""freshet.constraints() lists only what holds of a table with all its descendants."""

import psycopg
import pytest

KEY = {"unique a", "not null a", "index a"}
PARENT = "CREATE TABLE p (a int PRIMARY KEY, b text UNIQUE, c char(3) UNIQUE);"
PARTS = ("CREATE TABLE t (a int {}) PARTITION BY LIST (a);"
         "CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);")
CHILD = "CREATE TABLE t (a int PRIMARY KEY); CREATE TABLE t1 (z int, a int NOT NULL);" \
        "ALTER TABLE t1 INHERIT t;"
FOREIGN = "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;"
REFERS = PARENT + "CREATE TABLE t (a int REFERENCES p {});"

# Each is a script, what is listed of table t after it, and the server versions that can run it.
CASES = [
    ("CREATE TABLE t (a int PRIMARY KEY)", KEY),
    ("CREATE TABLE t (a int, b int, c int, UNIQUE (b, a) INCLUDE (c))",
     {"unique a b", "index b", "index a b"}),
    ("CREATE TABLE t (a int UNIQUE DEFERRABLE)", {"index a"}),
    ("CREATE TABLE t (a int); CREATE UNIQUE INDEX ON t (a) WHERE a > 0", set()),
    ("CREATE TABLE t (a int, b int); CREATE UNIQUE INDEX ON t (a, abs(b))", {"index a"}),
    ("CREATE TABLE t (a int); CREATE INDEX ON t USING hash (a)", set()),
    ("CREATE TABLE t (a text); CREATE UNIQUE INDEX ON t (a text_pattern_ops)", set()),
    ("CREATE TABLE t (a text); CREATE UNIQUE INDEX ON t (a bpchar_ops)", set()),
    ("CREATE TABLE t (a varchar); CREATE UNIQUE INDEX ON t (a bpchar_ops)", set()),
    ("CREATE TABLE t (a int); CREATE UNIQUE INDEX ON t (a oid_ops)", set()),
    ('CREATE TABLE t (a text); CREATE UNIQUE INDEX ON t (a COLLATE "POSIX")', set()),
    ("CREATE DOMAIN d varchar(9); CREATE TABLE t (a d PRIMARY KEY)", KEY),
    ("CREATE TYPE e AS ENUM ('x'); CREATE TABLE t (a e PRIMARY KEY)", KEY),
    ("CREATE TYPE r AS (x numeric); CREATE TABLE t (a r NOT NULL);"
     "CREATE UNIQUE INDEX ON t (a record_image_ops)", set()),
    ("CREATE MATERIALIZED VIEW t AS SELECT 1 a; CREATE UNIQUE INDEX ON t (a)",
     {"unique a", "index a"}),
    (PARTS.format("PRIMARY KEY"), KEY),
    (PARTS.format("") + "CREATE UNIQUE INDEX ON ONLY t (a)", set()),
    (PARTS.format("NOT NULL") + FOREIGN
     + "CREATE FOREIGN TABLE t2 PARTITION OF t FOR VALUES IN (2) SERVER s", set()),
    (FOREIGN + "CREATE FOREIGN TABLE t (a int NOT NULL) SERVER s", set()),
    (CHILD, {"not null a"}),
    (CHILD + "CREATE UNIQUE INDEX ON t1 (a)", {"not null a", "index a"}),
    (CHILD + "DROP TABLE t1", KEY),
    (CHILD + "ALTER TABLE t1 ALTER a DROP NOT NULL", set(), range(14, 18)),
    ("CREATE TABLE t (a int); ALTER TABLE t ADD NOT NULL a NOT VALID", set(), range(18, 99)),
    ("CREATE TABLE t (a int NOT NULL NO INHERIT); CREATE TABLE t1 () INHERITS (t)", set(),
     range(18, 99)),
    ("CREATE TABLE t (a int4range, b daterange, UNIQUE (a, b WITHOUT OVERLAPS))", set(),
     range(18, 99)),
    (REFERS.format(""), {"foreign key a"}),
    (REFERS.format("ON DELETE RESTRICT"), {"foreign key a"}),
    (PARENT + "CREATE TABLE t (a bigint REFERENCES p, b varchar REFERENCES p (b))",
     {"foreign key a", "foreign key b"}),
    (PARENT + "CREATE TABLE t (a text REFERENCES p (c))", set()),
    (REFERS.format("DEFERRABLE"), set()),
    (REFERS.format("ON DELETE CASCADE"), set()),
    (REFERS.format("NOT ENFORCED"), set(), range(18, 99)),
    (PARENT + "CREATE TABLE t (a int); ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES p NOT VALID",
     set()),
    (REFERS.format("") + "ALTER TABLE p DISABLE TRIGGER ALL", set()),
    (REFERS.format("") + "CREATE TABLE t1 () INHERITS (t)", set()),
    (REFERS.format("") + "CREATE TABLE p1 () INHERITS (p)", set()),
]


def listed(connection):
    return {line for (line,) in connection.execute("""
        SELECT kind || (SELECT string_agg(' ' || attname, '' ORDER BY attnum) FROM pg_attribute
                        WHERE attrelid = 't'::regclass AND attnum = ANY (columns))
        FROM freshet.constraints('t'::regclass)""")}


@pytest.fixture
def catalog(streams, admin):
    streams.create("one", "SELECT 1 AS one")
    return admin


def test_only_proven_constraints_are_listed(catalog, postgres):
    for script, expected, *versions in CASES:
        if all(postgres.version in allowed for allowed in versions):
            with catalog.transaction(force_rollback=True):
                catalog.execute(script)
                assert listed(catalog) == expected, script


def test_an_index_that_failed_to_build_proves_nothing(catalog):
    catalog.execute("CREATE TABLE t AS SELECT 1 AS a FROM generate_series(1, 2)")
    with pytest.raises(psycopg.errors.UniqueViolation):
        catalog.execute("CREATE UNIQUE INDEX CONCURRENTLY ON t (a)")
    assert listed(catalog) == set()


def test_a_foreign_key_pairs_its_columns(catalog):
    catalog.execute("""
        CREATE TABLE p (a int, b int, PRIMARY KEY (a, b));
        CREATE TABLE t (z int, x int, y int, FOREIGN KEY (x, y) REFERENCES p (b, a))""")
    assert catalog.execute("SELECT columns, referenced::regclass::text, referenced_columns"
                           " FROM freshet.constraints('t'::regclass)").fetchall() == [
        ([2, 3], "p", [2, 1])]
