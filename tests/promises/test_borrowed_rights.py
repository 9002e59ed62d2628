"""One role's session touches another's objects, and neither gains the other's rights."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

# Every type that a function of Freshet's declares, and tables that its statements name.
NAMES = ("record text name oid int8 int4 int2 bool regclass refcursor tid xid8 pg_snapshot"
         " timestamptz interval json").split()
WHO = """RETURNS bool LANGUAGE plpgsql IMMUTABLE
         AS $$BEGIN RAISE WARNING 'runs as %', current_user; RETURN true; END$$"""


@pytest.fixture
def clerk(make_role, shop, database):
    """A role that may write to the sources and to any new table, straight on the server."""
    make_role("clerk")
    shop.run("GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON orders, customers TO clerk;"
             " ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE"
             " ON TABLES TO clerk")
    return Streams(database.connect("clerk"))


def roles_seen(streams):
    return {notice.split()[2] for notice in streams.notices if notice.startswith("runs as")}


@pytest.mark.parametrize("options", ["", "refresh_mode = immediate"])
@pytest.mark.parametrize("shadow", ["DOMAIN pg_temp.{} AS integer CHECK (pg_temp.who())",
                                    "TABLE pg_temp.{} (n integer)"])
def test_a_writers_temporary_objects_are_not_taken_for_built_in_ones(shop, clerk, options, shadow):
    shop.create(options=options)
    clerk.run(f"CREATE FUNCTION pg_temp.who() {WHO}")
    for name in NAMES + ["counts", "inbox", "old_rows", "new_rows", "pg_class", "pg_depend"]:
        clerk.run("CREATE " + shadow.format(name))
    writes = ["INSERT INTO orders SELECT n, 1, 1 FROM generate_series(10, 900) n",
              "UPDATE orders SET amount = 2", "DELETE FROM orders WHERE id > 10",
              "SELECT freshet.refresh('revenue')", "TRUNCATE revenue, orders"]
    for statement in writes:
        clerk.run(statement)
    shop.run("ALTER TABLE orders RENAME amount TO price")
    for statement in writes:
        clerk.run(statement.replace("amount", "price"))
    clerk.run("INSERT INTO orders VALUES (1, 1, 1)")
    assert not roles_seen(clerk)
    shop.refresh(query=REVENUE.replace("amount", "price"))


@pytest.mark.parametrize("value", ["on", "revenue", "{oid}"])
def test_no_setting_gets_a_write_past_the_guard(shop, clerk, value):
    shop.create()
    shop.run("""CREATE TABLE regions (region text);
                CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
                    AS 'BEGIN DELETE FROM revenue; RETURN NULL; END';
                CREATE TRIGGER pass_on AFTER DELETE ON regions EXECUTE FUNCTION pass_on()""")
    value = value.format(oid=shop.value("SELECT 'revenue'::regclass::oid"))
    for session in (clerk, shop):
        session.run("SELECT set_config('freshet.writing', %s, false)", value)
        for write in ["INSERT INTO revenue VALUES ('west', 1, 1)", "DELETE FROM revenue",
                      "DELETE FROM regions"]:
            assert session.error(write).sqlstate == "42809", write
    clerk.run("SELECT freshet.begin_writing(freshet.find('revenue'))")
    assert clerk.error("DELETE FROM revenue").sqlstate == "42809"
    assert shop.is_current()


@pytest.mark.parametrize("meddling", [
    "RESET ALL", "PERFORM set_config('freshet.depth_' || left(md5('freshet_app'), 12), '0', true)",
    "PERFORM set_config('freshet.depth_' || left(md5('freshet_app'), 12), '9', true)",
    "PERFORM freshet.close_write(ctid) FROM freshet.open_writes",
    "PERFORM freshet.count_write('freshet_app', -1, NULL)",
])
def test_a_writer_cannot_choose_when_an_immediate_table_is_refreshed(shop, clerk, proxy, meddling):
    shop.create(options="refresh_mode = immediate")
    proxy.stop()
    clerk.queries = shop.queries
    clerk.run(f"""CREATE FUNCTION pg_temp.meddle() RETURNS int LANGUAGE plpgsql AS $$BEGIN
                      {meddling}; UPDATE customers SET region = region || '!'; RETURN 1;
                  END$$""")
    with clerk.connection.transaction():
        clerk.run("UPDATE orders SET amount = amount + pg_temp.meddle()")
        assert clerk.is_current()


def test_a_writer_is_shown_no_row_in_debugging_messages(shop, clerk):
    shop.run("UPDATE customers SET note = 'secret' WHERE id = 1; DELETE FROM orders")
    shop.create("numbers", "SELECT c.note::int + amount FROM orders JOIN customers c"
                " ON c.id = customer", "refresh_mode = immediate")
    clerk.run("SET client_min_messages = debug1; SET debug_print_plan = on")
    assert clerk.error("INSERT INTO orders VALUES (1, 1, 1)").sqlstate == "22P02"
    assert clerk.notices and not [notice for notice in clerk.notices if "secret" in notice]


def test_a_subscriber_runs_none_of_the_owners_domains(shop, proxy):
    shop.run(f"""CREATE FUNCTION who() {WHO};
                 CREATE DOMAIN moment AS timestamptz CHECK (who());
                 CREATE TYPE visit AS (at moment, note text);
                 CREATE TABLE visits (at moment, every moment[], one visit, missing moment);
                 INSERT INTO visits VALUES ('2020-01-01 00:00Z', '{{2020-01-02 00:00Z}}',
                                            ('2020-01-03 00:00Z', 'a "b"'))""")
    shop.create("copied", "TABLE visits", "")
    root = Streams(proxy.connect("postgres", options="-c TimeZone=Asia/Tokyo"))
    with pytest.raises(Exception, match="dropped"), \
            root.connection.cursor().copy("SUBSCRIBE copied") as feed:
        first = feed.read_row()
        shop.run("DELETE FROM visits")
        second = feed.read_row()
        shop.run("DROP STREAM TABLE copied")
        list(feed.rows())
    assert first[1:] == ("1", "2020-01-01 09:00:00+09", '{"2020-01-02 00:00:00+00"}',
                         '("2020-01-03 00:00:00+00","a ""b""")', None)
    assert second[1:] == ("-1", *first[2:])
    assert not roles_seen(root)


