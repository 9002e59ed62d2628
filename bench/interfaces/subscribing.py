"""How soon SUBSCRIBE delivers a change, and how fast it delivers a large one."""

import contextlib
import re
import time
from typing import Iterator

from harness import Postgres
from harness.mock import READY
from harness.wire import Wire, query
from interfaces.report import print_titles, report, short_rounds
from interfaces.sites import Site, Size, large_rows, open_site, sizes
from options import Options

# A CopyData message: the refresh's number, and then the weight, the id and the value.
LINE = re.compile(rb"d\0\0\0.\d+\t(-?1)\t(\d+)\t(\d+)\n", re.DOTALL)
COPY = "COPY (SELECT 1, 1, id, n FROM source LIMIT {}) TO STDOUT"


@contextlib.contextmanager
def open_wire(site: Site) -> Iterator[Wire]:
    with Wire.open(site.proxy.port) as wire:
        assert wire.log_in(site.proxy.database.name)[-1].kind == "Z"
        yield wire


@contextlib.contextmanager
def subscription(site: Site) -> Iterator[Wire]:
    with open_wire(site) as wire:
        wire.send(query("SUBSCRIBE watched WITH (snapshot = false)"))
        assert wire.receive().kind == "H"
        yield wire


def receive(wire: Wire, lines: int, ending: bytes = b"") -> tuple[float, list[tuple[int, ...]]]:
    """The seconds and the rows. Parsing is not timed, or Python's speed would be measured."""
    data, start = bytearray(), time.perf_counter()
    while lines > 0 or not data.endswith(ending):
        piece = wire.socket.recv(2**20)
        assert piece, "the connection was closed"
        data += piece
        lines -= piece.count(b"\n")  # no header has that byte, as each line is long enough
    return time.perf_counter() - start, [tuple(map(int, row)) for row in LINE.findall(data)]


def delivery_time(site: Site, wire: Wire, size: Size, explicit: bool = False) -> float:
    """From the write's commit, or an explicit refresh's. An update is a removal and an addition."""
    site.rest()
    site.write()
    if explicit:
        site.refresh()
    taken, rows = receive(wire, 2 * size.changed)
    assert sorted(rows) == [(weight, key, site.written - (weight < 0)) for weight in (-1, 1)
                            for key in range(1, size.changed + 1)], "wrong rows were delivered"
    return taken


def copy_time(wire: Wire, lines: int) -> float:
    wire.send(query(COPY.format(lines)))
    taken, rows = receive(wire, lines, READY)
    assert len(rows) == lines, f"COPY gave {len(rows)} of {lines} rows"
    return taken


def run_latency(server: Postgres, options: Options) -> None:
    print_titles("From a commit, in ms", "To a subscriber", "To visible")
    for size in sizes(options):
        with (open_site(server, size, "continuous", "filter") as site,
              open_site(server, size, "continuous", "filter") as plain, subscription(site) as wire):
            report(str(size), [lambda: delivery_time(site, wire, size), plain.lag_measure()],
                   short_rounds(options))


def run_throughput(server: Postgres, options: Options) -> None:
    print_titles("Rows a second", "`SUBSCRIBE`", "`COPY` out")
    rows = large_rows(options)
    for size in (Size(rows, rows // 100), Size(rows, rows // 4)):
        lines = 2 * size.changed
        with (open_site(server, size, "manual", "filter") as site, subscription(site) as wire,
              open_wire(site) as other):
            report(f"{lines:,} rows",
                   [lambda: lines / delivery_time(site, wire, size, explicit=True),
                    lambda: lines / copy_time(other, lines)], options.rounds, scale=1, style=",.0f")
