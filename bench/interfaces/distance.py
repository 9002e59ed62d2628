"""How many round trips a statement takes, when the server is far from the proxy."""

import time
from typing import Callable

from harness import Postgres
from interfaces.relay import delayed_port
from interfaces.report import print_titles, report
from interfaces.sites import Site, open_site, sizes
from options import Options
from paired import timed
from pipeline_cost import WATCHED

ROUND_TRIP = 0.010
SETTLING_SECONDS = 10 * ROUND_TRIP  # for the scheduler to finish with the round before
CREATE = f"CREATE STREAM TABLE made AS {WATCHED['aggregate']}"


def ping_time(site: Site) -> float:
    return timed(lambda: site.client.execute("SELECT 1"))


def create_time(site: Site) -> float:
    taken = timed(lambda: site.client.execute(CREATE))
    site.verify("made")
    site.client.execute("DROP STREAM TABLE made")
    return taken


def write_time(site: Site) -> float:
    taken = timed(site.write)
    site.read()
    return taken


def waiting_read_time(site: Site) -> float:
    time.sleep(SETTLING_SECONDS)
    site.write()
    return timed(site.read)


def run(server: Postgres, options: Options) -> None:
    print_titles(f"With the server {ROUND_TRIP * 1000:.0f} ms away, in ms", "The statement",
                 "`SELECT 1`")
    small, *_, large = sizes(options)
    with delayed_port(server.port, ROUND_TRIP) as port:
        for size in (small, large):
            with (open_site(server, size, "manual", port=port) as manual,
                  open_site(server, size, "continuous", port=port) as live):
                measures: dict[str, Callable[[], float]] = {
                    "`REFRESH`": manual.refresh_time,
                    "A write": lambda: write_time(live),
                    "A waiting read": lambda: waiting_read_time(live),
                    "`CREATE STREAM TABLE`": lambda: create_time(manual)}
                for label, measure in measures.items():
                    report(f"{label}, {size}", [measure, lambda: ping_time(manual)], options.rounds)