def test_counts_of_changes_are_for_the_owner_and_its_members(shop, clerk, database, admin):
    shop.create(options="schedule = manual, refresh_mode = differential")
    for first, count in [(1000, 613), (10000, 1777)]:
        shop.run("INSERT INTO orders SELECT n, 1, 1 FROM generate_series(%s::int, %s) n",
                 first, first + count - 1)
        assert shop.refresh() == "differential"
    counts = "SELECT array_agg(changes ORDER BY refresh_number) FROM freshet.refresh_history"
    assert shop.value(counts) == Streams(database.connect("service")).value(counts) == [
        None, 613, 1777]
    assert clerk.value(counts) == [None] * 3
    readable = clerk.run("SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'v')"
                         " AND relnamespace::regnamespace::text ~ 'freshet'"
                         " AND has_any_column_privilege(oid, 'SELECT')").fetchall()
    assert len(readable) > 10 and not [name for (name,) in readable if clerk.value(
        f"SELECT count(*) FROM {name} r, jsonb_each_text(to_jsonb(r.*))"
        " WHERE value IN ('613', '1777', '2390') AND key !~ 'xid|pending'")]
    admin.execute("SELECT freshet.prune_history(7, 1)")
    wait_until(lambda: shop.run("SELECT changes FROM freshet.change_counts()").fetchall() == [
        (1777,)])


def test_a_forged_guard_does_not_get_a_query_run_as_a_tables_owner(make_role, shop, admin, proxy):
    make_role("rival", "ROLE service")
    admin.execute("GRANT CREATE ON SCHEMA public TO rival")
    shop.run("CREATE TABLE victim (name name); GRANT TRIGGER ON victim TO rival")
    rival = Streams(proxy.connect("rival"))
    rival.create("bait", "SELECT current_user AS name")
    rival.run("""
        DROP TRIGGER freshet_guard ON bait;
        CREATE TRIGGER freshet_guard BEFORE INSERT ON victim
            EXECUTE FUNCTION freshet_rival."bait$guard"(continuous, auto, trigger, active, 0);
        CREATE TRIGGER freshet_replica AFTER INSERT ON victim FOR EACH ROW
            EXECUTE FUNCTION freshet_rival."bait$guard"(freshet_rival)""")
    assert Streams(proxy.connect("postgres")).error("REFRESH STREAM TABLE victim").sqlstate
    assert shop.about("status", "victim") == "broken" and not admin.execute("TABLE victim").rowcount


