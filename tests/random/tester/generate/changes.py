"""Writes to the tables. None can fail, and none depends on the order in which rows are stored."""

import itertools
import random
from dataclasses import dataclass

from .datatypes import INT
from .schema import FIELDS, Row, RowMaker, Table


@dataclass(frozen=True)
class Change:
    """A statement on one table. In an INSERT, `rows` go where the text says {rows}."""

    table: str
    text: str
    rows: tuple[Row, ...] = ()

    def sql(self, columns: list[str]) -> str:
        rows = ", ".join(f"({', '.join(row[name] for name in columns)})" for row in self.rows)
        return self.text.replace("{rows}", rows) + ";"


class Writer:
    """Makes the changes for one table."""

    def __init__(self, table: Table, source: random.Random) -> None:
        self.table = table
        self.source = source
        self.rows = RowMaker(table, source)
        self.key_shifts = (1000 << power for power in itertools.count())  # no two sums are equal
        self.numbers = [name for name in table.columns
                        if FIELDS[name].type is INT and name != "twice"]
        self.payload = [name for name in table.columns if name != "id" or not table.key]

    def _change(self, text: str) -> Change:
        return Change(self.table.name, text)

    def _condition(self) -> str:
        column = self.source.choice(self.numbers)
        value = FIELDS[column].value(self.source)
        return column + self.source.choice(
            [f" = {value}"] * 5 + [f" > {value}", " % 2 = 0", " % 3 = 1", " IS NULL"])

    def insert(self, count: int = 0) -> Change:
        child = self.table.has_child and self.source.random() < 0.5
        rows = tuple(self.rows.row() for _ in range(count or self.source.randint(1, 3)))
        return Change(self.table.name,
                      f"INSERT INTO {self.table.name}{'child' * child} VALUES {{rows}}", rows)

    def upsert(self) -> Change:
        row = self.rows.row()
        row = {**row, "id": str(self.source.randint(1, int(row["id"])))}
        return Change(self.table.name, f"INSERT INTO {self.table.name} VALUES {{rows}}"
                      " ON CONFLICT (id) DO UPDATE SET v = excluded.v", (row,))

    def delete(self) -> Change:
        return self._change(f"DELETE FROM {self.table.name} WHERE {self._condition()}")

    def delete_all(self) -> Change:
        return self._change(f"DELETE FROM {self.table.name}")

    def update(self) -> Change:
        columns = self.source.sample(self.payload, self.source.randint(1, 2))
        assignments = ", ".join(f"{name} = {self.rows.value(name)}" for name in columns)
        return self._change(f"UPDATE {self.table.name} SET {assignments} WHERE {self._condition()}")

    def update_in_place(self) -> Change:
        options = ["v = v", "v = v + 1", "v = -v", f"{self.payload[0]} = {self.payload[0]} % 3 + 1"]
        options += [text for name, text in (("n", "n = n * 1.0"), ("arr", "arr[1] = 1"),
                                            ("span", "span = justify_hours(span)"))
                    if name in self.payload]
        where = self.source.choice(["", f" WHERE {self._condition()}"])
        return self._change(f"UPDATE {self.table.name} SET {self.source.choice(options)}{where}")

    def update_key(self) -> Change:
        return self._change(f"UPDATE {self.table.name} SET id = id + {next(self.key_shifts)}"
                            f" WHERE id < 1000 AND {self._condition()}")

    def undone(self) -> Change:
        return self._change(f"BEGIN; SAVEPOINT s; {self.delete().text}; ROLLBACK TO s; COMMIT")

    def change(self) -> Change:
        keyed = bool(self.table.key)
        forms = {self.insert: 10, self.update: 9, self.delete: 6, self.update_in_place: 4,
                 self.upsert: 2 * (self.table.key == "PRIMARY KEY"), self.update_key: keyed,
                 self.undone: 0.5, self.delete_all: 0.5}
        return self.source.choices(list(forms), list(forms.values()))[0]()


def random_history(source: random.Random, tables: list[Table],
                   steps: int) -> tuple[list[Change], list[list[Change]]]:
    """The first rows, then the batches of changes."""
    writers = [Writer(table, source) for table in tables]
    first = [writer.insert(source.randint(4, 8) + 3 * (writer.table.name == "edges"))
             for writer in writers if source.random() < 0.96]
    return first, [[source.choice(writers).change() for _ in range(source.choice([1, 3, 6, 9]))]
                   for _ in range(steps)]
