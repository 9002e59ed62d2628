"""Writes to the tables. None can fail, and none depends on the order in which rows are stored."""

import itertools
import random
from dataclasses import dataclass, replace

from .datatypes import INT
from .schema import FIELDS, Constraint, Table

Row = dict[str, str]

# Enough for a group to outgrow the values kept around a percentile, and for exact sums of floats.
LARGE_TABLE_ROWS = 800


@dataclass(frozen=True)
class Change:
    """A statement on one table. In an INSERT, `rows` go where the text says {rows}."""

    table: str
    text: str
    rows: tuple[Row, ...] = ()
    alters: bool = False  # it changes a constraint, so that a table may be compiled again

    def sql(self, columns: list[str]) -> str:
        rows = ", ".join(f"({', '.join(row[name] for name in columns)})" for row in self.rows)
        return self.text.replace("{rows}", rows) + ";"

    def committed(self) -> "Change":
        """The same, as the end of its transaction."""
        return self if self.text.endswith("COMMIT") else replace(
            self, text=f"BEGIN; {self.text}; COMMIT")


class Writer:
    """Makes the changes for one table, within the constraints that it still has."""

    def __init__(self, table: Table, source: random.Random, writers: dict[str, "Writer"]) -> None:
        self.table = replace(table, constraints=list(table.constraints))
        self.source = source
        self.writers = writers
        self.last_id = 0
        self.made: list[Row] = []
        self.has_orphans = False  # under a foreign key that is NOT VALID
        self.key_shifts = (1000 << power for power in itertools.count())  # no two sums are equal
        self.numbers = [name for name in table.columns
                        if FIELDS[name].type is INT and name != "twice"]

    @property
    def key_columns(self) -> tuple[str, ...]:
        return self.table.key.columns if self.table.key else ()

    @property
    def payload(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.key_columns]

    @property
    def may_hold_orphans(self) -> bool:
        """If only for a moment: one foreign key's SET NULL can run before another's action."""
        keys = self.table.having("FOREIGN KEY")
        return self.has_orphans or len(keys) > 1 and any("SET NULL" in key.options for key in keys)

    def _value(self, column: str) -> str:
        if not self.table.requires(column) and column != "twice" and self.source.random() < 0.13:
            return "NULL"
        return FIELDS[column].value(self.source)

    def _row(self) -> Row:
        if self.made and not self.table.key and self.source.random() < 0.2:
            return self.source.choice(self.made)
        row = {column: self._value(column) for column in self.table.columns}
        if self.key_columns == ("id",) and row["id"] != "NULL":
            self.last_id += 1
            row["id"] = str(self.last_id)
        self.made.append(row)
        return row

    def _change(self, text: str, alters: bool = False) -> list[Change]:
        return [Change(self.table.name, text, alters=alters)]

    def _parents(self, *rows: Row) -> list[Change]:
        """Inserts the rows that these reference, unless they are there."""
        changes = []
        for key in self.table.having("FOREIGN KEY"):
            parent = self.writers[key.parent]
            if ids := sorted({row.get(key.columns[0], "NULL") for row in rows} - {"NULL"}):
                changes += parent._insert([
                    {**{name: parent._value(name) for name in parent.table.columns}, "id": id}
                    for id in ids])
        return changes

    def _insert(self, rows: list[Row], child: bool = False,
                conflict: str = "DO NOTHING") -> list[Change]:
        text = f"INSERT INTO {self.table.name}{'child' * child} VALUES {{rows}}"
        text += f" ON CONFLICT {conflict}" if self.table.key else ""
        return [*self._parents(*rows), Change(self.table.name, text, tuple(rows))]

    def _release(self, condition: str) -> list[Change]:
        """Does by hand what ON DELETE would, for the foreign keys that have no action."""
        changes = []
        for child in self.writers.values():
            for key in child.table.having("FOREIGN KEY"):
                if key.parent != self.table.name or "ON DELETE" in key.options:
                    continue
                column = key.columns[0]
                rows = f"{column} IN (SELECT id FROM {self.table.name} WHERE {condition})"
                if child.table.requires(column) or self.source.random() < 0.5:
                    changes += child._delete(rows)
                else:
                    changes += child._change(
                        f"UPDATE {child.table.name} SET {column} = NULL WHERE {rows}")
        return changes

    def _delete(self, condition: str) -> list[Change]:
        return self._release(condition) + self._change(
            f"DELETE FROM {self.table.name} WHERE {condition}")

    def _condition(self) -> str:
        column = self.source.choice(self.numbers)
        value = FIELDS[column].value(self.source)
        return column + self.source.choice(
            [f" = {value}"] * 5 + [f" > {value}", " % 2 = 0", " % 3 = 1", " IS NULL"])

    def insert(self, count: int = 0) -> list[Change]:
        rows = [self._row() for _ in range(count or self.source.randint(1, 3))]
        if self.table.has_child and self.source.random() < 0.5:
            return self._insert([{**row, "id": self._value("id")} for row in rows], child=True)
        return self._insert(rows)

    def upsert(self) -> list[Change]:
        row = {**self._row(), "id": FIELDS["id"].value(self.source)}
        return self._insert([row], conflict="(id) DO UPDATE SET v = excluded.v")

    def delete(self) -> list[Change]:
        return self._delete(self._condition())

    def delete_all(self) -> list[Change]:
        return self._delete("true")

    def _update(self, values: Row) -> list[Change]:
        assignments = ", ".join(f"{name} = {value}" for name, value in values.items())
        return self._parents(values) + self._change(
            f"UPDATE {self.table.name} SET {assignments} WHERE {self._condition()}")

    def update(self) -> list[Change]:
        count = self.source.randint(1, min(2, len(self.payload)))
        return self._update({name: self._value(name)
                             for name in self.source.sample(self.payload, count)})

    def update_in_place(self) -> list[Change]:
        first = self.payload[0]
        options = ["v = v", *(text for name, text in (
            ("v", "v = v + 1"), ("v", "v = -v"), (first, f"{first} = {first} % 3 + 1"),
            ("n", "n = n * 1.0"), ("arr", "arr[1] = 1"), ("span", "span = justify_hours(span)"))
            if name in self.payload and not self.table.parent(name))]
        where = self.source.choice(["", f" WHERE {self._condition()}"])
        return self._change(f"UPDATE {self.table.name} SET {self.source.choice(options)}{where}")

    def update_key(self) -> list[Change]:
        condition = f"id < 500 AND {self._condition()}"
        return self._release(condition) + self._change(
            f"UPDATE {self.table.name} SET id = id + {next(self.key_shifts)} WHERE {condition}")

    def undone(self) -> list[Change]:
        change = self.delete()[0]
        return [replace(change, text=f"BEGIN; SAVEPOINT s; {change.text}; ROLLBACK TO s; COMMIT")]

    def change(self) -> list[Change]:
        has_id = self.key_columns == ("id",)
        forms = {self.insert: 10, self.update: 9, self.delete: 6, self.update_in_place: 4,
                 self.upsert: 2 * has_id, self.update_key: has_id,
                 self.undone: 0.5, self.delete_all: 0.5}
        return self.source.choices(list(forms), list(forms.values()))[0]()

    def _forget(self, constraint: Constraint) -> list[Change]:
        self.table.constraints.remove(constraint)
        if constraint.kind == "PRIMARY KEY":  # its columns stay NOT NULL
            self.table.constraints.append(replace(constraint, kind="NOT NULL", lasting=True))
        return self._change(constraint.drop(), alters=True)

    def drop(self, constraint: Constraint) -> list[Change]:
        """Drops it, and writes what it forbade."""
        changes = []
        for writer in self.writers.values() if constraint == self.table.key else ():
            for reference in writer.table.having("FOREIGN KEY"):
                if reference.parent == self.table.name:
                    changes += writer._forget(reference)
        changes += self._forget(constraint)
        column = constraint.columns[0]
        if constraint.kind == "NOT NULL":
            changes += self._insert([{**self._row(), column: "NULL"}])
        elif constraint.parent:
            changes += self._insert([{**self._row(), column: "6"}])
            changes += self.writers[constraint.parent].delete()
            if not self.table.partitioning and self.source.random() < 0.3:  # this proves nothing
                changes += self._change(f"{constraint.add()} NOT VALID", alters=True)
                self.has_orphans = True
                self.table.constraints.append(replace(constraint, lasting=True))
        elif constraint.kind != "INDEX" and self.made:
            twins = self.source.choices(self.made, k=2)
            changes += self._insert([twins[0], {**self._row(), **{
                name: twins[1][name] for name in constraint.columns}}])
        return changes


