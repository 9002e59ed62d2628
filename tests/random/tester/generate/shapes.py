"""FROM items in the shapes that the optimizer rewrites, which chance alone would seldom give."""

from dataclasses import replace
from typing import Sequence

from . import datatypes as t
from . import expressions, queries, selects, sources
from .choices import Choices
from .functions import PLAIN_AGGREGATES
from .schema import REFERENCES
from .scope import Column, Scope, Signature, pick_column

# Each turns a query into one that is nearly the same, and still has one right answer.
NEAR_MISSES = (("", ""), ("min(", "max("), (" < ", " <= "), (" LEFT JOIN ", " JOIN "),
               (" DESC", ""), ("'1.0'", "'1.00'"), (" <> ", " = "), ("NOT EXISTS", "EXISTS"))


def _alias(item: "sources.Source") -> str:
    return item.sql.rpartition(" ")[2]


def _joined(left: "sources.Source", join: str, right: "sources.Source",
            condition: str) -> "sources.Source":
    return sources.Source(f"{left.sql} {join} {right.sql} ON {condition}",
                          left.columns + right.columns, left.identity + right.identity,
                          left.star + right.star, is_join=True)


def _select_list(choices: Choices, outputs: list[Column]) -> tuple[str, Signature]:
    signature = [(choices.alias(f"b{place}"), column.type) for place, column in enumerate(outputs)]
    listed = ", ".join(f"{column} AS {name}" for column, (name, _) in zip(outputs, signature))
    return listed, signature


def _plain_aggregate(choices: Choices, rows: Scope, suffix: str = "") -> Column:
    kind = choices.weighted("type", {t.INT: 5, t.NUMERIC: 1, t.DECIMAL: 1})
    template = choices.pick("aggregate", PLAIN_AGGREGATES[kind])
    return Column(expressions.aggregate_call(choices, rows, template, suffix=suffix), kind)


def _block(choices: Choices, scope: Scope) -> "sources.Source":
    """A subquery whose first columns are plain keys of its input, above which a filter may sink."""
    inner = sources.source(choices.part("source"), scope.nested())
    rows = replace(scope.nested().flat(), columns=inner.columns, identity=inner.identity, outer=())
    form = choices.weighted("form", {"groups": 4, "window": 3, "distinct": 2, "union": 3,
                                     "sets": 1.5, "limit": 0.7})
    # PostgreSQL moves a filter on a partition key below the window, even if it splits one.
    types = t.COMPARABLE if form == "union" else t.CANONICAL
    keys = list({key.sql: key for part in choices.many("key", 1, 2)
                 for key in [pick_column(part, "column", rows.columns, types)] if key}.values())
    keys = keys or [Column("(0 + 1)", t.INT)]
    outputs, head, rest = list(keys), "", ""
    names = [key.sql for key in keys]
    if form in ("groups", "sets"):
        outputs += [_plain_aggregate(part, rows) for part in choices.many("measure", 1, 2)]
        rest = " GROUP BY " + (selects.grouping_sets(choices, names) if form == "sets"
                               else ", ".join(names))
    elif form == "window":
        for part in choices.many("measure", 1, 2):
            over = f"PARTITION BY {part.pick('partition', [*names, ', '.join(names)])}"
            over += part.pick("order", ["", f" ORDER BY {names[-1]}"])
            outputs.append(_plain_aggregate(part, rows, f" OVER ({over})"))
    elif form == "distinct":
        head = "DISTINCT "
    elif form == "limit":
        rest = selects.limit_by_position(choices, len(keys))
    listed, signature = _select_list(choices, outputs)
    sql = f"SELECT {head}{listed} FROM {inner.sql}{rest}"
    if form == "union":
        for part in choices.many("arm", 1, 2):
            sql += f" UNION ALL ({queries.query(part, scope.nested(), signature)})"
    return sources.aliased(f"({sql})", choices.alias("q"), signature)


def filtered_block(choices: Choices, scope: Scope,
                   lateral: Sequence[Column]) -> "sources.Source":
    block = _block(choices.part("block"), scope)
    filters = [expressions.simple_filter(part, block.columns)
               for part in choices.many("filter", 1, 2)]
    where = choices.weighted("connective", {" AND ": 3, " OR ": 1}).join(filters)
    return sources.aliased(f"(SELECT * FROM {block.sql} WHERE {where})", choices.alias("q"),
                           block.star)


