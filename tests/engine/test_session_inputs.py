"""A table's rows never depend on the session that refreshed it."""

import pytest

from engine.streams import MANUAL, Streams
from harness import wait_until

SCHEMA = r"""
    CREATE TABLE t (id int, word text, list text);
    INSERT INTO t VALUES (1, 'word', '{a,NULL}');
    CREATE FUNCTION slashed(n int) RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT 'a\tb'$$;
    CREATE FUNCTION unknown(n int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT n = NULL';
    CREATE FUNCTION tagged(n int) RETURNS text IMMUTABLE LANGUAGE sql
        AS $$SELECT n || current_setting('shop.tag')$$;
    CREATE FUNCTION option(name text) RETURNS text STABLE RETURN current_setting(name)"""

# The creator's value, another, and an expression that shows the difference.
SETTINGS = [
    ("timezone_abbreviations", "Default", "India", "(to_timestamp(id) AT TIME ZONE 'IST')::text"),
    ("timezone_abbreviations", "India", "Default", "(to_timestamp(id) AT TIME ZONE 'IST')::text"),
    ("array_nulls", "on", "off", "(list::text[])[2]"),
    ("array_nulls", "off", "on", "(list::text[])[2]"),
    ("quote_all_identifiers", "off", "on", "quote_ident(word)"),
    ("quote_all_identifiers", "on", "off", "quote_ident(word)"),
    ("standard_conforming_strings", "on", "off", "slashed(id)"),
    ("standard_conforming_strings", "off", "on", "slashed(id)"),
    ("transform_null_equals", "on", "off", "unknown(id)"),
    ("shop.tag", "it's a \\ \"b\", c=d", "other", "tagged(id)"),
    ("shop.tag", "mine", "other", "option('shop.tag')"),
    ("work_mem", "5MB", "6MB", "current_setting('work_mem')"),
    ("pg_trgm.similarity_threshold", None, "0.9", "word % 'words'"),
    ("pg_trgm.similarity_threshold", "0.9", "0.1", "word % 'words'"),
]


def set_in(streams, name, value):
    if value is not None:
        streams.run("SELECT set_config(%s, %s, false)", name, value)


@pytest.mark.parametrize("name, own, other, value", SETTINGS)
def test_every_path_uses_the_creators_settings(streams, proxy, admin, name, own, other, value):
    streams.run(SCHEMA)
    if name.startswith("pg_trgm"):
        admin.execute("CREATE EXTENSION pg_trgm")
    creator, refresher = Streams(proxy.connect()), Streams(proxy.connect())
    set_in(creator, name, own)
    set_in(refresher, name, other)
    creator.run("CREATE VIEW v AS TABLE t")
    creator.create("s", f"SELECT id, {value} AS v FROM v")
    assert refresher.difference("s", creator.queries["s"])
    for statement in ("REFRESH STREAM TABLE s", "REFRESH STREAM TABLE s FULL",
                      "CREATE OR REPLACE VIEW v AS TABLE t; SELECT freshet.refresh('s')",
                      "ALTER STREAM TABLE s RENAME TO r; ALTER STREAM TABLE r RENAME TO s;"
                      " VERIFY STREAM TABLE s"):
        refresher.run("INSERT INTO t SELECT id + 1, word, list FROM t ORDER BY id DESC LIMIT 1")
        with refresher.connection.transaction():
            refresher.run(statement)
            assert refresher.value("SELECT current_setting(%s)", name) == other
        assert creator.is_current("s"), statement
    assert refresher.value("VERIFY STREAM TABLE s") == "equal"


def test_an_immediate_table_ignores_its_writers_settings(streams, direct):
    streams.run(SCHEMA + "; SET shop.tag = 'mine'")
    streams.create("s", "SELECT tagged(id), quote_ident(word), list::text[],"
                   " to_timestamp(id) AT TIME ZONE 'IST' FROM t", "refresh_mode = immediate")
    direct.execute("SET shop.tag = 'other'; SET quote_all_identifiers = on; SET array_nulls = off;"
                   " SET timezone_abbreviations = 'India'")
    with direct.transaction():
        direct.execute("INSERT INTO t VALUES (2, 'word', '{NULL}')")
        assert direct.execute("SHOW shop.tag").fetchone() == ("other",)
    assert streams.is_current("s")


