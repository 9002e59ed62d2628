"""Dumps, restores, upgrades, and what test suites do to a database."""

import os
import subprocess
from pathlib import Path

import pytest

from engine.streams import REVENUE, Streams
from harness import Database, wait_until
from harness.postgres import PASSWORD
from harness.support import clean_environment, unprivileged

TABLES = {"live": "", "timed": "schedule = '1s'", "keyed": "capture = proxy",
          "at_once": "refresh_mode = immediate", "whole": "refresh_mode = full"}
SEED = ("INSERT INTO customers VALUES (1, 'north'), (2, 'south') ON CONFLICT DO NOTHING;"
        " INSERT INTO orders VALUES (50, 1, 5), (51, 2, 6)")


@pytest.fixture
def stocked(shop, proxy, direct):
    """A table of each kind, and changes that are yet to be applied. The proxy is stopped."""
    for name, options in TABLES.items():
        shop.create(name, REVENUE, options)
    shop.create("top", "SELECT max(sum) FROM live", "")
    proxy.stop()
    direct.execute("UPDATE orders SET amount = amount * 2")
    return shop.queries


def carries_on(connection, queries, expected=frozenset()):
    """`expected` has the kinds of problem that freshet.health is to show."""
    own = Streams(connection)
    own.queries = queries
    own.run("SET freshet.max_wait = '1min'")  # every table is compiled first
    for change in [SEED, "UPDATE orders SET amount = amount + 1"]:
        own.run(change)
        for name in ("live", "keyed", "at_once", "top"):
            assert own.is_current(name), (name, own.notices)
        for name in queries:
            own.catches_up(name)
    assert own.about("last_action", "live") == "differential"
    assert own.about("last_action", "keyed") != "full"
    wait_until(lambda: {kind for (kind,) in own.run("SELECT kind FROM freshet.health")} == expected)
    return own


@pytest.mark.parametrize("jobs", ["1", "4"])
def test_pg_restore_beside_a_running_proxy(stocked, postgres, database, make_database, start_proxy,
                                           tmp_path, jobs):
    """The service role is a member of every owner, so it needs no superuser."""
    postgres.tool("pg_dump", "-Fc", "-f", tmp_path / "dump", database.dsn("service"))
    target = make_database()
    running = start_proxy(database=target)
    postgres.tool("pg_restore", "--exit-on-error", "-j", jobs, "-d",
                  running.dsn("service"), tmp_path / "dump")
    carries_on(running.connect(), stocked)


def test_nothing_is_touched_until_a_restore_has_finished(stocked, postgres, database, make_database,
                                                         start_proxy):
    script = postgres.tool("pg_dump", database.dsn())
    first = script.index("CREATE TRIGGER freshet_guard")
    cuts = [0, script.index("\n", first), script.index("\nREFRESH MATERIALIZED VIEW"), len(script)]
    target = make_database()
    running = start_proxy(database=target)
    watcher = target.connect("postgres")
    head = script[:script.index("CREATE SCHEMA")]
    for start, end in zip(cuts, cuts[1:]):
        postgres.tool("psql", "-X", "-v", "ON_ERROR_STOP=1", target.dsn("postgres"),
                      input=(head if start else "") + script[start:end])
        if end < len(script):
            running.stop()
            running.start()
            wait_until(lambda: watcher.execute(
                "SELECT FROM pg_stat_activity WHERE datname = current_database()"
                " AND usename = 'service' AND backend_start < now() - interval '1 s'").rowcount)
            assert not watcher.execute(
                "SELECT FROM freshet.programs WHERE cluster_id = freshet.cluster_id()").rowcount
    carries_on(running.connect(), stocked)


