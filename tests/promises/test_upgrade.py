"""A database that an earlier release made opens whole in this one."""

import concurrent.futures
import subprocess
import threading

import pytest

from engine.streams import REVENUE, Streams
from harness import run_program, wait_until
from harness.releases import FORMATS, has_history, released_program

pytestmark = [pytest.mark.skipif(not has_history(), reason="needs the repository's history"),
              pytest.mark.parametrize("catalog_format", FORMATS)]

TABLES = {
    "live": "", "timed": "schedule = '1h'", "cron": "schedule = '@daily'",
    "manual": "schedule = manual", "deltas": "refresh_mode = differential",
    "whole": "refresh_mode = full, schedule = '1s'", "at_once": "refresh_mode = immediate",
    "keyed": "capture = proxy", "paused": "",
}
CHAIN = {"middle": "SELECT sum FROM live", "top": "SELECT max(sum) FROM middle"}
KEPT = """
    SELECT stream_table::text, query, schedule, refresh_mode, capture, status = 'suspended',
           owner::text, relacl::text, obj_description(c.oid),
           ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1)
    FROM freshet.stream_tables JOIN pg_class c ON c.oid = stream_table ORDER BY 1"""
HISTORY = """SELECT stream_table::text, refresh_number, started_at, duration, action, changes,
                    initiated_by, error_code FROM freshet.refresh_history"""
WRITES = ["UPDATE orders SET amount = amount + 1 WHERE id = {n}",
          "INSERT INTO orders SELECT {n} * 1000 + i, 1, i FROM generate_series(1, 400) i",
          "DELETE FROM orders WHERE id / 1000 = {n}",
          "UPDATE customers SET note = 'n' WHERE id = {n}"]


@pytest.fixture
def released(catalog_format, make_role, start_proxy, database, admin):
    """The queries of what that release made. Changes are pending, and its proxy has stopped."""
    proxy = start_proxy(program=released_program(catalog_format))
    old = Streams(proxy.connect(options="-c TimeZone=Asia/Tokyo"))
    old.run("""CREATE TABLE customers (id int PRIMARY KEY, region text, note text);
               CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric);
               INSERT INTO customers VALUES (1, 'north'), (2, 'south');
               INSERT INTO orders VALUES (1, 1, 10), (2, 1, 2.5), (3, 2, 7)""")
    for name, options in TABLES.items():
        old.create(name, REVENUE, options)
    for name, query in CHAIN.items():
        old.create(name, query, "")
    old.create("zoned", "SELECT to_timestamp(max(id) * 0)::text FROM orders", "")

    # The service role is no member of this owner.
    make_role("loner")
    admin.execute("GRANT CREATE ON SCHEMA public TO loner;"
                  " GRANT SELECT, TRIGGER ON orders, customers TO loner")
    Streams(proxy.connect("loner")).create("apart")
    old.run("""CREATE UNIQUE INDEX ON live (region); GRANT SELECT ON live TO loner;
               COMMENT ON TABLE live IS 'kept';
               CREATE TABLE labels (region text REFERENCES live (region) ON DELETE CASCADE);
               INSERT INTO labels VALUES ('north'); UPDATE orders SET amount = amount * 2""")
    old.run("ALTER STREAM TABLE paused SUSPEND")
    for name in old.queries:
        old.refresh(name)
    with pytest.raises(Exception, match="cancel"), \
            old.connection.cursor().copy("SUBSCRIBE live") as feed:
        feed.read_row()
        old.connection.cancel()
        list(feed.rows())
    proxy.stop()
    database.connect().execute("UPDATE orders SET amount = amount + 1")
    return old.queries


def test_all_of_it_survives_beside_running_writers(released, database, direct, start_proxy):
    own = Streams(direct)
    kept, history = own.run(KEPT).fetchall(), own.run(HISTORY).fetchall()
    idle = {name: own.run(f"TABLE {name}").fetchall() for name in ("manual", "paused")}
    assert any(row[5] for row in history)
    ending = threading.Event()

    def write(number):
        writer, count = database.connect(), 0
        while not ending.wait(0.01):
            writer.execute(WRITES[count % len(WRITES)].format(n=number))
            count += 1
        return count

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, number) for number in (1, 2)]
        try:
            proxy = start_proxy()
            wait_until(lambda: own.value("SELECT to_regproc('freshet.format_2') IS NOT NULL"))
            wait_until(lambda: own.value("SELECT count(*) FROM freshet.programs") == len(released))
        finally:
            ending.set()
        assert all(writer.result() for writer in writers)

    assert own.run(KEPT).fetchall() == kept
    assert set(history) <= set(own.run(HISTORY))
    assert {name: own.run(f"TABLE {name}").fetchall() for name in idle} == idle
    new, loner = Streams(proxy.connect(options="-c TimeZone=Asia/Tokyo")), proxy.connect("loner")
    new.queries = released
    for name in ("live", "deltas", "whole", "at_once", "top", "zoned"):
        new.catches_up(name)
    # A timed table may take one refresh for the writers' backlog, and one to rebuild its state.
    for turn in range(3):
        new.run("UPDATE orders SET amount = amount + 1 WHERE id < 4")
        actions = {name: new.refresh(name) for name in released}
        (proxy.connect("postgres") if turn else loner).execute("REFRESH STREAM TABLE apart")
        assert Streams(loner).difference("apart", REVENUE) is None
    assert [name for name, action in actions.items() if action == "full"] == ["whole"]
    assert new.value("SELECT count(*) FROM labels") == 1
    assert new.run("SELECT stream_table::text, kind FROM freshet.health").fetchall() == [
        ("paused", "suspended")]