def random_history(source: random.Random, tables: list[Table], steps: int,
                   is_large: bool) -> tuple[list[Change], list[list[Change]]]:
    """The first rows, then the batches of changes. One in the middle drops constraints.

    In a large history the first table has hundreds of rows, and the first two batches add to it.
    """
    writers: dict[str, Writer] = {}
    writers.update({table.name: Writer(table, source, writers) for table in tables})
    first = [change for writer in reversed(writers.values()) if source.random() < 0.96
             for change in writer.insert(source.randint(4, 8) + 3 * (writer.table.name == "edges"))]
    altering = source.choice([2, 3, steps, steps])
    batches = []
    if is_large:
        largest = writers[tables[0].name]
        first += largest.insert(LARGE_TABLE_ROWS)
        batches = [largest.insert(source.choice([1, 3, 40])) for _ in range(2)]
    for step in range(len(batches), steps):
        batch = []
        for writer in writers.values() if step == altering else ():
            for constraint in list(writer.table.constraints):
                if not constraint.lasting and source.random() < 0.6:
                    batch += writer.drop(constraint)
        for _ in range(source.choice([1, 3, 6, 9])):
            batch += source.choice(list(writers.values())).change()
        # An orphan is checked again if one transaction writes it twice.
        if any(writer.may_hold_orphans for writer in writers.values()):
            batch = [change.committed() for change in batch]
        batches.append(batch)
    return first, batches
