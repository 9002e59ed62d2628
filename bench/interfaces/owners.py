"""Scheduled refreshes by a service role that does not own the table, against one that does."""

import contextlib
from functools import partial
from typing import Callable

from harness import Postgres, mock
from harness.postgres import Connection
from interfaces.report import print_titles, report, short_rounds
from interfaces.sites import Site, open_site, sizes
from options import Options

BACKENDS = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend'"


def cpu_by_backend(admin: Connection, site: Site) -> dict[int, float]:
    """Without the writer's. Each side has its own database, so the other's work is left out."""
    used = {}
    for (pid,) in admin.execute(BACKENDS, [site.proxy.database.name]):
        if pid != site.client.info.backend_pid:
            with contextlib.suppress(OSError):  # it has ended
                used[pid] = mock.cpu_seconds(pid)
    return used


def cpu_of_a_refresh(admin: Connection, site: Site, lag: Callable[[], float]) -> float:
    before = cpu_by_backend(admin, site)
    lag()
    site.rest()  # what the scheduler does after the commit counts too
    return sum(used - before.get(pid, 0) for pid, used in cpu_by_backend(admin, site).items())


def run(server: Postgres, options: Options) -> None:
    print_titles("A scheduled refresh, in ms", "By another role", "By the owner")
    for size in sizes(options):
        with (open_site(server, size, "continuous") as other,
              open_site(server, size, "continuous", role="app") as own,
              server.connect() as admin):
            lags = [other.lag_measure(), own.lag_measure()]
            report(f"Commit to visible, {size}", lags, short_rounds(options))
            report(f"Server CPU, {size}", [partial(cpu_of_a_refresh, admin, site, lag)
                                           for site, lag in zip((other, own), lags)],
                   short_rounds(options))
