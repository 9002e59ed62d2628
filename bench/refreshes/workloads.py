"""One database with its proxy, and the workloads that can run in it."""

import contextlib
import re
from dataclasses import dataclass
from typing import Callable, Iterator

import tpch
from display import progress
from harness import Database, Proxy
from harness.postgres import Connection
from harness.sandbox import running_proxy
from options import Options

from .comparisons import Comparison, column_names, same_rows
from .shapes import ALL_SHAPES
from .tables import Shop

TPCH_NAMES = [f"tpch_{name}" for name in tpch.queries()]
SETTINGS = {"shared_buffers": "2GB", "work_mem": "64MB", "maintenance_work_mem": "512MB",
            "max_wal_size": "8GB", "checkpoint_timeout": "1h", "wal_level": "replica"}


@dataclass(frozen=True)
class Workload:
    """A query, and a way to change its sources."""

    connection: Connection  # through the proxy
    direct: Connection
    query: str
    key: int  # this many leading columns identify a row; 0 if there can be duplicates
    draw_change: Callable[[], Callable[[], object]]  # chooses rows, and returns the write
    settle: Callable[[], None] = lambda: None  # upkeep after a write
    comparison: Comparison = same_rows

    def columns(self) -> list[str]:
        return column_names(self.direct, self.query)

    def key_columns(self) -> str:
        return ", ".join(self.columns()[:self.key or 1])


def _connect_to_new_schema(proxy: Proxy, schema: str) -> tuple[Connection, Connection]:
    """A connection through the proxy, and one straight to the server."""
    through, direct = (endpoint.connect(options=f"-c search_path={schema}")
                       for endpoint in (proxy, proxy.database))
    through.prepare_threshold = direct.prepare_threshold = None
    direct.execute(f"CREATE SCHEMA {schema}")
    return through, direct


class Site:
    """Writes go straight to the server, and refreshes through the proxy.

    It holds `growth` times the data that the options ask for, under changes of the same size.
    """

    def __init__(self, proxy: Proxy, options: Options, growth: int = 1) -> None:
        self.options = options
        self.shop_connection, writer = _connect_to_new_schema(proxy, "shop")
        self.shop = Shop(writer, options.rows * growth)
        self.warehouse_connection, writer = _connect_to_new_schema(proxy, "warehouse")
        self.scale = options.scale * growth
        self.warehouse = tpch.Warehouse(writer, self.scale, tpch.REFRESH_FRACTION / growth)
        self.warehouse_loaded = False

    def workload(self, name: str) -> Workload:
        return self.shape(name, self.options.changed) if name in ALL_SHAPES else self._tpch(name)

    def shape(self, name: str, changed: int) -> Workload:
        shape, writer = ALL_SHAPES[name], self.shop.connection
        for table in shape.tables:
            if not self.shop.is_ready(table):
                progress(f"loading {self.shop.sizes[table]:,} {table}")
                self.shop.load(table)

        def draw_change() -> Callable[[], object]:
            doomed = [number for (number,) in writer.execute(shape.doomed)] if shape.doomed else []
            rest = self.shop.change(shape.tables, max(0, changed - len(doomed)), shape.place)
            script = ";".join([*self.shop.deletion("items", doomed), *rest])
            return lambda: writer.execute(script)

        def settle() -> None:
            """After a change so large that autovacuum would start during somebody's turn."""
            if changed * 20 >= self.shop.size(shape.tables):
                writer.execute(f"VACUUM ANALYZE {', '.join(shape.tables)}")

        return Workload(self.shop_connection, writer, shape.query, shape.key, draw_change, settle,
                        shape.comparison)

    def _tpch(self, name: str) -> Workload:
        """A query that reads no order, and so would see no change, always gets the updates."""
        if not self.warehouse_loaded:
            progress(f"loading TPC-H at scale {self.scale:g}")
            self.warehouse.load()
            self.warehouse_loaded = True
        query = tpch.queries(self.scale)[name.removeprefix("tpch_")]

        def change() -> None:
            self.warehouse.insert_batch()
            self.warehouse.delete_batch()
            if self.options.tpch_updates or not re.search(r"\b(orders|lineitem)\b", query):
                self.warehouse.update_batch()

        writer = self.warehouse.connection
        return Workload(self.warehouse_connection, writer, query,
                        len(column_names(writer, query)), lambda: change)


@contextlib.contextmanager
def open_site(database: Database, options: Options, growth: int = 1) -> Iterator[Site]:
    with running_proxy(database) as proxy:
        yield Site(proxy, options, growth)
