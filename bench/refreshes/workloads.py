"""One database with its proxy, and the workloads that can run in it."""

import re
from typing import Callable

import tpch
from harness import Proxy
from harness.postgres import Connection

from .measure import Workload
from .shapes import SHAPES
from .tables import Shop

TPCH_NAMES = [f"tpch_{name}" for name in tpch.queries()]


def _connect_to_new_schema(proxy: Proxy, schema: str) -> tuple[Connection, Connection]:
    """A connection through the proxy, and one straight to the server."""
    through, direct = (endpoint.connect(options=f"-c search_path={schema}")
                       for endpoint in (proxy, proxy.database))
    through.prepare_threshold = None
    direct.execute(f"CREATE SCHEMA {schema}")
    return through, direct


class Site:
    """Writes go straight to the server, and refreshes through the proxy."""

    def __init__(self, proxy: Proxy, rows: int, scale: float, fraction: float) -> None:
        self.shop_connection, writer = _connect_to_new_schema(proxy, "shop")
        self.shop = Shop(writer, rows)
        self.warehouse_connection, writer = _connect_to_new_schema(proxy, "warehouse")
        self.scale = scale
        self.warehouse = tpch.Warehouse(writer, scale, fraction)
        self.warehouse_loaded = False

    def shape(self, name: str, changed: int, progress: Callable[[str], None]) -> Workload:
        shape = SHAPES[name]
        for table in shape.tables:
            if table not in self.shop.loaded:
                progress(f"loading {self.shop.sizes[table]:,} {table}")
                self.shop.load(table)

        def change() -> None:
            gone = self.shop.delete("items", f"id IN ({shape.doomed})") if shape.doomed else 0
            self.shop.change(shape.tables, max(0, changed - gone))

        return Workload(self.shop_connection, shape.query, change)

    def tpch_query(self, name: str, updates: bool, progress: Callable[[str], None]) -> Workload:
        """A query that reads no order, and so would see no change, always gets the updates."""
        if not self.warehouse_loaded:
            progress(f"loading TPC-H at scale {self.scale:g}")
            self.warehouse.load()
            self.warehouse_loaded = True
        query = tpch.queries(self.scale)[name.removeprefix("tpch_")]

        def change() -> None:
            self.warehouse.insert_batch()
            self.warehouse.delete_batch()
            if updates or not re.search(r"\b(orders|lineitem)\b", query):
                self.warehouse.update_batch()

        return Workload(self.warehouse_connection, query, change)