def star_join(choices: Choices, scope: Scope, lateral: Sequence[Column]) -> "sources.Source":
    """A fact table joined to the keys of its dimensions, of which the query may use nothing."""
    fact = sources.table(choices.part("fact"), scope, likely="ta")
    joined = replace(fact, is_join=True, measures=fact.columns)
    last = fact
    for place, part in enumerate(choices.many("dimension", 1, 3)):
        child, column, parent = part.pick("reference", REFERENCES,
                                          [4 if n == place else 1 for n in range(len(REFERENCES))])
        if scope.may_nest and part.chance("subquery", 0.2):
            dimension = _block(part.part("block"), scope)
        else:
            dimension = sources.table(part.part("table"), scope, likely=parent)
        referencing = (fact if child == "ta" else last).columns
        key = dimension.columns[0]
        foreign = [other for other in referencing if (other.name, other.type) == (column, key.type)]
        condition = (f"{foreign[0]} = {key}" if foreign
                     else expressions.link(part.part("link"), referencing, [key]))
        if filtering := part.maybe("filter", 0.25):
            condition += f" AND {expressions.simple_filter(filtering, dimension.columns)}"
        join = part.weighted("join", {"JOIN": 5, "LEFT JOIN": 2})
        joined = replace(
            joined, sql=f"{joined.sql} {join} {dimension.sql} ON {condition}",
            columns=joined.columns + part.weighted("use", {1: 3, 0: 1}) * dimension.columns,
            identity=joined.identity + dimension.identity, star=joined.star + dimension.star)
        last = dimension
    return joined


def totals_by_dimension(choices: Choices, scope: Scope,
                        lateral: Sequence[Column]) -> "sources.Source":
    """Aggregates of the facts alone, grouped by a dimension, whose join column may repeat."""
    facts = sources.table(choices.part("facts"), scope, likely="ta")
    dimension = sources.table(choices.part("dimension"), scope, likely="tb")
    rows = replace(scope.flat(), columns=facts.columns)
    outputs = [_plain_aggregate(part, rows) for part in choices.many("measure", 1, 3)]
    keys = list(dict.fromkeys(
        part.pick("column", [column.sql for column in [*dimension.columns[:3], facts.columns[1]]])
        for part in choices.many("key", 0, 2)))
    outputs += [Column(key, t.INT) for key in keys]
    listed, signature = _select_list(choices, outputs)
    groups = ", ".join(keys) or "()"
    if keys and choices.chance("sets", 0.2):
        groups = selects.grouping_sets(choices, keys)
    return sources.aliased(
        f"(SELECT {listed} FROM {facts.sql} JOIN {dimension.sql} ON {facts.columns[1]} ="
        f" {choices.pick('partner', dimension.columns[:2])} GROUP BY {groups})",
        choices.alias("q"), signature)


def groups_of_a_few(choices: Choices, scope: Scope,
                    lateral: Sequence[Column]) -> "sources.Source":
    """A few rows of a dimension, joined to what is computed from the facts for each key."""
    dimension = sources.table(choices.part("dimension"), scope, likely="tb")
    facts = sources.table(choices.part("facts"), scope, likely="ta")
    key = choices.pick("key", facts.columns[1:3])
    shape = choices.weighted("shape", {" GROUP BY {}": 3, " OVER (PARTITION BY {})": 1}).format(key)
    over, group = (shape, "") if "OVER" in shape else ("", shape)
    measure = _plain_aggregate(choices, replace(scope.flat(), columns=facts.columns), over)
    listed, signature = _select_list(choices, [key, measure])
    groups = sources.aliased(f"(SELECT {listed} FROM {facts.sql}{group})", choices.alias("q"),
                             signature)
    few = f"{choices.pick('column', dimension.columns[1:3])} = {choices.pick('value', (2, 1))}"
    join = choices.weighted("join", {"JOIN": 3, "LEFT JOIN": 2, "RIGHT JOIN": 1})
    return _joined(
        sources.aliased(f"(SELECT * FROM {dimension.sql} WHERE {few})", _alias(dimension),
                        dimension.star),
        join, groups, f"{dimension.columns[0]} = {groups.columns[0]}")


def filtered_twice(choices: Choices, scope: Scope,
                   lateral: Sequence[Column]) -> "sources.Source":
    """A CTE with a different filter at each of its uses."""
    block = _block(choices.part("block"), scope)
    name, alias = choices.alias("w"), _alias(block)
    arms = [f"SELECT * FROM {name} {alias} WHERE {expressions.simple_filter(part, block.columns)}"
            for part in choices.many("use", 2, 3)]
    return sources.aliased(
        f"(WITH {name} AS {block.sql.removesuffix(alias)}{' UNION ALL '.join(arms)})",
        choices.alias("q"), block.star)


def repeated(choices: Choices, scope: Scope, lateral: Sequence[Column]) -> "sources.Source":
    """One subquery twice, or nearly so, joined to itself or under a UNION ALL."""
    block = _block(choices.part("block"), scope)
    sql = block.sql.rpartition(" ")[0]
    again = sql.replace(*choices.pick("difference", NEAR_MISSES, [6] + [1] * 7))
    if choices.chance("union", 0.3):
        return sources.aliased(f"({sql} UNION ALL {again})", choices.alias("q"), block.star)
    twin = sources.aliased(again, choices.alias("p"), block.star)
    condition = expressions.join_condition(choices.part("link"), scope, block.columns, twin.columns)
    return _joined(block, choices.weighted("join", {"JOIN": 2, "LEFT JOIN": 1}), twin, condition)
