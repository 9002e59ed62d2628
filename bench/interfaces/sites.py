"""A database with a proxy, a source and one stream table, and the sizes that it comes in."""

import contextlib
import time
from typing import Any, Callable, Iterator, NamedTuple

from harness import Postgres, Proxy
from options import Options
from paired import timed
from pipeline_cost import PAUSE_SECONDS, SOURCE, WATCHED, lag, listen

# It returns what the row with id 1 must then show: a sum in the aggregate, else any one value.
WRITE = """WITH written AS (UPDATE source SET n = n + 1 WHERE id <= {} RETURNING id, n)
           SELECT {}(n) FROM written WHERE id % 100 = 1"""
REFRESH = "REFRESH STREAM TABLE watched"
LONG_PAUSE_SECONDS = 0.15  # longer than a table rests after many rows


class Size(NamedTuple):
    rows: int
    changed: int

    def __str__(self) -> str:
        return f"{self.changed:,} of {self.rows:,} rows"


SMALL = Size(10_000, 1)


def large_rows(options: Options) -> int:
    return max(SMALL.rows, options.rows // 5)


def sizes(options: Options) -> list[Size]:
    rows = large_rows(options)
    return list(dict.fromkeys([SMALL, Size(rows, 1), Size(rows, rows // 100)]))


class Site:
    def __init__(self, proxy: Proxy, size: Size, schedule: str, shape: str) -> None:
        self.proxy = proxy
        self.client = proxy.connect()
        self.direct = proxy.database.connect()
        self.statement = WRITE.format(size.changed, "sum" if shape == "aggregate" else "max")
        self.written = 0
        self.pause = PAUSE_SECONDS if size.changed == 1 else LONG_PAUSE_SECONDS
        self.client.execute(f"{SOURCE.format('source', size.rows)}; ANALYZE source")
        self.client.execute(
            f"CREATE STREAM TABLE watched WITH (schedule = {schedule}) AS {WATCHED[shape]}")
        self.client.execute("CREATE INDEX ON watched (id)")

    def rest(self) -> None:
        time.sleep(self.pause)

    def write(self) -> None:
        ((self.written,),) = self.client.execute(self.statement)

    def refresh(self) -> None:
        self.client.execute(REFRESH)

    def read(self) -> None:
        """Through the proxy. It must see the last write."""
        seen = self.client.execute("SELECT n FROM watched WHERE id = 1").fetchall()
        assert seen == [(self.written,)], f"read {seen} after writing {self.written}"

    def refresh_time(self, refresh: Callable[[], object] | None = None) -> float:
        self.write()
        taken = timed(refresh or self.refresh)
        self.read()
        return taken

    def lag_measure(self) -> Callable[[], float]:
        """Of commit to visible. It adds a trigger, so call it once."""
        reader = listen(self.proxy, "watched")
        return lambda: lag(self.client, reader, "watched", self.statement, self.pause)

    def verify(self, table: str = "watched") -> None:
        ((result, *_),) = self.client.execute(f"VERIFY STREAM TABLE {table}")
        assert result == "equal", result


@contextlib.contextmanager
def open_site(server: Postgres, size: Size, schedule: str, shape: str = "aggregate",
              role: str = "service", **upstream: Any) -> Iterator[Site]:
    """`app` owns the table, and `role` is the service role. The table is verified at the end."""
    database = server.create_database()
    proxy = Proxy(database, "--upstream", database.dsn(role, **upstream))
    try:
        site = Site(proxy, size, schedule, shape)
        yield site
        site.verify()
    finally:
        proxy.stop()
        database.drop()
