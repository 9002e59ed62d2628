"""The types in use, each with a few values, so that equal values are common."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Type:
    name: str
    sql: str
    values: tuple[str, ...] = ()
    comparable: bool = True  # it has equality and an order
    canonical: bool = True  # equal values print alike

    def __str__(self) -> str:
        return self.name

    def literal(self, value: str) -> str:
        if value == "NULL":
            return f"NULL::{self.sql}"
        return value if self.sql in ("int", "bool") else f"{value}::{self.sql}"


def quoted(*values: str) -> tuple[str, ...]:
    return tuple(f"'{value}'" for value in values)


INT = Type("int", "int", ("1", "2", "3", "0", "4", "5"))  # also stands for bigint
BOOL = Type("bool", "bool", ("true", "false"))
TEXT = Type("text", "text", quoted("a", "b", "B", "ab", "", "a b", "é"))
DECIMAL = Type("decimal", "numeric", quoted("1.00", "2.50", "0.00", "-1.25", "3.10", "2.00", "NaN"))
NUMERIC = Type("numeric", "numeric", canonical=False, values=quoted(
    "1", "1.0", "1.00", "2.5", "2.50", "2.555", "-3", "0", "0.000", "100000000000000000000.1",
    "NaN", "Infinity"))
# Sums of these are exact in any order.
FLOAT = Type("float", "float8", quoted("1", "0.5", "2", "0", "-1.25", "3", "NaN", "Infinity"))
# No date is within decades of a threshold that a comparison with the clock can set.
DATE = Type("date", "date", quoted(
    "2020-03-08", "2020-03-09", "2020-02-29", "1950-06-01", "1700-01-01", "2150-01-31",
    "2400-01-01"))
TIMESTAMP = Type("timestamp", "timestamptz", quoted(
    "2020-03-08 06:30+00", "2020-03-08 23:59:59.5+00", "2020-03-09 00:00+00", "1950-06-01 12:00+00",
    "1700-01-01 00:00+00", "2150-01-31 00:00+00", "2400-01-01 00:00+00"))
INTERVAL = Type("interval", "interval", canonical=False, values=quoted(
    "1 day", "24 hours", "1 month", "30 days", "-90 minutes", "0"))
ARRAY = Type("array", "int[]", quoted("{1,2}", "{}", "{1}", "{2,2,3}", "{NULL,2}", "{3,1}"))
JSONB = Type("jsonb", "jsonb", quoted('{"a": 1}', '{"a": 2, "b": [1]}', "{}", '{"b": null}'))
JSON = Type("json", "json", comparable=False, canonical=False, values=quoted(
    '{"a":1}', '{"a": 1}', '{"b": 2, "a": 3}', "{}", '{"a": null}'))
POINT = Type("point", "point", quoted("(1,2)", "(0,0)", "(2,1)"), comparable=False, canonical=False)
MOOD = Type("mood", "mood", quoted("low", "even", "high"))
CASELESS = Type("caseless", "text", quoted("a", "A", "b", "B", "ab"), canonical=False)

# A rounded float, fit only for the final output.
ROUNDED = Type("rounded", "float8", quoted("0.1"), comparable=False, canonical=False)
# The columns that SEARCH and CYCLE add, which a table cannot hold.
RECORDS = Type("records", "record", comparable=False, canonical=False)

STORABLE = (INT, TEXT, DECIMAL, NUMERIC, FLOAT, BOOL, DATE, TIMESTAMP, INTERVAL, ARRAY, JSONB, JSON,
            POINT, MOOD, CASELESS)
COMPARABLE = tuple(kind for kind in STORABLE if kind.comparable)
CANONICAL = tuple(kind for kind in STORABLE if kind.canonical)
