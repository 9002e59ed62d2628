"""The section of the benchmark that times the other ways to use Freshet. See docs/testing.md."""

from interfaces import advising, distance, owners, refreshing, subscribing
from options import Options
from pipeline_cost import SETTINGS
from targets import Scorecard

PARTS = (owners.run, refreshing.run_function, refreshing.run_waiting_read,
         subscribing.run_latency, subscribing.run_throughput, advising.run, distance.run)


def run(options: Options, _: Scorecard) -> None:
    with options.server(SETTINGS) as server:
        for part in PARTS:
            part(server, options)
