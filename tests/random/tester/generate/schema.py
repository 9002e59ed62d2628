"""Tables and constraints. A column's name fixes its type, so that USING and NATURAL joins work."""

import random
from dataclasses import dataclass, field
from typing import Optional

from . import datatypes as t


@dataclass(frozen=True)
class Field:
    type: t.Type
    definition: str
    values: tuple[str, ...] = ()

    @property
    def choices(self) -> tuple[str, ...]:
        return self.values or self.type.values

    def value(self, source: random.Random) -> str:
        """The earlier values are the likelier."""
        values = self.choices
        return source.choices(values, [1 / (place + 3) for place in range(len(values))])[0]


FIELDS = {
    "id": Field(t.INT, "int"),
    "k": Field(t.INT, "int", ("1", "2", "3", "4")),
    "v": Field(t.INT, "int", ("2", "1", "5", "3", "0", "-2", "10", "7")),
    "s": Field(t.TEXT, "text"),
    "big": Field(t.INT, "bigint"),
    "word": Field(t.TEXT, "varchar COLLATE english"),
    "essay": Field(t.TEXT, "text", ("'a'", "long_text(1)", "long_text(2)")),
    "tag": Field(t.CASELESS, "text COLLATE caseless"),
    "price": Field(t.DECIMAL, "numeric(8,2)"),
    "n": Field(t.NUMERIC, "numeric"),
    "f": Field(t.FLOAT, "float8"),
    "b": Field(t.BOOL, "bool"),
    "d": Field(t.DATE, "date"),
    "ts": Field(t.TIMESTAMP, "timestamptz"),
    "span": Field(t.INTERVAL, "interval"),
    "arr": Field(t.ARRAY, "int[]"),
    "js": Field(t.JSON, "json"),
    "jb": Field(t.JSONB, "jsonb"),
    "pt": Field(t.POINT, "point"),
    "m": Field(t.MOOD, "mood"),
    "twice": Field(t.INT, "int GENERATED ALWAYS AS (v * 2) STORED", ("DEFAULT",)),
    "src": Field(t.INT, "int", ("1", "2", "3", "4", "5", "6")),
    "dst": Field(t.INT, "int", ("2", "3", "4", "1", "5", "6")),
}
OPTIONAL_FIELDS = [name for name in FIELDS if name not in ("id", "k", "v", "src", "dst")]
OPTIONAL_FIELDS += ["s", "s", "n", "n", "price", "ts"]

KEYS = ("PRIMARY KEY", "UNIQUE", "UNIQUE INDEX")
# A snowflake: each column may be declared a foreign key to the id of the table named last.
REFERENCES = (("ta", "k", "tb"), ("ta", "v", "tc"), ("tb", "k", "tc"))

PARTITIONS = {
    "HASH (id)": ("FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
                  "FOR VALUES WITH (MODULUS 2, REMAINDER 1)"),
    "RANGE (id)": ("FOR VALUES FROM (MINVALUE) TO (4)", "DEFAULT"),
    "LIST (k)": ("FOR VALUES IN (1, NULL)", "FOR VALUES IN (2)", "DEFAULT"),
}


def helper_objects(has_icu: bool) -> dict[str, str]:
    """The statement that makes each object which tables and queries may name."""
    return {
        "mood": "CREATE TYPE mood AS ENUM ('low', 'even', 'high');",
        "english": "CREATE COLLATION english " + (
            "(provider = icu, locale = 'en');" if has_icu else 'FROM "C";'),
        "caseless": "CREATE COLLATION caseless " + (
            "(provider = icu, locale = '@colStrength=secondary', deterministic = false);"
            if has_icu else 'FROM "C";'),
        "long_text": "CREATE FUNCTION long_text(int) RETURNS text IMMUTABLE LANGUAGE sql AS"
                     " $$ SELECT string_agg(md5(($1 * i)::text), '')"
                     " FROM generate_series(1, 90) i $$;",
        "halve": "CREATE FUNCTION halve(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS"
                 " $$ BEGIN RETURN coalesce($1 / 2, 1); END $$;",
        "tally": "CREATE AGGREGATE tally(bigint) (SFUNC = int8pl, STYPE = bigint, INITCOND = '1');",
    }


@dataclass(frozen=True)
class Constraint:
    """A PRIMARY KEY, UNIQUE, UNIQUE INDEX, NOT NULL, FOREIGN KEY or INDEX."""

    table: str
    kind: str
    columns: tuple[str, ...]
    lasting: bool = True  # or else it may be dropped, and no query's single answer rests on it
    parent: str = ""  # the table whose id a foreign key references
    options: str = ""

    @property
    def name(self) -> str:
        return "_".join([self.table, *self.columns, self.kind.lower().replace(" ", "_")])

    def add(self) -> str:
        columns = ", ".join(self.columns)
        if self.kind == "NOT NULL":
            return f"ALTER TABLE {self.table} ALTER {columns} SET NOT NULL"
        if self.kind.endswith("INDEX"):
            return f"CREATE {self.kind} {self.name} ON {self.table} ({columns}){self.options}"
        references = f" REFERENCES {self.parent} (id)" if self.parent else ""
        return (f"ALTER TABLE {self.table} ADD CONSTRAINT {self.name} {self.kind} ({columns})"
                f"{references}{self.options}")

    def drop(self) -> str:
        if self.kind == "NOT NULL":
            return f"ALTER TABLE {self.table} ALTER {self.columns[0]} DROP NOT NULL"
        if self.kind.endswith("INDEX"):
            return f"DROP INDEX {self.name}"
        return f"ALTER TABLE {self.table} DROP CONSTRAINT {self.name}"


