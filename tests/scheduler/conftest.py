"""A proxy whose readiness can be asked, and refreshes that last as long as a test wants."""

import pytest

from commands.test_metrics import Endpoint
from harness import wait_until

HOLD = """CREATE TABLE jobs (id int); CREATE FUNCTION held(int) RETURNS int IMMUTABLE
          LANGUAGE plpgsql AS 'BEGIN
              WHILE EXISTS (SELECT FROM pg_locks WHERE locktype = ''advisory'' AND objid = 77) LOOP
                  PERFORM pg_sleep(0.05);
              END LOOP;
              RETURN $1; END'"""


@pytest.fixture
def endpoint():
    return Endpoint()


@pytest.fixture
def flags():
    return ()


@pytest.fixture
def proxy(start_proxy, endpoint, flags):
    return start_proxy(*endpoint.flags, *flags)


class SlowWork:
    """Calls of held() on the rows of `jobs` run from start() until finish()."""

    def __init__(self, connection):
        self.connection = connection
        connection.execute(HOLD)

    def start(self):
        self.connection.execute("SELECT pg_advisory_lock(77); INSERT INTO jobs VALUES (1)")

    def finish(self):
        self.connection.execute("SELECT pg_advisory_unlock(77)")


@pytest.fixture
def slow_work(database):
    return SlowWork(database.connect())


@pytest.fixture
def service_count(admin):
    """service_count(condition): how many of the service role's connections meet it."""
    def count(condition="true"):
        return admin.execute("SELECT count(*) FROM pg_stat_activity WHERE usename = 'service'"
                             f" AND datname = current_database() AND {condition}").fetchone()[0]
    return count


@pytest.fixture
def status_becomes(direct):
    """Waits for a table's status, and returns the problem that `health` gives for it."""
    def wait(table, status):
        wait_until(lambda: direct.execute(
            "SELECT status FROM freshet.stream_tables WHERE stream_table = %s::regclass",
            [table]).fetchone() == (status,), what=f"{table} to be {status}")
        problems = dict(direct.execute(
            "SELECT kind, problem || ' ' || remedy FROM freshet.health"
            " WHERE stream_table = %s::regclass", [table]))
        return problems.get(status)
    return wait
