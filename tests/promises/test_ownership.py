"""Changing a stream table's owner and dropping a role work as they do for a materialized view."""

import concurrent.futures

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until


@pytest.fixture
def heir(make_role, shop, admin, proxy):
    """A served role, of which `app` is a member, with all that a stream table needs."""
    make_role("heir", "ROLE app")
    admin.execute("GRANT CREATE ON SCHEMA public TO heir;"
                  " GRANT SELECT, TRIGGER ON orders, customers TO heir")
    own = Streams(proxy.connect("heir"))
    own.queries = shop.queries
    return own


def schemas(streams):
    return [name for (name,) in streams.run("SELECT nspname FROM pg_namespace"
                                            " WHERE nspname LIKE 'freshet\\_%' ORDER BY 1")]


@pytest.mark.parametrize("options", ["", "schedule = manual", "schedule = '1h'",
                                     "refresh_mode = immediate", "capture = proxy"])
@pytest.mark.parametrize("statement", ["ALTER TABLE revenue OWNER TO heir",
                                       "REASSIGN OWNED BY app TO heir"])
def test_the_scheduler_follows_a_new_owner(shop, heir, admin, options, statement):
    shop.create(options=options)
    shop.run("CREATE INDEX kept ON revenue (region)")
    admin.execute(statement)
    wait_until(lambda: heir.about("owner::text") == "heir" and heir.about("effective_mode"))
    for _ in range(2):
        shop.run("UPDATE orders SET amount = amount + 1")
        heir.refresh()
    assert heir.about("last_action") != "full" and heir.value("SELECT to_regclass('kept')")
    wait_until(lambda: not heir.run("TABLE freshet.health").fetchall())


def test_a_member_that_takes_a_table_over_outlives_the_old_owners_grants(shop, heir, admin):
    heir.create()
    for statement in "REASSIGN OWNED BY heir TO app", "DROP OWNED BY heir":
        admin.execute(statement)
        for _ in range(2):
            shop.run("UPDATE orders SET amount = amount + 1")
            shop.refresh()


@pytest.mark.parametrize("transaction", [False, True])
def test_a_refresh_follows_it_at_once(shop, heir, transaction):
    shop.create()
    shop.create("top", "SELECT max(sum) FROM revenue")
    shop.refresh()
    shop.run("BEGIN" if transaction else "SELECT")
    shop.run("ALTER TABLE revenue OWNER TO heir; UPDATE orders SET amount = 1")
    shop.refresh()
    shop.refresh("top")
    assert shop.about("owner::text") == "heir"


def test_a_new_owner_without_the_rights_makes_it_fail_until_they_are_granted(shop, heir, admin):
    shop.create(options="")
    admin.execute("REVOKE SELECT ON orders FROM heir; ALTER TABLE revenue OWNER TO heir")
    wait_until(lambda: shop.about("status") == "failing")
    admin.execute("GRANT SELECT ON orders TO heir; UPDATE orders SET amount = 1")
    heir.catches_up()
    assert shop.about("owner::text") == "heir"


@pytest.mark.parametrize("transaction", [False, True])
def test_an_event_trigger_may_give_new_tables_away(shop, heir, admin, transaction):
    admin.execute("""
        CREATE FUNCTION give() RETURNS event_trigger LANGUAGE plpgsql AS $$
        DECLARE name text;
        BEGIN
            FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
                        WHERE schema_name = 'public' AND command_tag LIKE 'CREATE TABLE%' LOOP
                EXECUTE format('ALTER TABLE %s OWNER TO heir', name);
            END LOOP;
        END $$;
        CREATE EVENT TRIGGER give ON ddl_command_end EXECUTE FUNCTION give()""")
    shop.run("BEGIN" if transaction else "SELECT")
    shop.create()
    shop.run("COMMIT" if transaction else "SELECT")
    shop.run("UPDATE orders SET amount = 1")
    assert heir.refresh() == "differential" and heir.about("owner::text") == "heir"