def test_a_writer_with_a_setting_that_the_table_lacks_still_writes(streams, direct):
    streams.run(SCHEMA + """;
        CREATE FUNCTION tag(n int) RETURNS text IMMUTABLE LANGUAGE sql
            AS $$SELECT n || coalesce(current_setting('shop.tag', true), '?')$$""")
    streams.create("s", "SELECT tag(id) FROM t", "refresh_mode = immediate")
    direct.execute("SET shop.tag = 'other'; INSERT INTO t VALUES (2)")
    streams.catches_up("s")


def test_an_index_scan_is_never_cut_short(streams):
    streams.run("""
        CREATE TABLE t AS SELECT ARRAY[1, i] AS tags FROM generate_series(1, 3000) i;
        CREATE INDEX ON t USING gin (tags);
        SET enable_seqscan = off;
        SET gin_fuzzy_search_limit = 10""")
    streams.create("s", "SELECT count(*) FROM t WHERE tags @> '{1}'")
    assert streams.value(streams.queries["s"]) < streams.value("TABLE s") == 3000


def test_a_setting_from_the_roles_defaults_follows_them(database, admin, proxy):
    default = f"ALTER DATABASE {database.name} SET shop.tag = "
    admin.execute(default + "'first'")
    streams = Streams(proxy.connect())
    streams.create("s", "SELECT current_setting('shop.tag')")
    admin.execute(default + "'second'")
    streams.run("SET shop.tag = 'third'; REFRESH STREAM TABLE s")
    assert streams.value("TABLE s") == "second"


def test_a_refreshers_temporary_table_does_not_stand_in_for_the_owners(streams):
    streams.run(SCHEMA + """;
        CREATE FUNCTION total() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM t'""")
    streams.create("s", "SELECT total()")
    streams.run("CREATE TEMP TABLE t (); CREATE OR REPLACE FUNCTION total() RETURNS bigint STABLE"
                " LANGUAGE sql AS 'SELECT count(*) + 1 FROM t'")
    for refresh in ("SELECT freshet.refresh('s')", "REFRESH STREAM TABLE s"):
        streams.run(refresh)
        assert streams.value("TABLE s") == 2


@pytest.fixture
def bills(streams):
    streams.run("""
        CREATE TABLE bills (tenant text);
        CREATE TABLE allowed (tenant text);
        INSERT INTO bills VALUES ('a'), ('b'), ('app');
        ALTER TABLE bills ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY own ON bills USING (tenant = current_user OR tenant IN (TABLE allowed));
        CREATE FUNCTION tenant() RETURNS text STABLE LANGUAGE sql
            AS $$SELECT current_setting('shop.tenant', true)$$""")
    return streams


def test_a_policy_on_the_owner_or_on_tables_gives_the_owners_view(bills):
    bills.create("s", "TABLE bills", "schedule = '200ms'")
    bills.run("INSERT INTO allowed VALUES ('a')")
    bills.catches_up("s")
    assert bills.value("SELECT count(*) FROM s") == 2


def test_a_policy_on_a_setting_gets_the_creators_value_or_none(bills, proxy):
    bills.create("before", "TABLE bills", "schedule = '200ms'")
    bills.run("ALTER POLICY own ON bills USING (tenant = tenant() OR tenant() IS NULL)")
    creator, other = Streams(proxy.connect()), Streams(proxy.connect())
    creator.run("SET shop.tenant = 'a'")
    other.run("SET shop.tenant = 'b'")
    creator.create("after", "TABLE bills", "schedule = '200ms'")
    for refresh in ("SELECT freshet.refresh('{}')", "REFRESH STREAM TABLE {}"):
        other.run(refresh.format("after"))
        assert other.run("TABLE after").fetchall() == [("a",)]
        assert other.error(refresh.format("before")).sqlstate == "55000"
    creator.run("INSERT INTO bills VALUES ('a')")
    creator.catches_up("after")
    bills.catches_up("before")


@pytest.mark.parametrize("test", [
    "tenant = session_user", "inet_client_addr() IS NULL", "tenant = current_setting(tenant, true)",
    "tenant = current_setting('application_name')",
    "tenant IN (SELECT setting FROM pg_settings)"])