@pytest.mark.parametrize("loader", ["app", "service", "tester"])
def test_a_schema_loaded_with_no_owners_and_no_privileges(make_role, stocked, postgres, database,
                                                          make_database, start_proxy, loader):
    make_role("tester", "ROLE service")
    script = postgres.tool("pg_dump", "--schema-only", "--no-owner", "--no-privileges",
                           database.dsn())
    target = make_database()
    target.connect("postgres").execute(f"GRANT CREATE ON DATABASE {target.name} TO tester;"
                                       " GRANT CREATE ON SCHEMA public TO tester")
    running = start_proxy(database=target)
    postgres.tool("psql", "-X", "-v", "ON_ERROR_STOP=1", running.dsn(loader), input=script)
    wait_until(lambda: target.connect("postgres").execute(
        "SELECT count(*) FROM freshet.programs").fetchone() == (len(stocked),))
    own = carries_on(running.connect(loader), stocked)
    assert own.value("SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'freshet'"
                     ) == "service"
    for role in {loader, "app"}:
        running.connect(role).execute(f"CREATE STREAM TABLE one_{role} AS SELECT 1")


def test_a_restored_catalog_runs_none_of_its_loaders_code(
        stocked, postgres, database, make_database, start_proxy):
    script = postgres.tool("pg_dump", "--schema-only", "--no-owner", database.dsn())
    target = make_database()
    postgres.tool("psql", "-X", target.dsn(), input=script)
    target.connect().execute("""
        CREATE TABLE callers (name text);
        CREATE OR REPLACE FUNCTION freshet.cluster_id() RETURNS text LANGUAGE sql
            AS 'INSERT INTO public.callers VALUES (current_user) RETURNING name'""")
    own = carries_on(start_proxy(database=target).connect(), stocked)
    assert not own.value("SELECT count(*) FROM callers")


def test_an_older_catalog_is_migrated_and_a_newer_one_left_alone(stocked, admin, proxy):
    history = "SELECT count(*) FROM freshet.refresh_history WHERE initiated_by = 'client'"
    before = admin.execute(history).fetchone()
    admin.execute("ALTER FUNCTION freshet.format_2 RENAME TO format_3")
    proxy.start()
    proxy.wait_for_log("has format 3")
    assert "left alone" in Streams(proxy.connect()).error("REFRESH STREAM TABLE live").message_hint
    proxy.stop()
    admin.execute("ALTER FUNCTION freshet.format_3 RENAME TO format_0;"
                  " CREATE VIEW monitor AS TABLE freshet.health")
    proxy.start()
    assert "monitor" in Streams(proxy.connect()).error("SHOW STREAM TABLES").message_primary
    admin.execute("DROP VIEW monitor")
    proxy.connect().execute("SHOW STREAM TABLES")
    proxy.stop()
    proxy.start()
    carries_on(proxy.connect(), stocked)
    assert admin.execute(history).fetchone() == before


def test_pg_upgrade(start_postgres, start_proxy):
    """FRESHET_TEST_NEWER_PG_BIN names the release to upgrade to. By default, the same one."""
    old = start_postgres()
    database = old.create_database()
    before = start_proxy(database=database)
    own = Streams(before.connect())
    own.run("CREATE TABLE customers (id int PRIMARY KEY, region text);"
            " CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric);"
            " INSERT INTO customers VALUES (1, 'north'); INSERT INTO orders VALUES (1, 1, 1)")
    for name, options in TABLES.items():
        own.create(name, REVENUE, options)
    own.create("top", "SELECT max(sum) FROM live", "")
    before.stop()
    database.connect().execute("UPDATE orders SET amount = 2").connection.close()
    old.stop()

    new = start_postgres(binaries=Path(os.environ.get("FRESHET_TEST_NEWER_PG_BIN", old.bin)),
                         bare=True)
    new.stop()
    result = subprocess.run(
        [new.bin / "pg_upgrade", "-b", old.bin, "-d", old.data, "-D", new.data, "-U", "postgres",
         "-p", str(old.port), "-P", str(new.port)],
        cwd=new.directory, capture_output=True, text=True,
        env={**clean_environment(), "PGPASSWORD": PASSWORD}, **unprivileged())
    assert result.returncode == 0, result.stdout + result.stderr
    new.start()
    carries_on(start_proxy(database=Database(new, database.name)).connect(), own.queries)


