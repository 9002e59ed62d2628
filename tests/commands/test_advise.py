"""freshet advise, and its script in both directions."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import run_program, wait_until

OWNED = """
    SELECT c.oid::regclass::text, relkind, relowner::regrole::text,
           ARRAY(SELECT a::text FROM unnest(coalesce(relacl, acldefault('r', relowner))) a
                 WHERE %(whole)s OR a::text NOT LIKE 'app=%%' ORDER BY 1),
           obj_description(c.oid, 'pg_class'),
           ARRAY(SELECT o FROM unnest(reloptions) o WHERE %(whole)s OR o <> 'vacuum_truncate=off'),
           (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid),
           ARRAY(SELECT (attname, atttypid, attacl, attstattarget, attstorage,
                         -- Some builds of the server stamp each new column with this option.
                         ARRAY(SELECT o FROM unnest(attoptions) o WHERE o !~ '^pg_attver='),
                         col_description(c.oid, attnum))::text
                 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
           (SELECT (pg_get_indexdef(c.oid), indisclustered)::text FROM pg_index
            WHERE indexrelid = c.oid),
           ARRAY(SELECT (pg_get_statisticsobjdef(oid), obj_description(oid), stxowner)::text
                 FROM pg_statistic_ext WHERE stxrelid = c.oid),
           ARRAY(SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE polrelid = c.oid),
           CASE WHEN %(whole)s OR relkind = 'v' THEN (pg_get_viewdef(c.oid), relispopulated)::text
           END, CASE WHEN relkind = 'v' THEN c.oid END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname !~ '^(pg_|freshet|information_schema)'
      AND (%(whole)s OR pg_get_indexdef(c.oid) ~ 'hash_record|''freshet''' IS NOT TRUE)
    ORDER BY 1"""


def catalog(connection, whole=True):
    """Unless `whole`, it leaves out what a stream table has to have otherwise."""
    rows = connection.execute(OWNED, {"whole": whole}).fetchall()
    return rows if whole else [(name, kind.replace("m", "r"), *rest) for name, kind, *rest in rows]


def materialized(connection):
    return [name for (name,) in connection.execute(
        "SELECT matviewname FROM pg_matviews WHERE schemaname !~ '^freshet' ORDER BY 1")]


@pytest.fixture
def views(make_role, database, admin):
    make_role("Re ader", "ROLE service")
    admin.execute('SET ROLE app')
    admin.execute((Path(__file__).parent / "materialized.sql").read_text()
                  .replace("RESET ROLE", "SET ROLE app"))
    admin.execute("RESET ROLE")
    return admin


@pytest.fixture
def chain(direct):
    direct.execute("""CREATE TABLE t AS SELECT 1 AS k;
                      CREATE MATERIALIZED VIEW first AS TABLE t;
                      CREATE MATERIALIZED VIEW second AS SELECT 1 / k AS k FROM first;
                      CREATE INDEX ON first (k); CREATE INDEX ON second (k);
                      CREATE VIEW shown AS TABLE first""")
    return direct


def test_report_gives_modes_and_indexes_in_dependency_order(freshet, views):
    before = catalog(views)
    report = freshet("advise").stdout.split("This is a script")[0]
    assert "Materialized views: 6, of which 6 can" in report
    assert "CREATE INDEX ON public.orders (customer);" in report
    assert re.search(r"é\"\n--     Mode: full\n--     Reason: .*random", report)
    assert report.count("Mode: differential") == 5
    assert report.count("GRANT TRIGGER") == 1
    assert re.search(r'a_through_view\n(--   .*\n)*--  +GRANT TRIGGER ON .*"per ', report)
    order = [report.index(name) for name in ('"per ', "a_grand_total", "a_not_filled")]
    assert order == sorted(order) and order[0] < report.index("a_through_view")
    assert all(line.startswith("--") for line in report.splitlines())
    assert catalog(views) == before
    assert views.execute("SELECT FROM pg_namespace WHERE nspname ~ '^freshet'").rowcount == 0


def test_round_trip_keeps_everything(views, freshet, proxy, psql, streams):
    before, kept = catalog(views), catalog(views, whole=False)
    script = freshet("advise").stdout
    psql(proxy.dsn("service"), input=script)
    assert materialized(views) == [] and catalog(views, whole=False) == kept

    streams.run("INSERT INTO orders VALUES (4, 3, 100)")
    totals = "SELECT best(), (SELECT sum FROM a_grand_total), (SELECT sum FROM a_not_filled)"
    wait_until(lambda: views.execute(totals).fetchone() == (100, 119.5, 119.5))
    theirs = proxy.connect("Re ader")
    theirs.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY \"Sales :'x' é\".a_through_view")
    assert theirs.execute("TABLE \"Sales :'x' é\".a_through_view").fetchone() == (2,)
    assert "0 can" in freshet("advise").stdout

    psql(proxy.dsn("service"), "-v", "revert=1", input=script)
    assert catalog(views) == before
    assert views.execute("SELECT best(), sum FROM a_grand_total").fetchone() == (100, 119.5)
    assert streams.value("SELECT count(*) FROM freshet.stream_tables") == 0


@pytest.mark.parametrize("revert", [False, True])
def test_script_that_stopped_can_go_on_or_back(chain, freshet, proxy, psql, revert):
    before = catalog(chain, whole=revert)
    script = freshet("advise", "--schedule", "manual").stdout
    chain.execute("UPDATE t SET k = 0")
    assert "division by zero" in psql(proxy.dsn(), input=script, status=3).stderr
    assert chain.execute("TABLE shown UNION ALL TABLE second").fetchall() == [(0,), (1,)]
    chain.execute("UPDATE t SET k = -1")
    for _ in range(2):
        psql(proxy.dsn(), "-v", f"revert={revert}", input=script)
        assert catalog(chain, whole=revert) == before
        assert materialized(chain) == (["first", "second"] if revert else [])
        assert chain.execute("TABLE second").fetchall() == [(-1,)]


def test_readers_carry_on_while_the_swap_waits(chain, freshet, proxy, psql, database):
    script = freshet("advise").stdout
    idle = database.connect(autocommit=False)
    idle.execute("TABLE shown")
    threading.Timer(2, idle.commit).start()
    chain.execute("SET lock_timeout = '1s'")
    with ThreadPoolExecutor() as pool:
        conversion = pool.submit(psql, proxy.dsn(), input=script)
        while not conversion.done():
            assert chain.execute("SELECT * FROM shown, second").fetchall() == [(1, 1)]
            time.sleep(0.005)
    conversion.result()
    assert materialized(chain) == []


def test_view_that_cannot_be_replaced_stays_with_what_it_reads(chain, admin, freshet, proxy, psql):
    chain.execute("CREATE TABLE archive (item second); CREATE MATERIALIZED VIEW third AS TABLE t")
    admin.execute("CREATE MATERIALIZED VIEW private AS TABLE t")
    script = freshet("advise").stdout
    assert "cannot point column item of table public.archive at" in script
    assert "public.second reads it, and stays." in script
    assert "Role service cannot act as its owner, postgres." in script
    psql(proxy.dsn(), input=script)
    assert materialized(chain) == ["first", "private", "second"]


def test_tablespaces_are_kept(start_postgres, start_proxy, psql):
    database = start_postgres({"allow_in_place_tablespaces": "on"}).create_database()
    admin = database.connect("postgres")
    admin.execute("CREATE TABLESPACE far OWNER app LOCATION ''")
    database.connect().execute("CREATE MATERIALIZED VIEW one TABLESPACE far AS SELECT 1 AS k;"
                               "CREATE INDEX by_k ON one (k) TABLESPACE far")
    proxy = start_proxy(database=database)
    script = run_program("advise", "--upstream", database.dsn("service")).stdout
    for revert, kind in [(False, "r"), (True, "m")]:
        psql(proxy.dsn(), "-v", f"revert={revert}", input=script)
        assert admin.execute("SELECT relname, relkind FROM pg_class JOIN pg_tablespace t"
                             " ON t.oid = reltablespace AND spcname = 'far' ORDER BY 1"
                             ).fetchall() == [("by_k", "i"), ("one", kind)]


def test_refusal_of_one_view_leaves_the_others(chain, freshet, shop):
    shop.create()
    chain.execute("CREATE MATERIALIZED VIEW a_lucky AS SELECT random()")
    before = shop.leftovers()
    report = freshet("advise", "--refresh-mode", "differential").stdout
    assert "3, of which 2 can" in report and "random()" in report and "a_lucky_new" not in report
    assert shop.leftovers() == before


@pytest.mark.parametrize("statement, stays", [
    ("REFRESH MATERIALIZED VIEW second;", True),
    ('refresh materialized view\n concurrently PUBLIC."second" WITH DATA;', True),
    ("EXECUTE 'REFRESH MATERIALIZED VIEW second';", True),
    ("REFRESH MATERIALIZED VIEW seconds;", False),
    ("REFRESH MATERIALIZED VIEW other.second;", False),
    ("-- REFRESH MATERIALIZED VIEW second;\n", False),
])
def test_view_that_a_function_refreshes_stays(chain, freshet, statement, stays):
    chain.execute("CREATE FUNCTION renew() RETURNS trigger LANGUAGE plpgsql"
                  f" AS $$ BEGIN {statement} RETURN NULL; END $$")
    report = freshet("advise").stdout
    assert ("Function public.renew() refreshes it" in report) == stays
    assert f"of which {0 if stays else 2} can" in report


def test_script_refuses_to_go_around_the_proxy(chain, freshet, proxy, database, psql):
    script = freshet("advise").stdout
    assert "through the Freshet proxy" in psql(database.dsn(), input=script, status=3).stderr
    psql(proxy.dsn(), input=script)
    refusal = psql(database.dsn(), "-v", "revert=1", input=script, status=3).stderr
    assert "through the Freshet proxy" in refusal and materialized(chain) == []


@pytest.mark.parametrize("revert", [False, True])
@pytest.mark.parametrize("change", [
    "CREATE INDEX later ON first (k DESC)", "REVOKE SELECT ON first FROM PUBLIC",
    "CREATE OR REPLACE VIEW shown AS SELECT * FROM first WHERE false",
    "ALTER POLICY some_rows ON t USING (k NOT IN (TABLE first))",
])
def test_script_does_not_undo_a_later_change_unasked(chain, freshet, proxy, psql, change, revert):
    chain.execute("GRANT SELECT ON first TO PUBLIC;"
                  " CREATE POLICY some_rows ON t USING (k IN (TABLE first))")
    script = freshet("advise", "--schedule", "manual").stdout
    if revert:
        psql(proxy.dsn(), input=script)
    chain.execute(change)
    changed = catalog(chain)
    arguments = [proxy.dsn(), "-v", f"revert={revert}"]
    assert "public.first has changed" in psql(*arguments, input=script, status=3).stderr
    assert catalog(chain) == changed
    psql(*arguments, "-v", "overwrite=1", input=script)
    assert bool(materialized(chain)) == revert
