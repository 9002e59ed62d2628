"""FROM items in the shapes that the optimizer rewrites, which chance alone would seldom give."""

from dataclasses import replace
from typing import Sequence

from . import datatypes as t
from . import expressions, queries, selects, sources
from .choices import Choices
from .functions import PLAIN_AGGREGATES
from .schema import REFERENCES
from .scope import Column, Scope, pick_column

# Each turns a query into one that is nearly the same, and still has one right answer.
NEAR_MISSES = (("", ""), ("min(", "max("), (" < ", " <= "), (" LEFT JOIN ", " JOIN "),
               (" DESC", ""), ("'1.0'", "'1.00'"), (" <> ", " = "), ("NOT EXISTS", "EXISTS"))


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
    signature = [(choices.alias(f"b{place}"), column.type) for place, column in enumerate(outputs)]
    listed = ", ".join(f"{column} AS {name}" for column, (name, _) in zip(outputs, signature))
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


def repeated(choices: Choices, scope: Scope, lateral: Sequence[Column]) -> "sources.Source":
    """One subquery twice, or nearly so, joined to itself or under a UNION ALL."""
    block = _block(choices.part("block"), scope)
    sql = block.sql.rpartition(" ")[0]
    again = sql.replace(*choices.pick("difference", NEAR_MISSES, [6] + [1] * 7))
    if choices.chance("union", 0.3):
        return sources.aliased(f"({sql} UNION ALL {again})", choices.alias("q"), block.star)
    twin = sources.aliased(again, choices.alias("p"), block.star)
    condition = expressions.join_condition(choices.part("link"), scope, block.columns, twin.columns)
    join = choices.weighted("join", {"JOIN": 2, "LEFT JOIN": 1})
    return sources.Source(f"{block.sql} {join} {twin.sql} ON {condition}",
                          block.columns + twin.columns, block.identity + twin.identity,
                          block.star + twin.star, is_join=True)
