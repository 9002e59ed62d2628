"""An owner's SQL runs with that owner's rights, and nobody else sees its rows."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until


@pytest.fixture
def analyst(make_role, shop, proxy, admin):
    """Another role that the service role can act as, and that may create tables."""
    make_role("analyst")
    admin.execute("GRANT analyst TO service; GRANT CREATE ON SCHEMA public TO analyst")
    return Streams(proxy.connect("analyst"))


def test_a_reader_with_trigger_privilege_gets_deltas(shop, analyst):
    shop.run("GRANT SELECT, TRIGGER ON orders, customers TO analyst")
    analyst.create(options="")
    shop.run("DELETE FROM orders WHERE id = 1")
    analyst.catches_up()
    assert analyst.about("last_action") == "differential"
    analyst.run("DROP STREAM TABLE revenue")
    assert analyst.leftovers() == []


def test_without_it_the_reason_is_named(shop, analyst):
    shop.run("GRANT SELECT ON orders, customers TO analyst")
    error = analyst.error(f"CREATE STREAM TABLE s WITH (refresh_mode = differential) AS {REVENUE}")
    assert error.sqlstate == "42501" and "TRIGGER ON public.customers" in error.message_detail
    analyst.create()
    shop.run("DELETE FROM orders WHERE id = 1")
    assert analyst.refresh() == "full"


def test_a_revoked_privilege_stops_the_flow_of_rows(shop, analyst):
    shop.run("GRANT SELECT, TRIGGER ON orders, customers TO analyst")
    analyst.create()
    shop.run("REVOKE SELECT ON orders FROM analyst; INSERT INTO orders VALUES (4, 1, 1)")
    assert analyst.error("REFRESH STREAM TABLE revenue").sqlstate == "42501"


def test_row_level_security_holds(shop, analyst):
    shop.run("GRANT SELECT, TRIGGER ON orders TO analyst")
    analyst.create("mine", "SELECT id FROM orders")
    shop.run("ALTER TABLE orders ENABLE ROW LEVEL SECURITY;"
             " CREATE POLICY few ON orders USING (id = 1); INSERT INTO orders VALUES (4, 1, 1)")
    assert analyst.refresh("mine") == "full"
    assert analyst.run("TABLE mine").fetchall() == [(1,)]


def test_others_can_write_the_source_but_touch_nothing_of_ours(shop, analyst):
    shop.run("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO analyst;"
             " GRANT INSERT ON orders TO analyst")
    shop.create("shares", "SELECT customer, sum(100 / amount) FROM orders GROUP BY 1", "")
    shop.run("REVOKE ALL ON shares FROM analyst")
    analyst.run("INSERT INTO orders VALUES (4, 1, 0)")
    for statement in ('TABLE freshet_app."orders#log"', "REFRESH STREAM TABLE shares",
                      "SELECT freshet.refresh('shares')", "DROP STREAM TABLE shares",
                      "DELETE FROM freshet.progress"):
        assert analyst.error(statement).sqlstate == "42501", statement
    assert analyst.run("UPDATE freshet.own_progress SET snapshot = NULL").rowcount == 0
    assert analyst.value("SELECT count(*) FROM pg_class WHERE relname ~ '[$#]'"
                         " AND relkind IN ('r', 'v') AND has_table_privilege(oid, 'SELECT')") == 0
    wait_until(lambda: analyst.about("status", "shares") == "failing")
    assert "division" not in analyst.about("last_error", "shares")


def test_a_scheduled_refresh_runs_as_the_owner_and_cannot_become_the_service(shop, analyst):
    analyst.run("""
        CREATE TABLE t (a int);
        CREATE FUNCTION who(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            BEGIN
                PERFORM set_config('role', 'none', true);
            EXCEPTION WHEN insufficient_privilege THEN
            END;
            RETURN current_user;
        END $$""")
    analyst.create("who", "SELECT who(a) FROM t", "")
    analyst.run("INSERT INTO t VALUES (1)")
    assert wait_until(lambda: analyst.run("TABLE who").fetchall()) == [("analyst",)]


def test_an_owner_that_the_service_cannot_act_as_is_told_so(analyst, admin):
    admin.execute("REVOKE analyst FROM service")
    analyst.run("CREATE TABLE t (a int)")
    error = analyst.error("CREATE STREAM TABLE copy AS TABLE t")
    assert error.message_hint.startswith("Run GRANT analyst TO service")
    analyst.create("copy", "TABLE t")
    analyst.run("INSERT INTO t VALUES (1)")
    assert analyst.refresh("copy") == "differential"


def test_a_member_refreshes_and_drops_through_the_runner(shop, proxy):
    shop.create()
    shop.run("DELETE FROM orders WHERE id = 1")
    member = Streams(proxy.connect("service"))
    assert member.refresh(query=REVENUE) == "differential"
    member.run("DROP STREAM TABLE revenue")
    assert member.leftovers() == []


def test_the_runner_makes_no_new_file_and_outlasts_failures_and_upkeep(shop, proxy, admin):
    shop.create("shares", "SELECT sum(100 / amount) FROM orders")
    member = Streams(proxy.connect("service"))
    member.queries = shop.queries
    member.refresh("shares")
    runner = 'freshet_app."shares$gate"'
    file = f"SELECT pg_relation_filenode('{runner}')"
    before = shop.value(file)
    shop.run("UPDATE orders SET amount = 0")
    assert member.error("REFRESH STREAM TABLE shares").sqlstate == "22012"
    shop.run("UPDATE orders SET amount = 1")
    assert member.refresh("shares") == "differential" and shop.value(file) == before
    for upkeep in ["VACUUM ANALYZE {}", "VACUUM FULL {}", "REINDEX TABLE {}",
                   "REFRESH MATERIALIZED VIEW {} WITH NO DATA"]:
        admin.execute(upkeep.format(runner))
        shop.run("UPDATE orders SET amount = amount + 1")
        assert member.refresh("shares") == "differential"


def test_a_catalog_that_a_client_made_is_not_trusted(shop):
    shop.run("CREATE SCHEMA freshet")
    assert "belongs to neither" in shop.error("CREATE STREAM TABLE s AS SELECT 1").message_primary