def test_the_old_capture_and_guards_are_gone_with_the_old_catalog(released, database, admin):
    assert not run_program("status", "--upstream", database.dsn("service")).returncode
    admin.execute("REVOKE EXECUTE ON FUNCTION pg_current_wal_insert_lsn FROM PUBLIC")
    own = Streams(database.connect())
    own.run("CREATE TEMP TABLE record (); CREATE DOMAIN pg_temp.int8 AS int CHECK (false)")
    own.run(WRITES[1].format(n=1))
    own.run("SELECT set_config('freshet.writing', 'manual'::regclass::oid::text, false)")
    assert own.error("DELETE FROM manual").sqlstate == "42809"
    own.run("SELECT freshet.refresh('manual')")
    assert own.difference("manual", REVENUE) is None


def test_its_dump_can_be_restored(released, postgres, database, make_database, start_proxy,
                                  tmp_path):
    postgres.tool("pg_dump", "-Fc", "-f", tmp_path / "dump", database.dsn("postgres"))
    target = make_database()
    postgres.tool("pg_restore", "--exit-on-error", "-d", target.dsn("postgres"), tmp_path / "dump")
    new = Streams(start_proxy(database=target).connect())
    new.queries = released
    for name in ("live", "at_once", "keyed", "top"):
        new.catches_up(name)
    new.run("UPDATE orders SET amount = 0")
    assert new.refresh("live") != "full" and new.refresh("manual")


def test_a_superusers_catalog_waits_for_that_role(catalog_format, database, start_proxy):
    program = released_program(catalog_format)
    as_superuser = ["--upstream", database.dsn("postgres")]
    for more in ([], ["--service-role", "service"]):
        subprocess.run([program, "install", *as_superuser, *more], check=True)
    proxy = start_proxy(program=program)
    Streams(proxy.connect()).run("CREATE TABLE t (n int); CREATE STREAM TABLE copy AS TABLE t")
    proxy.stop()
    new = Streams(start_proxy().connect())
    assert "freshet status" in new.error("REFRESH STREAM TABLE copy").message_hint
    assert not run_program("status", *as_superuser).returncode
    new.run("INSERT INTO t VALUES (1); REFRESH STREAM TABLE copy")
    assert new.value("TABLE copy") == 1
    assert new.value("SELECT freshet.service()::regrole::text") == "service"


def test_it_can_be_uninstalled_without_an_upgrade(released, database, direct):
    result = run_program("uninstall", "--upstream", database.dsn("postgres"))
    assert not result.returncode, result.stderr
    assert not Streams(direct).leftovers() and direct.execute("TABLE live").rowcount == 2


def test_an_owner_that_the_service_role_has_lost_does_not_hold_it_up(released, database, admin,
                                                                     start_proxy):
    admin.execute("ALTER SCHEMA freshet_loner OWNER TO loner")
    proxy = start_proxy()
    Streams(proxy.connect()).refresh("manual", REVENUE)
    loner = Streams(proxy.connect("loner"))
    loner.refresh("apart", REVENUE)
    admin.execute("UPDATE orders SET amount = 0")
    assert loner.refresh("apart", REVENUE) == "differential"


def test_what_users_built_on_the_catalog_is_kept(released, direct, admin, start_proxy):
    direct.execute("""
        CREATE VIEW late WITH (security_barrier) AS
            SELECT stream_table::text FROM freshet.stream_tables WHERE schedule = '1h';
        CREATE PROCEDURE nightly() BEGIN ATOMIC SELECT freshet.refresh('manual'); END""")
    admin.execute("REVOKE SELECT ON freshet.refresh_history FROM PUBLIC;"
                  " GRANT SELECT ON freshet.refresh_history TO app")
    new = Streams(start_proxy().connect())
    new.refresh("live", REVENUE)
    new.run("CALL nightly()")
    assert not new.difference("manual", REVENUE) and new.value("TABLE late") == "timed"
    assert new.value("SELECT reloptions FROM pg_class WHERE relname = 'late'") == [
        "security_barrier=true"]
    assert new.run("SELECT has_table_privilege(r, 'freshet.refresh_history', 'SELECT')"
                   " FROM unnest('{app,loner}'::name[]) r").fetchall() == [(True,), (False,)]


def test_a_table_that_was_broken_can_be_mended_afterwards(released, direct, start_proxy):
    direct.execute("ALTER TABLE orders DROP amount CASCADE")
    new = Streams(start_proxy().connect())
    new.run("ALTER STREAM TABLE middle RENAME TO centre")
    new.run("CREATE OR REPLACE STREAM TABLE manual AS SELECT id FROM orders")
    new.refresh("manual", "SELECT id FROM orders")