@dataclass
class Table:
    name: str
    columns: list[str]
    constraints: list[Constraint] = field(default_factory=list)
    partitioning: str = ""
    has_child: bool = False
    analyzed_rows: int = 0  # the size that its statistics claim

    def having(self, *kinds: str) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint.kind in kinds]

    @property
    def key(self) -> Optional[Constraint]:
        return next(iter(self.having(*KEYS)), None)

    @property
    def lasting_key(self) -> str:
        """The kind of the constraint that keeps `id` unique for good, if there is one."""
        key = self.key
        return key.kind if key and key.lasting and key.columns == ("id",) else ""

    def requires(self, column: str) -> bool:
        return any(column in constraint.columns
                   for constraint in self.having("NOT NULL", "PRIMARY KEY"))

    def parent(self, column: str) -> str:
        return next((constraint.parent for constraint in self.having("FOREIGN KEY")
                     if column in constraint.columns), "")

    def _statistics(self) -> list[str]:
        """Statistics outlive their rows, so the optimizer sees a large table that reads quickly."""
        numbers = {"id": "i", "k": "i % 5", "v": "i % 300", "src": "i", "dst": "i % 50"}
        values = [numbers.get(name) or FIELDS[name].choices[0] for name in self.columns
                  if name != "twice"]
        names = ", ".join(name for name in self.columns if name != "twice")
        return [f"INSERT INTO {self.name} ({names}) SELECT {', '.join(values)}"
                f" FROM generate_series(1, {self.analyzed_rows}) i",
                f"ANALYZE {self.name}", f"DELETE FROM {self.name}"]

    def definition(self) -> str:
        """Without the foreign keys, which need the other tables."""
        columns = ", ".join(f"{name} {FIELDS[name].definition}" for name in self.columns)
        lines = [f"CREATE TABLE {self.name} ({columns})"
                 + (f" PARTITION BY {self.partitioning}" if self.partitioning else "")]
        for number, bounds in enumerate(PARTITIONS.get(self.partitioning, ())):
            lines.append(f"CREATE TABLE {self.name}p{number} PARTITION OF {self.name} {bounds}")
        if self.has_child:
            lines.append(f"CREATE TABLE {self.name}child (extra int) INHERITS ({self.name})")
        lines += [constraint.add() for constraint in self.constraints if not constraint.parent]
        if self.analyzed_rows:
            lines += self._statistics()
        return "\n".join(f"{line};" for line in lines)


def _random_table(source: random.Random, name: str, columns: list[str],
                  keys: dict[tuple[str, ...], float], lasting: float) -> Table:
    table = Table(name, columns)
    (key,) = source.choices(list(keys), list(keys.values()))
    if "id" in columns and source.random() < 0.13:
        table.partitioning = source.choice(
            [by for by in PARTITIONS if not key or any(f"({name})" in by for name in key)])
    elif "id" in columns:
        table.has_child = source.random() < 0.1

    def add(kind: str, *names: str, options: str = "") -> None:
        # A key does not bind the rows of an inheritance child.
        lasts = source.random() < lasting and not (table.has_child and kind in KEYS)
        table.constraints.append(Constraint(name, kind, names, lasts, options=options))

    if key:
        add(source.choices(KEYS, [4, 1, 1])[0], *key)
    for column in columns:
        if column != "twice" and not table.requires(column) and source.random() < 0.3:
            add("NOT NULL", column)
        if column in ("k", "v", "src", "dst") and source.random() < 0.5:
            add("INDEX", column)
    return table


def _add_foreign_key(source: random.Random, child: Table, column: str, parent: Table,
                     lasting: float, cascades: bool) -> None:
    if parent.key and parent.key.columns == ("id",) and not parent.has_child:
        on_delete = "CASCADE" if child.requires(column) or source.random() < 0.4 else "SET NULL"
        actions = f" ON UPDATE CASCADE ON DELETE {on_delete}" if cascades else ""
        deferrable = " DEFERRABLE" if source.random() < 0.1 else ""
        child.constraints.append(Constraint(
            child.name, "FOREIGN KEY", (column,), source.random() < lasting, parent.name,
            actions + deferrable))


def random_tables(source: random.Random) -> list[Table]:
    """Three tables, and the edges of a small graph, which nearly always has cycles."""
    lasting = source.choice([0.8, 0.5, 0.2])
    tables = {}
    for name in ("ta", "tb", "tc"):
        extras = dict.fromkeys(source.sample(OPTIONAL_FIELDS, source.randint(2, 4)))
        keys: dict[tuple[str, ...], float] = {
            ("id",): 3 if name == "ta" else 7, ("id", "k"): 0.7, (): 2}
        tables[name] = _random_table(source, name, ["id", "k", "v", *extras], keys, lasting)
    tables["edges"] = _random_table(source, "edges", ["src", "dst", "v"],
                                    {("src", "dst"): 1, (): 2}, lasting)
    cascades = source.random() < 0.2
    for child, column, parent in REFERENCES:
        if source.random() < 0.65:
            _add_foreign_key(source, tables[child], column, tables[parent], lasting, cascades)
    if source.random() < 0.6:
        for table in tables.values():
            weights = [1, 1, 1, 3, 4] if table.name == "ta" else [1, 6, 3, 1, 0]
            (table.analyzed_rows,) = source.choices([0, 5, 200, 3000, 30000], weights)
    return list(tables.values())


def add_window_indexes(source: random.Random, tables: list[Table]) -> None:
    """Indexes on a partition's key and then its order. They are never dropped."""
    for table in tables:
        for pair in ("k", "id"), ("k", "v"), ("v", "id"):
            if "id" in table.columns and source.random() < 0.3:
                table.constraints.append(Constraint(table.name, "INDEX", pair))