@pytest.mark.parametrize("options", ["", "capture = proxy", "refresh_mode = immediate"])
def test_a_role_can_be_dropped_after_its_last_table(shop, heir, admin, options):
    heir.create(options=options)
    admin.execute("UPDATE orders SET amount = 1")
    heir.refresh()
    wait_until(lambda: admin.execute("SELECT FROM pg_proc WHERE proname LIKE 'probe%'").rowcount)
    heir.run("DROP STREAM TABLE revenue")
    wait_until(lambda: not schemas(shop))
    admin.execute("REVOKE ALL ON SCHEMA public FROM heir;"
                  " REVOKE ALL ON orders, customers FROM heir; DROP ROLE heir")
    assert shop.run("UPDATE orders SET amount = 2").rowcount == 3


@pytest.mark.parametrize("statement", [
    f"EXPLAIN CREATE STREAM TABLE t AS {REVENUE}",
    "CREATE STREAM TABLE t AS SELECT 1 / 0 FROM orders",
    f"CREATE STREAM TABLE t AS {REVENUE}; DROP STREAM TABLE t",
    "EXPLAIN CREATE STREAM TABLE t AS TABLE missing",
])
def test_a_statement_that_leaves_no_table_leaves_no_schema(heir, statement):
    try:
        heir.run(statement)
    except Exception as error:
        assert error.sqlstate in ("22012", "42P01")
    wait_until(lambda: not schemas(heir), timeout=10)


def test_an_owner_schema_that_comes_and_goes_fails_no_statement(shop):
    for turn in range(15):
        shop.create(options="")
        shop.run("SELECT; " * (turn % 2) + "DROP STREAM TABLE revenue")
    wait_until(lambda: not schemas(shop))


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_job_can_refresh_every_materialized_view(shop, how):
    shop.create(options="")
    names = shop.run("SELECT format('%I.%I', schemaname, matviewname) FROM pg_matviews").fetchall()
    for (name,) in names:
        shop.run(f"REFRESH MATERIALIZED VIEW {how} {name}")
    shop.run("UPDATE orders SET amount = 1")
    assert names and shop.is_current()


@pytest.mark.parametrize("options", ["", "capture = proxy", "refresh_mode = immediate"])
def test_drop_owned_needs_no_proxy_where_the_sources_go_too(shop, heir, admin, options):
    heir.run("CREATE TABLE own (n int PRIMARY KEY)")
    heir.create("copy", "TABLE own", options)
    admin.execute("INSERT INTO own VALUES (1)")
    heir.refresh("copy")
    wait_until(lambda: admin.execute("SELECT FROM pg_proc WHERE proname LIKE 'probe%'").rowcount)
    admin.execute("DROP OWNED BY heir; DROP ROLE heir")
    wait_until(lambda: not schemas(shop))


@pytest.mark.parametrize("statement", ["DROP OWNED BY heir", "DROP ROLE heir"])
def test_a_former_owner_can_go_at_once(shop, heir, proxy, statement):
    heir.create()
    proxy.connect("postgres").execute(f"""
        ALTER TABLE revenue OWNER TO app; REVOKE ALL ON SCHEMA public FROM heir;
        REVOKE ALL ON orders, customers FROM heir; {statement}""")
    shop.run("UPDATE orders SET amount = 1")
    shop.refresh()


def test_a_role_that_may_create_nothing_gets_no_schema(make_role, shop, database):
    shop.create()
    make_role("reader")
    reader = Streams(database.connect("reader"))
    assert reader.error("SELECT freshet.make_owner_schema('reader'::regrole)").sqlstate == "42501"


@pytest.mark.parametrize("statement", [
    "REFRESH STREAM TABLE revenue", "VERIFY STREAM TABLE revenue",
    "ALTER STREAM TABLE revenue SUSPEND"])
def test_a_statement_that_waits_for_a_change_of_owner_goes_on(shop, heir, proxy, admin, statement):
    shop.create()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with shop.connection.transaction():
            shop.run("ALTER STREAM TABLE revenue OWNER TO heir")
            waiting = pool.submit(proxy.connect().execute, statement)
            wait_until(lambda: admin.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
        assert statement.startswith(waiting.result().statusmessage)
