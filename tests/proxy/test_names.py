"""Names with three parts, and names in any encoding."""

import urllib.request

import pytest

from harness import reserve_port, run_program, wait_until
from harness.postgres import PASSWORD
from harness.wire import answers, query

STATEMENTS = (
    "EXPLAIN CREATE STREAM TABLE {} AS TABLE orders", "CREATE STREAM TABLE {} AS TABLE orders",
    "CREATE OR REPLACE STREAM TABLE {} AS TABLE orders",
    "ALTER STREAM TABLE {} SET (schedule = 1h)",
    "REFRESH STREAM TABLE {}", "REFRESH MATERIALIZED VIEW {}", "EXPLAIN STREAM TABLE {}",
    "VERIFY STREAM TABLE {}", "DROP STREAM TABLE {}")


def test_every_statement_takes_three_parts(shop, database):
    refusal = shop.error("TABLE elsewhere.public.copy")
    for statement in (*STATEMENTS, "SUBSCRIBE {}", "DROP STREAM TABLE IF EXISTS a, {}"):
        error = shop.error(statement.format("elsewhere.public.copy"))
        assert (error.sqlstate, error.message_primary) == ("0A000", refusal.message_primary)
        assert shop.error(statement.format("a.b.c.d")).sqlstate == "42601"
    for statement in STATEMENTS:
        shop.run(statement.format(f'"{database.name}" . public.copy'))
    assert shop.value("SELECT to_regclass('copy') IS NULL")


# The server's encoding and a name in it, then the client's and the same name.
ENCODINGS = [
    ("LATIN1", b"caf\xe9", "UTF8", "café".encode()),
    ("EUC_JP", "表".encode("euc_jp"), "SJIS", "表".encode("sjis")),  # which ends in a backslash
    ("EUC_JP", b"\xf5\xa1", "EUC_JP", b"\xf5\xa1"),  # which has no form in UTF8
    ("SQL_ASCII", b"caf\xe9", "SQL_ASCII", b"caf\xe9"),
    ("UTF8", "café".encode(), "LATIN1", b"caf\xe9"),
]


@pytest.mark.parametrize("server, stored, client, name", ENCODINGS,
                         ids=[f"{case[0]}-{case[2]}" for case in ENCODINGS])
def test_names_work_in_any_encoding(postgres, start_proxy, open_wire, make_database,
                                    server, stored, client, name):
    database = make_database(f"ENCODING '{server}' LOCALE 'C' TEMPLATE template0")
    admin = open_wire(postgres.port, database, user="postgres", client_encoding=client)
    metrics = reserve_port()
    proxy = start_proxy("--metrics", f"127.0.0.1:{metrics}", database=database)

    def ask(wire, sql):
        replies = wire.ask(query(sql.encode().replace(b"@", name)))
        assert not [reply.fields for reply in replies
                    if reply.brief().startswith(("E", "N:01"))], sql
        return [reply.cells[0] for reply in replies if reply.kind == "D"]

    ask(admin, f"CREATE ROLE @ LOGIN PASSWORD '{PASSWORD}' ROLE service;"
               f" GRANT CREATE ON DATABASE {database.name} TO @; CREATE SCHEMA @ AUTHORIZATION @")
    try:
        wire = open_wire(proxy.port, database, user=stored, client_encoding=client)
        ask(wire, "CREATE TABLE @.s@ (@ int PRIMARY KEY, x@ int); CREATE TABLE @.@@ ()")
        for table, capture in (("t@", "trigger"), ("p@", "proxy")):
            ask(wire, f"CREATE STREAM TABLE @.{table} WITH (capture = {capture})"
                      " AS SELECT count(x@) AS @ FROM @.s@")
        ask(wire, "CREATE VIEW v@ AS TABLE t@")
        for done in range(1, 4):
            ask(wire, f"INSERT INTO s@ VALUES ({done}, 1)")
            assert ask(wire, "TABLE v@") == ask(wire, "TABLE p@") == [str(done).encode()]

        page = wait_until(lambda: (text := urllib.request.urlopen(
            f"http://127.0.0.1:{metrics}/metrics").read().decode()).count("table_info{") and text)
        assert page.count("freshet_stream_table_info{") == 2
        assert run_program("status", "--upstream", database.dsn("service")).returncode == 0

        ask(wire, "ALTER TABLE s@ DROP x@ CASCADE")
        assert answers(wire.ask(query(b"TABLE v" + name))) == "E:55000 Z:I"
        ask(wire, "CREATE TABLE t@@ ()")
        assert answers(wire.ask(query(b"TABLE t" + name * 2))) == "T C Z:I"
    finally:
        ask(admin, "DROP OWNED BY @ CASCADE; DROP ROLE @")


def test_a_database_may_be_named_in_another_encoding(postgres, start_proxy, open_wire, database):
    name = b"caf\xe9"
    admin = open_wire(postgres.port, user="postgres")
    admin.ask(query("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"))
    latin = open_wire(postgres.port, type(database)(postgres, "latin"), user="postgres")
    options = b" OWNER app ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
    assert answers(latin.ask(query(b"CREATE DATABASE " + name + options))) == "C Z:I"
    try:
        latin.ask(query(b"GRANT CREATE ON DATABASE " + name + b" TO service"))
        proxy = start_proxy(all_databases=True)
        wire = open_wire(proxy.port, type(database)(postgres, name))
        wire.ask(query("CREATE SCHEMA app; CREATE TABLE s ()"))
        wire.ask(query("CREATE STREAM TABLE t AS SELECT count(*) FROM s"))
        proxy.stop()
        direct = open_wire(postgres.port, type(database)(postgres, name))
        direct.ask(query("INSERT INTO s DEFAULT VALUES"))
        proxy.start()
        wait_until(lambda: direct.value("TABLE t") == b"1")
    finally:
        latin.ask(query(b"DROP DATABASE " + name + b" WITH (FORCE)"))
        admin.ask(query("DROP DATABASE latin WITH (FORCE)"))
