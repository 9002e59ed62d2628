"""Queries that keep a table's key and read it in an index's order, for the rules that need both."""

from typing import Optional, Sequence

from . import datatypes as t
from . import expressions, sources
from .choices import Choices
from .scope import Column, Relation, Scope, Signature

# Rows that tie get the same result from these.
OVER_PEERS = ("sum({0})", "count({0})", "min({0})", "max({0})", "rank()", "dense_rank()")
OVER_ROWS = ("row_number()", "lag({0})", "lead({0})", "lag({0}, 2, 9)", "lead({0}, 2)", "sum({0})",
             "first_value({0})", "count(*)")
FRAMES = {"": 4, " ROWS UNBOUNDED PRECEDING": 1, " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING": 1,
          " ROWS 2 PRECEDING": 1}
OVER_GROUPS = ("count(DISTINCT {0})", "mode() WITHIN GROUP (ORDER BY {0})", "max({0})",
               "percentile_disc(0.3) WITHIN GROUP (ORDER BY {0} DESC)",
               "percentile_cont(0.5) WITHIN GROUP (ORDER BY {0})", "sum({0}::float8)",
               "percentile_disc(ARRAY[0.1, NULL, 0.9]) WITHIN GROUP (ORDER BY {0})",
               "avg({0}::float8 / 8)")
LISTS = ("array_agg({0}", "string_agg({0}::text, ','", "jsonb_agg({0}", "json_agg({0}")

# What follows SELECT and precedes the outputs, the outputs, joins, and the clauses after WHERE.
Parts = tuple[str, list[str], str, str]


def _number(choices: Choices, name: str, table: "sources.Source") -> Column:
    return choices.pick(name, table.columns[:3])


def _order(choices: Choices, table: "sources.Source", is_total: bool) -> str:
    first = _number(choices, "sorted", table).sql
    first += choices.pick("direction", expressions.DIRECTIONS)
    return ", ".join([first, *table.identity * is_total])


def _window(choices: Choices, scope: Scope, table: "sources.Source") -> Parts:
    is_total = choices.chance("total", 0.6)
    partitions = ["", *(f"PARTITION BY {key} " for key in table.columns[1:3])]
    partition = choices.pick("partition", partitions, [2, 3, 1])
    frame = choices.weighted("frame", FRAMES) if is_total else ""
    calls = [part.pick("call", OVER_ROWS if is_total else OVER_PEERS)
             .format(_number(part, "argument", table)) for part in choices.many("call", 1, 3)]
    return ("", [table.columns[0].sql, *(f"{call} OVER w" for call in calls)], "",
            f" WINDOW w AS ({partition}ORDER BY {_order(choices, table, is_total)}{frame})")


def _numbers(choices: Choices, scope: Scope, table: "sources.Source") -> Parts:
    """With no other column, it does not matter which row gets which."""
    return "", ["row_number() OVER ()"], "", ""


def _first_of_each(choices: Choices, scope: Scope, table: "sources.Source") -> Parts:
    key = _number(choices, "key", table)
    return (f"DISTINCT ON ({key}) ", [column.sql for column in table.columns[:3]], "",
            f" ORDER BY {key}, {_order(choices, table, True)}")


def _distinct(choices: Choices, scope: Scope, table: "sources.Source") -> Parts:
    keys = [_number(part, "key", table).sql for part in choices.many("key", 1, 2)]
    return "DISTINCT ", keys, "", ""


def _groups(choices: Choices, scope: Scope, table: "sources.Source") -> Parts:
    key = _number(choices, "key", table)
    calls = [part.pick("call", OVER_GROUPS).format(_number(part, "argument", table))
             for part in choices.many("call", 1, 2)]
    if choices.chance("list", 0.4):
        calls.append(f"array_agg({table.columns[2]} ORDER BY {_order(choices, table, True)})")
    return "", [key.sql, *calls], "", " GROUP BY 1"


def _lists(choices: Choices, scope: Scope, table: "sources.Source") -> Parts:
    """Ordered by id first, so that new rows are often appended."""
    order = ", ".join([table.columns[0].sql + choices.pick("direction", expressions.DIRECTIONS),
                       *table.identity])
    calls = [part.pick("call", LISTS).format(_number(part, "argument", table))
             + f" ORDER BY {order})" for part in choices.many("call", 1, 2)]
    return "", [choices.pick("key", table.columns[1:3]).sql, *calls], "", " GROUP BY 1"


def _lookups(choices: Choices, scope: Scope, table: "sources.Source") -> Parts:
    outputs, joins, known = [table.columns[0].sql], "", table.columns[1:3]
    for part in choices.many("lookup", 1, 3):
        other = sources.table(part.part("table"), scope, likely=part.pick("likely", ("tb", "tc")))
        joins += f" LEFT JOIN {other.sql} ON {part.pick('reference', known)} = {other.columns[0]}"
        if filtering := part.maybe("filter", 0.3):
            joins += f" AND {expressions.simple_filter(filtering, other.columns)}"
        outputs.append(_number(part, "output", other).sql)
        known = known + other.columns[1:3]
    return "", outputs, joins, ""


def choose_for_large_table(choices: Choices) -> None:
    """Decides ahead for one of these queries, mostly over the first table's groups or windows."""
    choices.pick("form", [query])
    choices.pick("likely", ["ta"])
    choices.weighted("shape", {_groups: 5, _window: 3, _lists: 2, _first_of_each: 1, _numbers: 0.5})


def query(choices: Choices, scope: Scope, wanted: Optional[Signature],
          types: Sequence[t.Type]) -> Relation:
    table = sources.table(choices.part("table"), scope, likely=choices.pick("likely", ("ta", "tb")))
    form = choices.weighted("shape", {_window: 5, _first_of_each: 2, _distinct: 1, _groups: 2,
                                      _lists: 0.5, _lookups: 2, _numbers: 0.5})
    head, outputs, joins, clauses = form(choices.part("parts"), scope, table)
    tests = [expressions.simple_filter(part, table.columns)
             for part in choices.many("filter", 0, 1)]
    if part := choices.maybe("partner", 0.2):
        other = sources.table(part.part("table"), scope)
        tests.append(f"{part.pick('test', ('NOT ', ''))}EXISTS (SELECT FROM {other.sql} WHERE"
                     f" {_number(part, 'inner', other)} = {_number(part, 'outer', table)})")
    where = f" WHERE {' AND '.join(tests)}" if tests else ""
    signature = [(choices.alias(f"c{place}"), t.INT) for place in range(len(outputs))]
    listed = ", ".join(f"{output} AS {name}" for output, (name, _) in zip(outputs, signature))
    return Relation(f"SELECT {head}{listed} FROM {table.sql}{joins}{where}{clauses}", signature)
