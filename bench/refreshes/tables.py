"""Generated tables, and random changes to them."""

import enum
import random
from dataclasses import dataclass, field

from harness.postgres import Connection


@dataclass(frozen=True)
class Table:
    """Besides these columns it has a primary key, `id`.

    A column is a type and an expression, in which {name} is the initial size of that table.
    """

    share: float  # its size, as a part of the benchmark's row count
    columns: dict[str, tuple[str, str]]
    indexed: tuple[str, ...]
    updated: tuple[str, ...]  # an update gives one of these a new value


def up_to(most: object) -> tuple[str, str]:
    return "int NOT NULL", f"1 + floor(random() * {most})::int"


NAME = ("text NOT NULL", "left(md5(random()::text), 12)")
# Trees of 100 nodes. A parent always has the smaller id, so no change makes a cycle.
PARENT = """CASE WHEN id > {nodes} THEN 1 + floor(random() * {nodes})::int
                 WHEN id % 100 <> 1 THEN id - 1 - floor(random() * ((id - 1) % 100))::int END"""
VISITS = Table(1 / 2, {"visitor": up_to("{web_visits} / 5"), "page": up_to(5)},
               indexed=("visitor",), updated=("visitor", "page"))

TABLES = {
    "customers": Table(1 / 40, {"name": NAME, "region": up_to(25)},
                       indexed=("region",), updated=("region", "name")),
    "products": Table(1 / 20, {"name": NAME, "category": up_to(50)},
                      indexed=("category",), updated=("category", "name")),
    "orders": Table(1 / 4, {"customer_id": up_to("{customers}"), "carrier": up_to(5)},
                    indexed=("customer_id", "carrier"), updated=("customer_id", "carrier")),
    "items": Table(1, {
        "order_id": up_to("{orders}"), "product_id": up_to("{products}"), "store": up_to(1000),
        "carrier": up_to(5), "quantity": up_to(50),
        "price": ("numeric(10,2) NOT NULL", "(random() * 100000)::numeric(10,2)"),
        "sold_at": ("timestamptz NOT NULL", "now() - random() * interval '365 days'"),
    }, indexed=("order_id", "product_id", "store", "carrier", "sold_at"),
        updated=("price", "quantity", "order_id", "price", "product_id", "store", "carrier",
                 "sold_at")),
    "web_visits": VISITS,
    "app_visits": VISITS,
    "nodes": Table(1 / 5, {"parent_id": ("int", PARENT)},
                   indexed=("parent_id",), updated=("parent_id",)),
}


class Place(enum.Enum):
    """Where among a table's ids a change falls."""

    ANYWHERE = enum.auto()
    APPENDED = enum.auto()  # only inserts
    LAST_ROWS = enum.auto()
    MIDDLE = enum.auto()


SPREAD = 10  # a change at the end or in the middle is drawn from this many times its rows


@dataclass
class Contents:
    """Which ids a table holds."""

    last: int = 0
    deleted: set[int] = field(default_factory=set)
    changed: int = 0  # rows, since it was loaded

    def ids_at(self, place: Place, count: int) -> range:
        ids = range(1, self.last + 1)
        if place is Place.MIDDLE:
            return ids[self.last // 2:][:count * SPREAD]
        return ids[-count * SPREAD:] if place is Place.LAST_ROWS else ids

    def sample(self, source: random.Random, count: int, among: range) -> list[int]:
        drawn = source.sample(among, min(len(among), count + len(self.deleted)))
        return [number for number in drawn if number not in self.deleted][:count]

    def add(self, count: int, place: Place) -> list[int]:
        """Ids to insert. Once 1% are missing they are reused, or joins would run dry."""
        reuse = place is Place.ANYWHERE and len(self.deleted) * 100 > self.last
        reused = sorted(self.deleted)[:count] if reuse else []
        self.deleted.difference_update(reused)
        first, self.last = self.last + 1, self.last + count - len(reused)
        return [*reused, *range(first, self.last + 1)]


def _array(ids: list[int]) -> str:
    return f"'{{{','.join(map(str, ids))}}}'::int[]"


class Shop:
    """The generated tables of one database. Each is loaded when it is first needed.

    A change comes as statements, so that it can be timed apart from choosing its rows. The caller
    must run them.
    """

    def __init__(self, connection: Connection, rows: int) -> None:
        self.connection = connection
        self.sizes = {name: max(10, round(rows * table.share)) for name, table in TABLES.items()}
        self.loaded: dict[str, Contents] = {}
        self.source = random.Random(0)
        connection.execute("SELECT setseed(0)")

    def _value(self, name: str, column: str) -> str:
        return TABLES[name].columns[column][1].format(**self.sizes)

    def _insertion(self, name: str, ids: str) -> str:
        values = ", ".join(self._value(name, column) for column in TABLES[name].columns)
        return f"INSERT INTO {name} SELECT id, {values} FROM {ids} id"

    def size(self, names: list[str]) -> int:
        return sum(self.sizes[name] for name in names)

    def is_ready(self, name: str) -> bool:
        """Not once half of it has changed: one shape must not inherit another's bloat."""
        return name in self.loaded and self.loaded[name].changed < self.sizes[name] / 2

    def load(self, name: str) -> None:
        table = TABLES[name]
        columns = ", ".join(f"{column} {kind}" for column, (kind, _) in table.columns.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {name}")
        self.connection.execute(f"CREATE TABLE {name} (id int NOT NULL, {columns})")
        self.loaded[name] = Contents(last=self.sizes[name])
        self.connection.execute(self._insertion(name, f"generate_series(1, {self.sizes[name]})"))
        self.connection.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
        for column in table.indexed:
            self.connection.execute(f"CREATE INDEX ON {name} ({column})")
        self.connection.execute(f"VACUUM ANALYZE {name}")

    def deletion(self, name: str, ids: list[int]) -> list[str]:
        if not ids:
            return []
        self.loaded[name].deleted.update(ids)
        return [f"DELETE FROM {name} WHERE id = ANY ({_array(ids)})"]

    def _addition(self, name: str, count: int, place: Place) -> str:
        return self._insertion(name, f"unnest({_array(self.loaded[name].add(count, place))})")

    def _change_table(self, name: str, count: int, place: Place) -> list[str]:
        """Unless all are appended, a quarter are inserts, a quarter deletes, the rest updates."""
        contents, columns, quarter = self.loaded[name], TABLES[name].updated, count // 4
        contents.changed += count
        if place is Place.APPENDED:
            return [self._addition(name, count, place)]
        ids = contents.sample(self.source, count - quarter, contents.ids_at(place, count))
        insertion = self._addition(name, quarter, place)
        return [*self.deletion(name, ids[:quarter]),
                *(f"UPDATE {name} SET {column} = {self._value(name, column)}"
                  f" WHERE id = ANY ({_array(ids[quarter + turn::len(columns)])})"
                  for turn, column in enumerate(columns)),
                insertion]

    def change(self, names: list[str], count: int, place: Place) -> list[str]:
        """Changes `count` rows in all, in proportion to the tables' sizes.

        From 40 rows up, even the smallest table gets an insert, a delete and two updates.
        """
        total = self.size(names)
        largest, *others = sorted(names, key=lambda name: -self.sizes[name])
        shares = {name: max(count * self.sizes[name] // total, 4 if count >= 40 else 0)
                  for name in others}
        return [statement
                for name, share in {largest: count - sum(shares.values()), **shares}.items()
                for statement in self._change_table(name, share, place)]
