"""Stream tables made, refreshed and dropped while pgbench writes. No role is a superuser."""

import concurrent.futures

import pytest

from engine.streams import Streams

# Each transaction adds one amount to an account and to a teller, so the two columns' totals agree.
BALANCES = """
    SELECT b.bid, sum(m.account) AS accounts, sum(m.teller) AS tellers, count(*), max(m.account)
    FROM (SELECT bid, abalance AS account, 0 AS teller FROM pgbench_accounts
          UNION ALL SELECT bid, 0, tbalance FROM pgbench_tellers) m
    JOIN pgbench_branches b USING (bid)
    GROUP BY b.bid, b.bbalance HAVING sum(m.teller) = b.bbalance"""
WHOLE = "SELECT count(*) = 1 AND sum(accounts) = sum(tellers) FROM {}"


@pytest.fixture
def load(postgres, database, proxy):
    """Two runs of pgbench, one through the proxy and one around it."""
    postgres.tool("pgbench", "--initialize", "--quiet", database.dsn())
    database.connect().execute("CREATE INDEX ON pgbench_accounts (bid)")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = [pool.submit(postgres.tool, "pgbench", "--no-vacuum", "--client=2", "--time=12",
                            "--rate=100", endpoint.dsn()) for endpoint in (proxy, database)]
        yield runs
        for run in runs:
            assert "aborted" not in run.result()


def test_a_continuous_table_never_shows_part_of_a_transaction(streams, load, start_proxy):
    start_proxy()
    streams.create("balances", BALANCES, "")
    seen = set()
    while not all(run.done() for run in load):
        assert streams.value(WHOLE.format("balances"))
        seen.add(streams.value("SELECT accounts FROM balances"))
    streams.catches_up("balances")
    assert len(seen) > 1
    assert streams.about("status", "balances") == "active"


def test_tables_come_and_go_on_one_log(streams, load, proxy):
    total = ("SELECT bid, sum(abalance), count(*) FROM pgbench_accounts"
             " WHERE abalance <> 0 GROUP BY 1")
    streams.create("steady", total, "")

    def churn(name, inside):
        own = Streams(proxy.connect())
        while not all(run.done() for run in load):
            own.run("BEGIN" if inside else "")
            own.create(name, total.replace("count(*)", "min(aid)" if inside else "count(filler)"))
            own.run("COMMIT" if inside else "")
            own.run(f"SELECT freshet.refresh('{name}')")
            assert own.value(f"VERIFY STREAM TABLE {name}") == "equal"
            own.run(f"DROP STREAM TABLE {name}")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        for churning in [pool.submit(churn, "alone", False), pool.submit(churn, "inside", True)]:
            churning.result()
    streams.catches_up("steady")
