"""Whether a stored result is a right answer to its query."""

import math
from typing import Callable

from psycopg import sql

from harness.postgres import Connection

Comparison = Callable[[Connection, str, str], bool]  # of the results of two queries
ROUNDING = 1e-9  # relative; above the worst error in a sum of a million positive floats


def column_names(connection: Connection, query: str) -> list[str]:
    description = connection.execute(f"SELECT * FROM ({query}) q LIMIT 0").description or []
    return [sql.Identifier(column.name).as_string(connection) for column in description]


def same_rows(connection: Connection, own: str, query: str) -> bool:
    ours, right = (connection.execute(
        f"SELECT count(*), sum(hashtextextended((q.*)::text, 0)) FROM ({side}) q").fetchone()
        for side in (own, query))
    return ours == right


def same_within_rounding(connection: Connection, own: str, query: str) -> bool:
    """For a few rows, keyed by their first column. A float sum depends on the order of addition."""
    def close(one: object, other: object) -> bool:
        if isinstance(one, float) and isinstance(other, float):
            return math.isclose(one, other, rel_tol=ROUNDING)
        return one == other

    ours, right = ([value for row in connection.execute(f"SELECT * FROM ({side}) q ORDER BY 1")
                    for value in row] for side in (own, query))
    return len(ours) == len(right) and all(map(close, ours, right))


def same_but_for_numbering(connection: Connection, own: str, query: str) -> bool:
    """The first column may be any permutation of the query's."""
    number, *others = column_names(connection, query)
    return all(same_rows(connection, *(f"SELECT {part} FROM ({side}) q" for side in (own, query)))
               for part in (number, ", ".join(others)))
