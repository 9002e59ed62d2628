"""Constraints and triggers on a stream table, under a service role that is not its owner."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

DEFERRED = "DEFERRABLE INITIALLY DEFERRED"


@pytest.fixture
def constrained(shop):
    shop.run("""
        CREATE TABLE regions (region text PRIMARY KEY);
        INSERT INTO regions VALUES ('north'), ('south');
        CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'""")

    def create(options):
        shop.create(options=options)
        shop.run(f"""
            ALTER TABLE revenue ADD FOREIGN KEY (region) REFERENCES regions {DEFERRED},
                                ADD UNIQUE (count) {DEFERRED};
            CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON revenue {DEFERRED}
                FOR EACH ROW EXECUTE FUNCTION nothing();
            UPDATE orders SET customer = 3 - customer""")
    return create


def test_deferred_constraints_hold_on_a_schedule(shop, constrained):
    constrained("")
    shop.catches_up()
    shop.run("UPDATE customers SET region = 'west' WHERE id = 1")
    wait_until(lambda: "foreign key" in (shop.about("last_error") or ""))


@pytest.mark.parametrize("role, statement", [
    ("service", "REFRESH STREAM TABLE revenue"), ("service", "VERIFY STREAM TABLE revenue"),
    ("service", "BEGIN; REFRESH STREAM TABLE revenue; COMMIT"),
    ("postgres", "SELECT freshet.refresh('revenue')"), ("clerk", "REFRESH STREAM TABLE revenue"),
    ("service", f"CREATE OR REPLACE STREAM TABLE revenue AS SELECT *, 1 AS n FROM ({REVENUE}) q;"
                f" CREATE OR REPLACE STREAM TABLE revenue AS {REVENUE}"),
])
def test_they_hold_whoever_refreshes(make_role, shop, constrained, proxy, role, statement):
    make_role("clerk")
    constrained("schedule = manual")
    shop.run("GRANT TRUNCATE ON revenue TO clerk")
    proxy.connect(role).execute(statement)
    assert shop.is_current()


def test_the_callers_own_constraints_stay_deferred(shop, constrained, proxy):
    constrained("schedule = manual")
    shop.run(f"CREATE TABLE shops (region text REFERENCES regions {DEFERRED})")
    member = Streams(proxy.connect("service"))
    with member.connection.transaction():
        member.run("INSERT INTO shops VALUES ('east')")
        member.run("REFRESH STREAM TABLE revenue")
        member.run("INSERT INTO shops VALUES ('west')")
        member.run("INSERT INTO regions VALUES ('east'), ('west')")
    assert shop.is_current() and shop.value("SELECT count(*) FROM shops") == 2


def test_what_safety_rules_out_is_named_with_the_way_out(shop):
    shop.create(options="")
    shop.run("""
        CREATE FUNCTION scribble() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN CREATE TEMP TABLE pad () ON COMMIT DROP; RETURN NULL; END';
        CREATE TRIGGER scribble AFTER UPDATE ON revenue EXECUTE FUNCTION scribble();
        UPDATE orders SET amount = 1""")
    error = wait_until(lambda: shop.about("last_error"))
    assert "temporary table" in error and "make that the service role" in error
    shop.run("ALTER STREAM TABLE revenue SET (schedule = manual)")
    shop.refresh()


@pytest.mark.parametrize("options", ["", "refresh_mode = immediate", "capture = proxy",
                                     "refresh_mode = differential"])
def test_a_half_detached_partition_is_out_of_the_answer(streams, database, direct, options):
    streams.run("""
        CREATE TABLE ticks (day int PRIMARY KEY, n int) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF ticks FOR VALUES FROM (0) TO (10);
        CREATE TABLE late PARTITION OF ticks FOR VALUES FROM (10) TO (20) PARTITION BY LIST (day);
        CREATE TABLE latest PARTITION OF late DEFAULT;
        INSERT INTO ticks VALUES (1, 1), (11, 1)""")
    streams.create("total", "SELECT sum(n) FROM ticks", options)
    reader = database.connect()
    with reader.transaction():
        reader.execute("TABLE ticks")
        direct.execute("SET statement_timeout = '1s'")
        Streams(direct).error("ALTER TABLE ticks DETACH PARTITION late CONCURRENTLY")
    for write in ["INSERT INTO ticks VALUES (2, 10)", "INSERT INTO latest VALUES (12, 100)"]:
        streams.run(write)
        streams.refresh("total")
    assert streams.value("TABLE total") == 11
    remedy = streams.value("SELECT remedy FROM freshet.health WHERE kind = 'detaching'")
    streams.run(remedy.split("run ")[1].removesuffix("."))
    for write in ["INSERT INTO latest VALUES (13, 100)", "INSERT INTO ticks VALUES (3, 10)"]:
        streams.run(write)
        assert streams.refresh("total")
    assert streams.about("last_action", "total") != "full"


