"""Data, batches of changes and queries derived from TPC-H.

Row counts, key patterns and value ranges follow the specification. The random numbers differ from
dbgen's, so answers do too, and no figure measured here is comparable with a published TPC-H result.
"""

import re
from pathlib import Path
from string import Template
from typing import Any

import psycopg

from .words import COLOURS, text_pool

REFRESH_FRACTION = 0.001


def _sql(name: str, **values: object) -> str:
    return Template((Path(__file__).parent / name).read_text()).substitute(values)


def queries(scale: float = 1) -> dict[str, str]:
    """The 22 queries by name, `q01` and so on, with the validation parameters."""
    parts = re.split(r"^-- (q\d\d):.*$", _sql("queries.sql", fraction=f"{0.0001 / scale:.10f}"),
                     flags=re.MULTILINE)
    return {name: text.strip().rstrip(";") for name, text in zip(parts[1::2], parts[2::2])}


class Warehouse:
    """The tables at one scale factor. Each batch changes `fraction` of them."""

    def __init__(self, connection: psycopg.Connection[Any], scale: float,
                 fraction: float = REFRESH_FRACTION) -> None:
        self.connection = connection
        self.fraction = fraction
        self.sizes = {name: max(4, round(rows * scale)) for name, rows in (
            ("suppliers", 10_000), ("parts", 200_000), ("customers", 150_000),
            ("orders", 1_500_000), ("clerks", 1000))}
        self.batch = max(1, round(self.sizes["orders"] * fraction))
        self.inserted = self.deleted = self.updates = 0

    def load(self) -> None:
        text = text_pool(3000)
        self.connection.execute(_sql("schema.sql"))
        self.connection.execute(
            _sql("functions.sql", text=text, text_length=len(text), **self.sizes))
        self.connection.execute(_sql("load.sql", colours=f"{{{','.join(COLOURS)}}}", **self.sizes))
        self.connection.execute(_sql("keys.sql"))
        self.connection.execute(
            "VACUUM ANALYZE region, nation, supplier, part, partsupp, customer, orders, lineitem")

    def insert_batch(self) -> None:
        """New sales (RF1): orders with their line items, in the gaps between the loaded keys."""
        if self.inserted + self.batch > 3 * self.sizes["orders"]:
            raise ValueError("the gaps between order keys are full")
        self.connection.execute(
            f"CALL tpch.add_orders({self.sizes['orders'] + self.inserted}, {self.batch})")
        self.inserted += self.batch

    def delete_batch(self) -> None:
        """Old sales (RF2): the orders that were added first, with their line items."""
        keys = ("ARRAY(SELECT tpch.order_key(ordinal) FROM"
                f" generate_series({self.deleted}, {self.deleted + self.batch - 1}) ordinal)")
        self.connection.execute(f"DELETE FROM lineitem WHERE l_orderkey = ANY ({keys});"
                                f"DELETE FROM orders WHERE o_orderkey = ANY ({keys})")
        self.deleted += self.batch

    def update_batch(self) -> None:
        """Not in TPC-H: updates to every table but nation and region."""
        self.updates += 1
        self.connection.execute(_sql("update.sql", salt=1000 + 7 * self.updates,
                                     stride=round(1 / self.fraction), **self.sizes))