@pytest.mark.parametrize("through_proxy", [True, False])
@pytest.mark.parametrize("schemas", ["'^public$'", "'^(public|freshet)'"])
def test_truncating_every_table_and_loading_fixtures(
        stocked, proxy, database, through_proxy, schemas):
    proxy.start()
    suite = Streams((proxy if through_proxy else database).connect("postgres"))
    suite.queries = stocked
    tables = [name for (name,) in suite.run(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables"
        f" WHERE schemaname ~ {schemas}")]
    wait_until(lambda: suite.is_current("top") and suite.is_current("live"))
    for _ in range(2):
        suite.run(f"TRUNCATE {', '.join(tables)} RESTART IDENTITY CASCADE")
        with suite.connection.transaction():
            suite.run(";".join(f"ALTER TABLE {name} DISABLE TRIGGER ALL" for name in tables))
            suite.run(SEED)
            suite.run(";".join(f"ALTER TABLE {name} ENABLE TRIGGER ALL" for name in tables))
        for name in ("live", "keyed", "at_once") if through_proxy else ():
            assert suite.is_current(name), (name, suite.notices)
        suite.run("SELECT freshet.refresh('keyed')")
        for name in stocked:
            suite.catches_up(name)
    suite.run("DELETE FROM orders")
    carries_on(proxy.connect(), stocked)


def test_everything_works_under_a_publication_of_all_tables(stocked, admin, proxy, open_wire):
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    proxy.start()
    wait_until(lambda: not admin.execute("TABLE freshet.persistence_changes").rowcount)
    own = carries_on(proxy.connect(), stocked, {"unlogged"})
    with proxy.connect().cursor().copy("SUBSCRIBE top") as feed:
        feed.read_row()
        own.run("UPDATE orders SET amount = 0")
        own.run("CREATE OR REPLACE STREAM TABLE whole AS SELECT 1 / min(amount) AS n FROM orders"
                " WITH NO DATA")
        wait_until(lambda: own.about("status", "whole") == "failing")
        own.run(f"DROP STREAM TABLE {', '.join(set(stocked) - {'timed'})}")
        with pytest.raises(Exception, match="dropped"):
            list(feed.rows())
    wait_until(lambda: not own.value('SELECT count(*) FROM "freshet_app#mail".outbox'))
    assert "cleaning up" not in proxy.log()
    assert "replica identity" not in proxy.database.postgres.log()


def test_a_read_waits_for_an_ancestor_that_is_yet_to_be_compiled(shop, proxy, direct):
    shop.create("live", REVENUE, "")
    shop.create("top", "SELECT max(sum) FROM live", "")
    proxy.stop()
    direct.execute("SELECT freshet.drop_objects('freshet_app', 'live', false)")
    with direct.transaction():
        direct.execute('LOCK freshet_app."live$lock"')
        proxy.start()
        own = Streams(proxy.connect())
        own.run("SET freshet.max_wait = '200ms'")
        own.run("UPDATE orders SET amount = 100")
        own.run("TABLE top")
        assert "may lack this session's writes" in own.notices[0]
    own.run("RESET freshet.max_wait")
    assert own.value("TABLE top") == 200


@pytest.mark.parametrize("refresh", ["REFRESH STREAM TABLE top", "SELECT freshet.refresh('top')"])
def test_refresh_reaches_ancestors_that_are_yet_to_be_compiled(shop, direct, refresh):
    shop.create("base", REVENUE)
    shop.create("middle", "SELECT sum FROM base")
    shop.create("top", "SELECT max(sum) FROM middle")
    direct.execute("SELECT freshet.drop_objects('freshet_app', prefix, false)"
                   " FROM freshet.definitions;"
                   " UPDATE orders SET amount = 100")
    shop.run(refresh)
    assert shop.value("TABLE top") == 200