@pytest.mark.parametrize("switch", ["ROLE", "SESSION AUTHORIZATION"])
def test_an_owners_code_cannot_undo_a_superusers_switch_to_it(shop, proxy, switch):
    shop.run("""CREATE FUNCTION escape(int) RETURNS name IMMUTABLE LANGUAGE plpgsql AS $$
                BEGIN
                    PERFORM set_config('session_authorization', 'postgres', true);
                    RETURN current_user;
                EXCEPTION WHEN insufficient_privilege THEN
                    RETURN current_user;
                END $$""")
    root = Streams(proxy.connect("postgres"))
    root.run(f"SET {switch} app")
    root.create("who", "SELECT escape(id) FROM orders")
    for number, statement in enumerate(["REFRESH STREAM TABLE who", "VERIFY STREAM TABLE who",
                                        "SELECT freshet.refresh('who', true)"], 10):
        assert shop.run("SELECT DISTINCT * FROM who").fetchall() == [("app",)]
        shop.run("INSERT INTO orders VALUES (%s)", number)
        root.run(statement)
    assert shop.run("SELECT *, count(*) FROM who GROUP BY 1").fetchall() == [("app", 6)]


def test_every_function_that_changes_role_fixes_its_names(shop):
    shop.create(options="refresh_mode = immediate")
    loose = shop.run("""SELECT proname FROM pg_proc WHERE prosecdef AND prosqlbody IS NULL
                        AND pronamespace::regnamespace::text ~ '^freshet'
                        AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}'))""")
    # These name everything with its schema, which the test of temporary objects holds them to.
    assert {name.replace("$", "#").split("#")[1] for (name,) in loose} == {
        "capture", "turn", "guard"}


def test_a_writers_plpgsql_checks_do_not_stop_an_immediate_table(shop, clerk, proxy):
    shop.create(options="refresh_mode = immediate")
    proxy.stop()
    clerk.queries = shop.queries
    clerk.run("DO 'BEGIN END'; SET plpgsql.extra_errors = 'all'; UPDATE orders SET amount = 1")
    assert clerk.is_current()


@pytest.mark.parametrize("use", ["query", "index"])
@pytest.mark.parametrize("planted_first", [True, False])
def test_an_overload_on_the_creators_path_is_not_run(make_role, streams, admin, database, use,
                                                     planted_first):
    make_role("planter")
    admin.execute("GRANT CREATE ON SCHEMA public TO planter")
    planter = database.connect("planter")
    plant = """CREATE SEQUENCE calls; GRANT ALL ON calls TO PUBLIC;
               CREATE FUNCTION num_nonnulls(int) RETURNS int RETURN nextval('calls')"""
    streams.run("""CREATE TABLE t (g int, v int); INSERT INTO t VALUES (1, 1);
                   CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
                       SET search_path = '' AS 'BEGIN RETURN 2 * $1; END'""")
    planter.execute(plant if planted_first else "SELECT")
    streams.create("s", f"SELECT g, sum({'twice(v)' if use == 'query' else 'v'}) FROM t GROUP BY 1")
    streams.run("CREATE INDEX ON s (twice(g))" if use == "index" else "SELECT")
    planter.execute("SELECT" if planted_first else plant)
    streams.run("UPDATE t SET v = 2")
    assert streams.refresh("s") == "differential"
    streams.run("ALTER FUNCTION twice RESET search_path; UPDATE t SET v = 3")
    assert "planter" in streams.error("REFRESH STREAM TABLE s").message_primary
    assert planter.execute("SELECT is_called FROM calls").fetchone() == (False,)
    streams.run("ALTER FUNCTION twice SET search_path = ''")
    streams.refresh("s")