def test_a_policy_on_the_session_itself_is_refused(bills, test):
    bills.create("before", "TABLE bills")
    bills.run(f"ALTER POLICY own ON bills USING ({test})")
    for statement in (f"CREATE STREAM TABLE after WITH ({MANUAL}) AS TABLE bills WITH NO DATA",
                      "REFRESH STREAM TABLE before", "SELECT freshet.refresh('before')"):
        error = bills.error(statement)
        assert error.sqlstate == "0A000" and "policy of public.bills" in error.message_detail
    bills.run("ALTER TABLE bills NO FORCE ROW LEVEL SECURITY")
    bills.refresh("before")


SECRETS = """SELECT (SELECT count(*) FROM pg_proc p WHERE p::text LIKE '%hunter2%'),
                    (SELECT count(*) FROM pg_largeobject_metadata)"""
OFTEN = "schedule = '200ms'"
KEYED = "SELECT id, md5(id || current_setting('shop.key')) FROM t"


@pytest.fixture
def keyed(streams):
    streams.run(SCHEMA + "; SET shop.key = 'hunter2'")
    streams.create("s", KEYED, OFTEN)
    return streams


@pytest.mark.parametrize("ending", ["DROP STREAM TABLE s", "DROP TABLE s", "DROP OWNED BY heir"])
def test_a_custom_setting_is_kept_from_other_roles(make_role, keyed, proxy, admin, ending):
    make_role("heir", "ROLE service, app")
    make_role("stranger")
    admin.execute("GRANT CREATE ON SCHEMA public TO heir; GRANT ALL ON t TO heir")
    stranger = Streams(proxy.connect("stranger"))
    for change in ("SELECT", "ALTER STREAM TABLE s RENAME TO r; ALTER STREAM TABLE r RENAME TO s",
                   f"CREATE OR REPLACE STREAM TABLE s WITH ({OFTEN}) AS {KEYED} WHERE id > 0",
                   "ALTER STREAM TABLE s OWNER TO heir"):
        keyed.run(change)
        keyed.run("INSERT INTO t SELECT max(id) + 1 FROM t")
        keyed.catches_up("s")
        assert stranger.run(SECRETS).fetchone() == (0, 1), change
        assert stranger.error("SELECT lo_get(oid) FROM pg_largeobject_metadata").sqlstate == "42501"
    keyed.run(ending)
    wait_until(lambda: not admin.execute("SELECT FROM pg_largeobject_metadata").rowcount)


def test_a_table_that_lost_its_custom_settings_says_so(keyed):
    keyed.run("SELECT lo_unlink(oid) FROM pg_largeobject_metadata")
    assert "has lost" in keyed.error("REFRESH STREAM TABLE s FULL").message_primary
    keyed.run(f"CREATE OR REPLACE STREAM TABLE s WITH ({OFTEN}) AS {KEYED}")
    keyed.run("INSERT INTO t VALUES (2)")
    keyed.catches_up("s")


def test_custom_settings_survive_a_dump(keyed, postgres, database, make_database, start_proxy):
    target = make_database()
    postgres.tool("psql", "-X", "-v", "ON_ERROR_STOP=1", target.dsn("postgres"),
                  input=postgres.tool("pg_dump", database.dsn("postgres")))
    restored = Streams(start_proxy(database=target).connect())
    restored.run("REFRESH STREAM TABLE s FULL")
    assert restored.run("TABLE s").fetchall() == keyed.run("TABLE s").fetchall()


@pytest.mark.parametrize("value", [
    "to_regclass(name) IS NULL", "current_schema::text", "pg_typeof(mood)::text",
    "to_tsvector(name::regconfig, 'dogs')", "has_table_privilege(name, 'SELECT')",
    "query_to_xml('SELECT count(*) FROM ' || name, true, true, '')::text"])
def test_names_in_text_are_on_the_creators_path(streams, value):
    streams.run("""CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (name text, mood mood);
                   CREATE TEXT SEARCH CONFIGURATION t (COPY = english)""")
    streams.create("s", f"SELECT {value} AS v FROM t")
    streams.run("INSERT INTO t VALUES ('t', 'calm')")
    streams.refresh("s")
