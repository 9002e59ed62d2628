"""Tables and their rows. A column's name fixes its type, so that USING and NATURAL joins work."""

import itertools
import random
from dataclasses import dataclass, field

from . import datatypes as t

Row = dict[str, str]


@dataclass(frozen=True)
class Field:
    type: t.Type
    definition: str
    values: tuple[str, ...] = ()

    def value(self, source: random.Random) -> str:
        """The earlier values are the likelier."""
        values = self.values or self.type.values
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


@dataclass
class Table:
    name: str
    columns: list[str]
    key: str = ""  # the constraint on id: PRIMARY KEY, UNIQUE or none
    not_null: list[str] = field(default_factory=list)
    partitioning: str = ""
    has_child: bool = False
    indexed: list[str] = field(default_factory=list)

    def definition(self) -> str:
        columns = ", ".join(
            f"{name} {FIELDS[name].definition}" + (" NOT NULL" if name in self.not_null else "")
            + (f" {self.key}" if name == "id" and self.key else "") for name in self.columns)
        lines = [f"CREATE TABLE {self.name} ({columns})"
                 + (f" PARTITION BY {self.partitioning};" if self.partitioning else ";")]
        for number, bounds in enumerate(PARTITIONS.get(self.partitioning, ())):
            lines.append(f"CREATE TABLE {self.name}p{number} PARTITION OF {self.name} {bounds};")
        if self.has_child:
            lines.append(f"CREATE TABLE {self.name}child (extra int) INHERITS ({self.name});")
        lines += [f"CREATE INDEX ON {self.name} ({name});" for name in self.indexed
                  if name in self.columns]
        return "\n".join(lines)


class RowMaker:
    """Makes rows for one table, within its constraints."""

    def __init__(self, table: Table, source: random.Random) -> None:
        self.table = table
        self.source = source
        self.ids = itertools.count(1)
        self.made: list[Row] = []

    def value(self, column: str) -> str:
        required = column in (*self.table.not_null, "twice") or (
            column == "id" and self.table.key == "PRIMARY KEY")
        if not required and self.source.random() < 0.13:
            return "NULL"
        if column == "id" and self.table.key:
            return str(next(self.ids))
        return FIELDS[column].value(self.source)

    def row(self) -> Row:
        if self.made and not self.table.key and self.source.random() < 0.2:
            return self.source.choice(self.made)
        self.made.append({column: self.value(column) for column in self.table.columns})
        return self.made[-1]


def random_table(source: random.Random, name: str) -> Table:
    extras = dict.fromkeys(source.sample(OPTIONAL_FIELDS, source.randint(2, 4)))
    table = Table(name, ["id", "k", "v", *extras],
                  key=source.choice(["PRIMARY KEY", "PRIMARY KEY", "UNIQUE", "", ""]))
    table.not_null = [column for column in table.columns[1:]
                      if column != "twice" and source.random() < 0.2]
    table.indexed = [column for column in ("k", "v") if source.random() < 0.3]
    if source.random() < 0.15:
        table.partitioning = source.choice(
            [by for by in PARTITIONS if not table.key or "(id)" in by])
    elif not table.key:
        table.has_child = source.random() < 0.2
    return table


def random_tables(source: random.Random) -> list[Table]:
    """Three tables, and the edges of a small graph, which nearly always has cycles."""
    edges = Table("edges", ["src", "dst", "v"], not_null=source.choice([[], ["src", "dst"]]))
    return [random_table(source, name) for name in ("ta", "tb", "tc")] + [edges]
