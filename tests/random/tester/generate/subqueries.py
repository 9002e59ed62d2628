"""Subqueries within expressions."""

from dataclasses import replace

from . import datatypes as t
from . import expressions, queries, selects, sources
from .choices import Choices
from .scope import Scope


def _inner(choices: Choices, scope: Scope, correlation: float) -> Scope:
    return scope.subquery(correlated=choices.chance("correlated", correlation))


def scalar(choices: Choices, scope: Scope, kind: t.Type, size: int,
           correlation: float = 0.7) -> str:
    inner = _inner(choices, scope, correlation)
    return f"({selects.single_row(choices.part('row'), inner, [('x', kind)])})"


def array(choices: Choices, scope: Scope, kind: t.Type, size: int) -> str:
    rows = queries.query(choices.part("query"), _inner(choices, scope, 0.8), [("x", t.INT)])
    return f"ARRAY(SELECT x::int FROM ({rows}) {choices.alias('q')} ORDER BY 1)"


def _exists(choices, scope):
    rows = queries.query(choices.part("query"), _inner(choices, scope, 0.92))
    return f"({choices.pick('negation', ('', 'NOT '))}EXISTS ({rows}))"


def _quantified(choices, scope):
    values = [expressions.any_expression(part, scope, t.COMPARABLE, 1, constant=False)
              for part in choices.many("value", 1, 2 if choices.chance("row", 0.3) else 1)]
    signature = [(f"x{place}", value.type) for place, value in enumerate(values)]
    rows = queries.query(choices.part("query"), _inner(choices, scope, 0.35), signature)
    operator = choices.weighted("operator", {
        "IN": 5, "NOT IN": 4, "< ANY": 1, "<> ANY": 0.5, ">= ALL": 1, "= ALL": 0.5, "> ALL": 0.5})
    return f"(({', '.join(value.sql for value in values)}) {operator} ({rows}))"


def _threshold(choices, scope):
    value = expressions.any_expression(choices.part("left"), replace(scope, outer=()),
                                       t.COMPARABLE, 1, constant=False)
    kind = value.type
    if kind in (t.INT, t.DECIMAL):
        kind = choices.pick("bound", (kind, t.NUMERIC))
    bound = scalar(choices, scope, kind, 0, correlation=0.3)
    return f"({value} {choices.weighted('operator', expressions.OPERATORS)} {bound})"


def _above_its_group(choices, scope):
    """A value against an aggregate of the rows that share a key with it, as in TPC-H 17."""
    inner = scope.subquery()
    rows = sources.table(choices.part("table"), inner)
    call = expressions.aggregate_call(
        choices, replace(inner.flat(), columns=rows.columns),
        choices.weighted("aggregate",
                         {"avg({int})": 3, "sum({int})": 1, "max({int})": 1, "count(*)": 1}))
    links = [expressions.link(part, rows.columns, inner.outer)
             for part in choices.many("link", 1, 2 if choices.chance("two keys", 0.2) else 1)]
    value = expressions.expression(choices.part("left"), scope.flat(), t.INT, 0, constant=False)
    return (f"({value} {choices.weighted('operator', expressions.OPERATORS)}"
            f" (SELECT {call} FROM {rows.sql} WHERE {' AND '.join(links)}))")


def repeated(choices: Choices, scope: Scope, kind: t.Type, size: int) -> str:
    value = scalar(choices, scope, kind, size)
    other = expressions.expression(choices.part("other"), scope.flat(), kind, 0)
    return f"(CASE WHEN {value} IS NULL THEN {other} ELSE {value} END)"


def predicate(choices: Choices, scope: Scope, kind: t.Type, size: int) -> str:
    forms = {_exists: 4, _quantified: 4, _threshold: 3, _above_its_group: 2.5}
    return choices.weighted("predicate", forms)(choices, scope)
