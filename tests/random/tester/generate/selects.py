"""One SELECT, from its FROM clause to its LIMIT."""

import re
from dataclasses import replace
from typing import Optional, Sequence

from . import datatypes as t
from . import expressions, sources, windows
from .choices import Choices
from .schema import FIELDS
from .scope import Column, Relation, Scope, Signature, pick_type

LIMITS = (" LIMIT 1", " LIMIT 2", " LIMIT 3", " LIMIT 5", " LIMIT 2 OFFSET 1", " OFFSET 2",
          " OFFSET 3 FETCH FIRST 3 ROWS ONLY")
WITH_TIES = (" FETCH FIRST 1 ROW WITH TIES", " FETCH FIRST 3 ROWS WITH TIES")
AGGREGATE_CALL = re.compile(r"\(?(count|sum|avg|min|max|\w+_agg|bool_\w+)\(")
SET_FUNCTIONS = ("generate_series(1, {int} % 3)", "unnest({array})")


def _filtered_rows(choices: Choices, scope: Scope) -> tuple[str, Scope, Signature]:
    """FROM and WHERE, the scope that they make, and what * stands for in it."""
    item = sources.source(choices.part("source"), scope)
    conditions = []
    if scope.statement.budget > 0 and (part := choices.maybe("second source", 0.12)):
        other = sources.table(part, scope)
        left = [column for column in item.columns if "." in column.sql]
        conditions.append(expressions.join_condition(part.part("link"), scope, left, other.columns))
        item = sources.Source(f"{item.sql}, {other.sql}", left + other.columns,
                              item.identity + other.identity, item.star + other.star)
    rows = replace(scope, columns=item.columns, identity=item.identity, measures=item.measures)
    if scope.outer:
        conditions += [expressions.link(part, rows.columns, scope.outer)
                       for part in (choices.maybe("correlation", 0.8),
                                    choices.maybe("second correlation", 0.12)) if part]
    if part := choices.maybe("where", 0.25 if conditions else 0.5):
        conditions.append(expressions.expression(part, rows, t.BOOL))
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return f" FROM {item.sql}{where}", rows, item.star


def grouping_sets(choices: Choices, keys: list[str]) -> str:
    listed = ", ".join(keys)
    return choices.pick("sets", [
        "ROLLUP ({all})", "CUBE ({all})", "GROUPING SETS (({all}), ())",
        "GROUPING SETS ({all}, ({first}))", "{first}, ROLLUP ({all})",
        "DISTINCT {first}, CUBE ({all})",
    ]).format(all=listed, first=keys[0])


def _grouped(choices: Choices, rows: Scope, least_keys: int, most_keys: int) -> tuple[str, Scope]:
    """GROUP BY and HAVING, and the scope that they make."""
    rows_alone = replace(rows, outer=())
    if not rows.measures and choices.chance("plain aggregates", 0.3):
        rows = replace(rows, measures=rows.columns)
    keys = list({key.sql: key for part in choices.many("group key", least_keys, most_keys)
                 for key in [expressions.key(part, rows_alone.flat())]}.values())
    identity = [key.sql for key in keys]
    # Which of several equal values stands for its group is open, so such keys stay hidden.
    columns = [key for key in keys if key.type.canonical]
    clause = ", ".join(identity)
    if keys and all(key.name for key in keys) and choices.chance("grouping sets", 0.25):
        clause = grouping_sets(choices, identity)
        columns.append(Column(f"GROUPING({', '.join(identity)})", t.INT))
        identity.append(columns[-1].sql)
    elif choices.chance("dependent columns", 0.4):
        columns += [column for key in keys for column in key.determines]
    groups = replace(rows, columns=columns, identity=identity, ungrouped=rows)
    sql = f" GROUP BY {clause}" if keys else ""
    if part := choices.maybe("having", 0.25 if keys else 0.08):
        sql += f" HAVING {expressions.expression(part, groups, t.BOOL, 1)}"
    return sql, groups


def _outputs(choices: Choices, scope: Scope, wanted: Optional[Signature], types: Sequence[t.Type],
             over: Optional[windows.Windows] = None) -> dict[str, Column]:
    """The select list by name: as `wanted`, or else of any `types`."""
    if wanted is None:
        plan = [(part, "", pick_type(part, scope, types)) for part in choices.many("output", 1, 4)]
    else:
        plan = [(choices.part(f"output {name}"), name, kind) for name, kind in wanted]
    outputs = {}
    if wanted is None and scope.ungrouped and choices.chance("with the keys", 0.8):
        outputs = {choices.alias(f"g{place}"): key for place, key in enumerate(scope.columns)
                   if key.type in types}
    for part, name, kind in plan:
        if t.ROUNDED in types and (over or scope.ungrouped) and part.chance("rounded", 0.1):
            kind = t.ROUNDED
        if over and part.chance("window", 0.6):
            sql = over.call(part, kind)
        else:
            sql = expressions.expression(part, scope, kind)
        field = sql.rpartition(".")[2]  # a plain column keeps its name, for USING to find
        if not name and field in FIELDS and field not in outputs:
            name = field
        outputs[name or part.alias("c")] = Column(sql, kind)
    return outputs


