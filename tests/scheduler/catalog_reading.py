"""Obstacles to the scheduler's reading of the catalog, each for the length of a block."""

import contextlib

from harness import wait_until

HOLD_UP = """
    CREATE FUNCTION public.hold_up() RETURNS boolean LANGUAGE plpgsql AS $$BEGIN
        WHILE current_query() LIKE '%pg_ts_config_map%'
              AND NOT pg_try_advisory_xact_lock_shared(78) LOOP
            PERFORM pg_sleep(0.06);
        END LOOP;
        RETURN true; END$$;
    CREATE POLICY hold_up ON freshet.logs USING (public.hold_up());
    ALTER TABLE freshet.logs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"""


@contextlib.contextmanager
def slow_reading(admin):
    """The query that looks for DDL does not end."""
    admin.execute(f"SELECT pg_advisory_lock(78); {HOLD_UP}")
    yield
    wait_until(lambda: admin.execute("SELECT FROM pg_stat_activity WHERE usename = 'service'"
                                     " AND wait_event = 'PgSleep'").rowcount)
    admin.execute("SELECT pg_advisory_unlock(78)")


@contextlib.contextmanager
def failing_reading(admin):
    """The scheduler tries, and gives up."""
    with admin.transaction():
        admin.execute("LOCK freshet.progress")
        yield
