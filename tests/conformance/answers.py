"""Answers to queries, and whether two are the same: in every printed character, floats aside."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Optional

import psycopg

FLOAT_TYPES = {psycopg.postgres.types[name].oid for name in ("float4", "float8")}
ROWS_SHOWN = 3

Row = tuple[Optional[bytes], ...]


@dataclass
class Answer:
    columns: list[tuple[Optional[bytes], int]]  # name and type
    rows: Counter[Row]


def fetch_answer(connection: psycopg.Connection[Any], query: str) -> Answer:
    result = connection.execute(query, prepare=False).pgresult
    assert result
    fields = range(result.nfields)
    return Answer([(result.fname(field), result.ftype(field)) for field in fields],
                  Counter(tuple(result.get_value(row, field) for field in fields)
                          for row in range(result.ntuples)))


def _nearly_equal(one: Optional[bytes], other: Optional[bytes]) -> bool:
    if one is None or other is None or one == other:
        return one == other
    return math.isclose(float(one), float(other), rel_tol=1e-6, abs_tol=1e-9)


def _without_near_matches(extra: list[Row], missing: list[Row],
                          floats: list[int]) -> tuple[list[Row], list[Row]]:
    """Pairs off rows that differ only in the rounding of floats."""
    def exact_part(row: Row) -> Row:
        return tuple(value for field, value in enumerate(row) if field not in floats)

    def magnitudes(row: Row) -> list[float]:
        return [float(row[field] or 0) for field in floats]

    waiting: dict[Row, list[Row]] = {}
    for row in sorted(missing, key=magnitudes):
        waiting.setdefault(exact_part(row), []).append(row)
    unmatched = []
    for row in sorted(extra, key=magnitudes):
        candidates = waiting.get(exact_part(row), [])
        for candidate in candidates:
            if all(_nearly_equal(row[field], candidate[field]) for field in floats):
                candidates.remove(candidate)
                break
        else:
            unmatched.append(row)
    return unmatched, [row for rows in waiting.values() for row in rows]


def _show(rows: list[Row]) -> str:
    shown = [", ".join("NULL" if value is None else value.decode(errors="replace")[:80]
                       for value in row) for row in rows[:ROWS_SHOWN]]
    return "".join(f" ({row})" for row in shown)


def difference(got: Answer, expected: Answer) -> Optional[str]:
    """How `got` departs from `expected`, or None if it does not."""
    if got.columns != expected.columns:
        return f"the columns are {got.columns}, not {expected.columns}"
    floats = [field for field, (_, kind) in enumerate(got.columns) if kind in FLOAT_TYPES]
    extra, missing = _without_near_matches(list((got.rows - expected.rows).elements()),
                                           list((expected.rows - got.rows).elements()), floats)
    if not extra and not missing:
        return None
    return f"{len(extra)} extra rows{_show(extra)}; {len(missing)} missing{_show(missing)}"