def _by_outputs(outputs: dict[str, Column]) -> list[str]:
    return [str(place) if column.type.canonical else column.total_order()[0]
            for place, column in enumerate(outputs.values(), 1)]


def _relation(head: str, outputs: dict[str, Column], rest: str) -> Relation:
    listed = ", ".join(f"{column} AS {name}" for name, column in outputs.items())
    return Relation(f"SELECT {head}{listed}{rest}",
                    [(name, column.type) for name, column in outputs.items()])


def limit_by_position(choices: Choices, width: int) -> str:
    """ORDER BY and a limit, for a query whose outputs all have canonical types."""
    first = f"{choices.pick('first', range(1, width + 1))}"
    first += choices.pick("direction", expressions.DIRECTIONS)
    if choices.chance("with ties", 0.25):
        return f" ORDER BY {first}{choices.pick('ties', WITH_TIES)}"
    rest = "".join(f", {place}" for place in range(1, width + 1))
    return f" ORDER BY {first}{rest}{choices.pick('limit', LIMITS)}"


def select(choices: Choices, scope: Scope, wanted: Optional[Signature] = None,
           types: Sequence[t.Type] = t.STORABLE) -> Relation:
    rest, rows, star = _filtered_rows(choices, scope)
    if part := choices.maybe("grouping", 0.65 if rows.measures else 0.35):
        clause, rows = _grouped(part, rows, part.weighted("least keys", {0: 1, 1: 2}),
                                part.weighted("most keys", {2: 5, 3: 1}))
        rest += clause
    over = None
    if part := choices.maybe("windows", 0.17):
        over = windows.Windows(part, rows)
    canonical = wanted is None or all(kind.canonical for _, kind in wanted)
    ending = choices.weighted("ending", {
        "": 24, "distinct": 3 * canonical, "distinct on": 2.5, "limit": 8 if scope.outer else 4,
        "with ties": 1.2, "order": 0.7, "set function": 0.8 * (wanted is None),
        "star": 1.5 * (wanted is None and not rows.ungrouped and not over
                       and len(dict(star)) == len(star)
                       and all(kind in types for _, kind in star))})
    if ending == "star":
        return Relation(f"SELECT *{rest}", star)
    if ending == "distinct":
        types = [kind for kind in types if kind.canonical]
    elif ending in ("distinct on", "limit"):
        types = [kind for kind in types if kind is not t.ROUNDED]
    outputs = _outputs(choices, rows, wanted, types, over)
    if over:
        rest += over.clause()
    head = ""
    by_identity = not (over and over.ordered) and not choices.chance("by outputs", 0.4)
    last = rows.identity if by_identity else _by_outputs(outputs)
    if ending == "distinct":
        head = "DISTINCT "
        if part := choices.maybe("limit", 0.15):
            rest += limit_by_position(part, len(outputs))
    elif ending == "distinct on":
        keys = ", ".join(expressions.key(part, rows.flat()).sql
                         for part in choices.many("distinct key", 1, 2))
        head = f"DISTINCT ON ({keys}) "
        rest += f" ORDER BY {keys}, {expressions.total_order(choices, rows.flat(), last)}"
        rest += choices.pick("limit", ("",) * 20 + LIMITS)
    elif ending == "limit":
        rest += f" ORDER BY {expressions.total_order(choices, rows, last)}"
        rest += choices.pick("limit", LIMITS)
    elif ending in ("with ties", "order"):
        rest += f" ORDER BY {', '.join(expressions.sort_keys(choices, rows, 1, 2))}"
        rest += choices.pick("ties", WITH_TIES) if ending == "with ties" else ""
    elif ending == "set function":
        for part in choices.many("set function", 1, 2):
            call = expressions.fill(part, rows.flat(), part.pick("call", SET_FUNCTIONS), 1)
            outputs[part.alias("c")] = Column(call, t.INT)
    return _relation(head, outputs, rest)


def single_row(choices: Choices, scope: Scope, wanted: Signature) -> Relation:
    """A SELECT that returns at most one row."""
    keyed = [table for table in scope.statement.tables if table.lasting_key]
    numbers = [column for column in scope.outer if column.type is t.INT]
    form = choices.weighted("form", {"aggregate": 6, "first": 3, "lookup": 2 * bool(keyed)})
    if form == "lookup":
        scope.statement.budget -= 1
        item = sources.table(choices, replace(scope, statement=replace(scope.statement,
                                                                       tables=keyed)))
        rows = replace(scope, columns=item.columns)
        rest = f" FROM {item.sql} WHERE {item.columns[0]} = {choices.pick('id', numbers or [2])}"
        return _relation("", _outputs(choices, rows, wanted, ()), rest)
    rest, rows, _ = _filtered_rows(choices, scope)
    if form == "aggregate":
        clause, rows = _grouped(choices, rows, 0, 0)
        outputs = _outputs(choices, rows, wanted, ())
        if not clause and not any(AGGREGATE_CALL.match(column.sql) for column in outputs.values()):
            clause = " GROUP BY ()"
        return _relation("", outputs, rest + clause)
    rest += f" ORDER BY {expressions.total_order(choices, rows)} LIMIT 1"
    return _relation("", _outputs(choices, rows, wanted, ()), rest)