def test_if_not_exists_mends_a_table_that_lost_its_query(shop):
    shop.create(options="")
    shop.run("ALTER TABLE orders DROP amount CASCADE")
    for query in ["SELECT count(*) FROM orders", "SELECT 'skipped'"]:
        shop.run(f"CREATE STREAM TABLE IF NOT EXISTS revenue AS {query}")
    shop.run("DELETE FROM orders WHERE id = 1")
    assert shop.value("TABLE revenue") == 2


def add_trigger(shop, timing, body):
    shop.run(f"""
        CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; END$$;
        CREATE TRIGGER meddle {timing} ON revenue FOR EACH ROW EXECUTE FUNCTION meddle()""")


@pytest.mark.parametrize("refresh", ["", "FULL"])
@pytest.mark.parametrize("timing, body, sqlstate", [
    ("BEFORE DELETE", "RETURN NEW", "09000"), ("BEFORE INSERT", "RETURN NULL", "09000"),
    ("BEFORE INSERT", "NEW.count := 0; RETURN NEW", "09000"),
    ("BEFORE UPDATE", "NEW.sum := NEW.sum * 1.0; RETURN NEW", "09000"),
    ("AFTER INSERT", "UPDATE revenue SET count = 0; RETURN NULL", "42809")])
def test_a_trigger_cannot_make_the_table_differ(shop, timing, body, sqlstate, refresh):
    shop.create()
    add_trigger(shop, timing, body)
    shop.run("UPDATE customers SET region = 'east' WHERE id = 2; UPDATE orders SET amount = 1")
    assert shop.error(f"REFRESH STREAM TABLE revenue {refresh}").sqlstate == sqlstate
    shop.run("DROP TRIGGER meddle ON revenue")
    shop.refresh()


def test_a_before_trigger_sees_a_changed_row_as_an_update(shop):
    shop.create()
    shop.run("CREATE TABLE seen (operation text)")
    add_trigger(shop, "BEFORE INSERT OR UPDATE OR DELETE",
                "INSERT INTO seen VALUES (TG_OP); RETURN coalesce(NEW, OLD)")
    shop.run("UPDATE orders SET amount = 1 WHERE id = 1")
    assert shop.refresh() == "differential"
    assert shop.run("TABLE seen").fetchall() == [("UPDATE",)]


def test_a_policy_that_hides_its_rows_from_the_owner_fails_the_refresh(shop):
    shop.create()
    shop.run("""ALTER TABLE revenue ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
                CREATE POLICY few ON revenue USING (count > 1) WITH CHECK (true);
                UPDATE orders SET amount = 1""")
    assert "NO FORCE" in shop.error("REFRESH STREAM TABLE revenue FULL").message_hint
    shop.run("CREATE POLICY own ON revenue USING (current_user = 'app')")
    assert shop.refresh() == "differential"


def add_event_trigger(admin, body):
    admin.execute(f"""
        CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
            AS $$DECLARE name text; BEGIN {body}; END$$;
        CREATE EVENT TRIGGER on_ddl ON ddl_command_end EXECUTE FUNCTION on_ddl()""")


@pytest.mark.parametrize("options", ["", "capture = proxy", "refresh_mode = immediate"])
def test_an_event_trigger_may_enable_row_security_on_every_table(shop, admin, options):
    add_event_trigger(admin, """
        FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
                    WHERE command_tag LIKE 'CREATE TABLE%' AND object_type = 'table' LOOP
            EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name);
        END LOOP""")
    shop.create(options=options)
    shop.run("UPDATE orders SET amount = 1")
    assert shop.is_current() and shop.about("last_action") != "full"


def test_an_event_trigger_that_needs_a_path_is_named(shop, admin):
    admin.execute("CREATE TABLE audit (tag text)")
    add_event_trigger(admin, "INSERT INTO audit VALUES (tg_tag)")
    hint = shop.error(f"CREATE STREAM TABLE revenue AS {REVENUE}").message_hint
    admin.execute(hint[hint.index("ALTER FUNCTION"):-1])
    shop.create()
    assert shop.is_current()


def test_a_write_that_an_immediate_table_misses_is_made_known(shop, proxy, direct):
    shop.create(options="refresh_mode = immediate")
    add_trigger(shop, "AFTER UPDATE", "INSERT INTO absent VALUES (1); RETURN NULL")
    proxy.stop()
    writer = Streams(direct)
    writer.run("UPDATE orders SET amount = 1")
    assert "lacks this write" in writer.notices[0] and writer.about("status") == "failing"
    writer.run("DROP TRIGGER meddle ON revenue; UPDATE orders SET amount = 2")
    assert writer.about("status") == "active" and not writer.difference(query=REVENUE)


@pytest.mark.parametrize("parent, joining", [
    ("PARTITION BY LIST (region)", "ALTER TABLE whole ATTACH PARTITION revenue DEFAULT"),
    ("", "ALTER TABLE revenue INHERIT whole")])
def test_a_write_through_a_parent_is_refused(shop, parent, joining):
    shop.create()
    shop.run(f"CREATE TABLE whole (LIKE revenue) {parent}; {joining}; DELETE FROM whole")
    shop.refresh()
    assert shop.error("UPDATE whole SET count = 0").sqlstate == "42809"
    shop.run("UPDATE orders SET amount = 1")
    assert shop.refresh() == "differential"
