"""PgBouncer in front of the proxy, and behind it."""

import psycopg
import pytest

from harness import run_program, wait_until
from harness.pgbouncer import PgBouncer


def use_stream_table(endpoint):
    """Two clients take turns, so that a pooler moves them between its connections."""
    one, other = endpoint.connect(), endpoint.connect()
    one.prepare_threshold = other.prepare_threshold = None
    one.execute("CREATE STREAM TABLE s AS SELECT sum(n) FROM source")
    other.execute("INSERT INTO source VALUES (4)")
    wait_until(lambda: one.execute("TABLE s").fetchall() == [(10,)], what="a scheduled refresh")
    with other.transaction():
        other.execute("INSERT INTO source VALUES (%s)", [5])
        other.execute("REFRESH STREAM TABLE s", binary=True)  # takes the extended protocol
        assert one.execute("SHOW STREAM TABLES", binary=True).fetchone()[0] == "s"
        assert other.execute("TABLE s").fetchall() == [(15,)]
    with pytest.raises(psycopg.errors.UndefinedTable):
        one.execute("DROP STREAM TABLE s; REFRESH STREAM TABLE s")
    other.execute("DROP STREAM TABLE s", binary=True)
    assert one.execute("SELECT to_regclass('s')").fetchone() == (None,)


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_pooler_in_front(start_proxy, database, source, mode):
    with PgBouncer(database, start_proxy().port, pool_mode=mode) as pooler:
        use_stream_table(pooler)


def test_transaction_pooler_behind(start_proxy, database, postgres, source):
    with PgBouncer(database, postgres.port, pool_mode="transaction") as pooler:
        use_stream_table(start_proxy("--upstream", pooler.dsn("service"),
                                     "--service-upstream", database.dsn("service")))


def test_session_pooler_behind_needs_no_direct_connection(start_proxy, database, postgres, source):
    with PgBouncer(database, postgres.port, pool_mode="session") as pooler:
        use_stream_table(start_proxy("--upstream", pooler.dsn("service")))


@pytest.mark.parametrize("flag", ["--upstream", "--service-upstream"])
@pytest.mark.parametrize("settings", [{}, {"default_pool_size": 1}, {"server_round_robin": 1}],
                         ids=["usual", "one connection", "round robin"])
def test_transaction_pooler_is_refused_for_refreshes(database, postgres, flag, settings):
    with PgBouncer(database, postgres.port, pool_mode="transaction", **settings) as pooler:
        clients = [pooler.connect("service") for _ in range(settings.get("default_pool_size", 4))]
        for sql in ("BEGIN", "COMMIT"):  # leaves the pool with as many idle connections
            for client in clients:
                client.execute(sql)
        result = run_program("--upstream", database.dsn("service"), flag, pooler.dsn("service"),
                             "--listen", "127.0.0.1:0")
    assert result.returncode == 2
    assert f"{flag}: refreshes cannot run through a transaction pooler" in result.stderr
