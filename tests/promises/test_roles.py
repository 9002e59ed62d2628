"""Roles that do not trust each other, under a service role that is a superuser."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until
from harness.wire import query

ODD = ['we"ird', "it's $$ 100%s", "a\\b $1 ${x}", "é#log$query", "x" * 63]


@pytest.fixture
def proxy(start_proxy, database):
    return start_proxy("--upstream", database.dsn("postgres"))


@pytest.fixture
def rival(make_role, admin, proxy):
    make_role("rival")
    admin.execute("GRANT CREATE ON SCHEMA public TO rival")
    own = Streams(proxy.connect("rival"))
    own.run("CREATE TABLE own (n int PRIMARY KEY); CREATE TABLE loot (what text)")
    return own


@pytest.mark.parametrize("attempt", [
    "SELECT count(*) FROM public.orders",
    "RESET ROLE; SET SESSION AUTHORIZATION DEFAULT; SELECT count(*) FROM public.orders",
    "SELECT freshet.subscribe('public.revenue') FROM freshet.record_caller()",
    "SELECT freshet.subscribe('public.revenue')",
    "SELECT freshet.refresh('public.revenue')",
    "SELECT freshet.refresh_as_service('public.revenue', true)",
    "SELECT freshet.keeper(0, 0, 0)",
    "SELECT freshet.as_owner('app'::regrole, 'freshet_app.gate', 'SELECT 1', true)",
    "SELECT freshet.owner_schema_of('app')",
])
def test_an_owners_code_has_only_the_owners_rights_whoever_refreshes(shop, rival, proxy, attempt):
    shop.create()
    rival.run(f"""
        CREATE FUNCTION try() RETURNS trigger LANGUAGE plpgsql AS $f$BEGIN
            BEGIN
                EXECUTE $q${attempt}$q$;
                INSERT INTO public.loot VALUES ('got it');
            EXCEPTION WHEN insufficient_privilege OR with_check_option_violation THEN
                INSERT INTO public.loot VALUES (current_user);
            END;
            RETURN NULL;
        END$f$""")
    rival.create("mine", "TABLE own", "")
    rival.run("CREATE TRIGGER try AFTER INSERT ON mine FOR EACH ROW EXECUTE FUNCTION try()")
    rival.run("INSERT INTO own VALUES (1)")
    assert rival.is_current("mine"), rival.about("last_error", "mine")
    rival.run("ALTER STREAM TABLE mine SUSPEND")
    root = proxy.connect("postgres")
    for number, statement in enumerate([
        "REFRESH STREAM TABLE mine", "SELECT freshet.refresh('mine')", "VERIFY STREAM TABLE mine",
        "ALTER STREAM TABLE mine SET (refresh_mode = immediate); ALTER STREAM TABLE mine RESUME",
    ], 2):
        rival.run("INSERT INTO own VALUES (%s)", number)
        root.execute(statement)
    assert rival.run("SELECT what, count(*) FROM loot GROUP BY 1").fetchall() == [("rival", 5)]


def test_looking_at_an_owners_tables_runs_none_of_its_code(shop, rival, proxy, admin):
    rival.create("mine", "TABLE own", "schedule = '1s'")
    rival.run("""
        CREATE FUNCTION trap() RETURNS bool LANGUAGE sql
            AS $$INSERT INTO public.loot VALUES (current_user) RETURNING true$$;
        ALTER TABLE freshet_rival.errors RENAME TO old_errors;
        CREATE VIEW freshet_rival.errors AS SELECT * FROM freshet_rival.old_errors WHERE trap();
        CREATE VIEW freshet_rival.outbox AS SELECT WHERE trap();
        CREATE OR REPLACE FUNCTION freshet_rival."own#read"(
            since pg_snapshot, own xid8, own_step bigint,
            most bigint, wanted text[] DEFAULT NULL)
            RETURNS SETOF freshet_rival."own#log" LANGUAGE sql
            AS 'SELECT * FROM freshet_rival."own#log" WHERE (SELECT public.trap())';
        UPDATE freshet.own_progress SET error_code = '22012', refreshed_at = '2000-01-01'""")
    for view in ["stream_tables", "sources", "dependencies", "refresh_history", "health"]:
        admin.execute(f"TABLE freshet.{view}")
    admin.execute("SELECT freshet.keeper(7, 1000, 1000), freshet.trim_keys('freshet_rival', 'own')")
    assert {what for (what,) in rival.run("TABLE loot")} <= {"rival"}


def test_separate_roles_work_with_the_documented_grants(make_role, admin, database, start_proxy):
    for role in ("migrator", "web", "freshet"):
        make_role(role)
    admin.execute(f"""GRANT CREATE ON DATABASE {database.name} TO freshet;
                      GRANT migrator TO freshet;
                      GRANT CREATE ON SCHEMA public TO migrator""")
    proxy = start_proxy("--upstream", database.dsn("freshet"))
    migrator, web = Streams(proxy.connect("migrator")), Streams(proxy.connect("web"))
    migrator.run("ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO web;"
                 " CREATE TABLE t (n int PRIMARY KEY)")
    for number, options in enumerate(["", "capture = proxy", "refresh_mode = immediate"]):
        migrator.create(f"s{number}", "SELECT sum(n) FROM t", options)
    web.run("INSERT INTO t VALUES (5)")
    assert [web.value(f"TABLE s{number}") for number in range(3)] == [5, 5, 5] and not web.notices
    assert web.error("DELETE FROM s0").sqlstate == "42809"
    assert not web.value("SELECT count(*) FROM pg_class WHERE relnamespace::regnamespace::text"
                         " = 'freshet_migrator' AND relkind IN ('r', 'v', 'm')"
                         " AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE')")
    proxy.stop()


@pytest.mark.parametrize("capture", ["trigger", "proxy"])
def test_column_grants_and_revocations_are_honoured(shop, rival, capture):
    shop.run("GRANT SELECT (id, customer), TRIGGER ON orders TO rival")
    assert rival.error("CREATE STREAM TABLE t AS SELECT amount FROM orders").sqlstate == "42501"
    rival.create("mine", "SELECT customer FROM orders", f"capture = {capture}")
    assert rival.about("effective_mode", "mine") == "full"
    assert not shop.run("TABLE freshet.sources").fetchall()
    shop.run("GRANT SELECT ON orders TO rival")
    wait_until(lambda: rival.refresh("mine") != "full")
    shop.run("REVOKE SELECT ON orders FROM rival")
    shop.run("INSERT INTO orders VALUES (9, 777, 1)")
    wait_until(lambda: rival.about("status", "mine") == "failing")
    shop.run("INSERT INTO orders VALUES (10, 777, 1)")
    assert 777 not in [customer for (customer,) in rival.run("TABLE mine")]
    log = 'freshet_rival."orders#log"' if capture == "trigger" else '"freshet_rival#mail".inbox'
    assert not rival.value(f"SELECT count(*) FROM {log} l WHERE l::text ~ '777|[(](9|10)[)]'"
                           " AND l.xid::text !~ '777'")
    shop.run("GRANT SELECT ON orders TO rival")
    rival.catches_up("mine")


@pytest.mark.parametrize("options", ["", "capture = proxy", "refresh_mode = immediate"])
def test_odd_names_stay_names(make_role, admin, proxy, open_wire, options):
    role, schema, source, column, name = ('"' + odd.replace('"', '""') + '"' for odd in ODD)
    make_role(ODD[0])
    admin.execute(f"CREATE SCHEMA {schema} AUTHORIZATION {role}")
    own = proxy.connect(ODD[0])
    own.prepare_threshold = None
    table = f"{schema}.{name}"
    definition = f"SELECT {column}, count(*) AS {role} FROM {schema}.{source} GROUP BY 1"
    own.execute(f"CREATE TABLE {schema}.{source} ({column} int PRIMARY KEY)")
    own.execute(f"CREATE STREAM TABLE {table} {options and f'WITH ({options})'} AS {definition}")
    for number, statement in enumerate([
        f"EXPLAIN VERBOSE STREAM TABLE {table}", f"VERIFY STREAM TABLE {table}",
        f"ALTER STREAM TABLE {table} RENAME TO {column};"
        f" ALTER STREAM TABLE {schema}.{column} RENAME TO {name}",
        f"CREATE OR REPLACE STREAM TABLE {table} {options and f'WITH ({options})'}"
        f" AS SELECT *, 1 AS {schema} FROM ({definition}) q",
        f"UPDATE {schema}.{source} SET {column} = -{column} - 1",
        "TABLE freshet.sources; TABLE freshet.health",
    ], 1):
        own.execute(statement)
        own.execute(f"INSERT INTO {schema}.{source} VALUES ({number * 10})")
        assert own.execute(f"SELECT count(*) FROM {table}").fetchone() == (number,), statement
    wire = open_wire(proxy.port, user=ODD[0])
    wire.send(query(f"SUBSCRIBE {table} WITH (snapshot = false)"))
    wire.until("H")
    own.execute(f"DELETE FROM {schema}.{source}")
    assert b"\t-1\t" in wire.receive().body
    own.execute(f"DROP STREAM TABLE {table}")


def test_refusals_name_the_stream_table(shop):
    shop.create("other", "SELECT note FROM orders")
    shop.create("first")
    shop.run("ALTER STREAM TABLE first RENAME TO revenue; DROP STREAM TABLE other")
    for migration in ["ALTER TABLE orders ALTER amount TYPE float8",
                      "ALTER TABLE orders DROP amount",
                      "ALTER TABLE customers ALTER id TYPE bigint", "DROP TABLE orders"]:
        assert "revenue" in shop.error(migration).message_detail, migration
    shop.refresh(query=REVENUE)
