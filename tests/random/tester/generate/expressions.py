"""Expressions of a given type, with aggregates and subqueries where the scope allows them."""

import re
from dataclasses import replace
from typing import Optional, Sequence

from . import datatypes as t
from . import subqueries
from .choices import Choices
from .functions import (AGGREGATES, CLOCK_COMPARISONS, FUNCTIONS, GROUP_AGGREGATES,
                        ORDERED_AGGREGATES, PLAIN_AGGREGATES)
from .scope import Column, Scope, pick_column, pick_type

ARGUMENT = re.compile(r"\{([a-z]+)\}")
ARGUMENT_TYPES = {kind.name: (kind,) for kind in t.STORABLE}
ARGUMENT_TYPES.update(any=t.STORABLE, comparable=t.COMPARABLE)
OPERATORS = {"=": 3, "<": 2, "<=": 2, ">": 2, ">=": 2, "<>": 2}
KEY_NAMES = ("id", "k", "src", "dst")
DIRECTIONS = ("", "", " DESC", " NULLS FIRST", " DESC NULLS LAST")


def fill(choices: Choices, scope: Scope, template: str, size: int, order: str = "") -> str:
    """The template with an expression for each argument."""
    arguments = []

    def argument(match: re.Match[str]) -> str:
        if match[1] in ("order", "again"):
            return order if match[1] == "order" else arguments[-1]
        part = choices.part(f"argument {len(arguments)}")
        arguments.append(not_a_position(
            any_expression(part, scope, ARGUMENT_TYPES[match[1]], size).sql))
        return arguments[-1]

    return ARGUMENT.sub(argument, template)


def not_a_position(sql: str) -> str:
    """The same value, in a form that ORDER BY and GROUP BY do not take for a column number."""
    if sql in t.BOOL.values:
        return f"{sql}::bool"
    return f"{sql}::int" if sql.isdigit() else sql


def _column(choices, scope, kind, size):
    outer = choices.chance("outer", 0.15)
    column = (pick_column(choices, "column", scope.outer if outer else scope.columns, [kind])
              or pick_column(choices, "other column", [*scope.columns, *scope.outer], [kind]))
    return column.sql


def _literal(choices, scope, kind, size):
    if choices.chance("null", 0.05):
        return kind.literal("NULL")
    return kind.literal(choices.pick("value", kind.values))


def _function(choices, scope, kind, size):
    """A function, most likely one whose arguments can be columns."""
    present = {column.type.name for column in scope.columns} | {"bool"}
    weights = [1 if present.issuperset(ARGUMENT.findall(template)) else 0.1
               for template in FUNCTIONS[kind]]
    return fill(choices, scope, choices.pick("function", FUNCTIONS[kind], weights), size - 1)


def _conditional(choices, scope, kind, size):
    templates = ["coalesce({0}, {0})", "CASE WHEN {{bool}} THEN {0} ELSE {0} END",
                 "CASE WHEN {{bool}} THEN {0} END", "CASE {{int}} WHEN 1 THEN {0} ELSE {0} END"]
    if kind.canonical:
        templates += ["nullif({0}, {0})", "greatest({0}, {0})", "least({0}, {0})"]
    template = choices.pick("conditional", templates).format(f"{{{kind}}}")
    return fill(choices, scope, f"({template})", size - 1)


def _records_as_text(choices, scope, kind, size):
    return f"{pick_column(choices, 'records', scope.columns, [t.RECORDS])}::text"


def aggregate_call(choices: Choices, scope: Scope, template: str, order: str = "",
                   suffix: str = "") -> str:
    """A call over the rows of `scope`, whose type stays in the family that the template is for."""
    scope = replace(scope, outer=())  # on outer columns alone, it would be the outer query's
    call = fill(choices, scope, template, 1, order)
    if not scope.ungrouped and (condition := choices.maybe("filter", 0.15)):
        call += f" FILTER (WHERE {expression(condition, scope, t.BOOL, 1)})"
    call += suffix
    return f"({call})::bigint" if re.match(r"sum\(.*\{int\}", template) else call


def _aggregate(choices, scope, kind, size):
    rows = scope.ungrouped
    if rows.measures and kind in PLAIN_AGGREGATES and choices.chance("plain", 0.9):
        return aggregate_call(choices, replace(rows.flat(), columns=rows.measures),
                              choices.pick("aggregate", PLAIN_AGGREGATES[kind]))
    templates = [*AGGREGATES.get(kind, ()) * 2, *GROUP_AGGREGATES.get(kind, ()),
                 *ORDERED_AGGREGATES.get(kind, ()) * 2]
    template = choices.pick("aggregate", templates)
    order = ""
    if "{order}" in template:
        order = " ORDER BY " + total_order(choices, replace(rows.flat(), outer=()))
    return aggregate_call(choices, rows, template, order)


def _comparison(choices, scope, kind, size):
    left = any_expression(choices.part("left"), scope, t.COMPARABLE, size - 1, constant=False)
    other = choices.part("right")
    if choices.chance("with a constant", 0.5):
        right = _literal(other, scope, left.type, 0)
    else:
        others = [column for column in scope.columns if column.sql != left.sql]
        right = expression(other, replace(scope, columns=others), left.type, size - 1)
    operator = choices.weighted("operator", {**OPERATORS, "IS DISTINCT FROM": 1,
                                             "IS NOT DISTINCT FROM": 0.5})
    return f"({left} {operator} {right})"


def _null_test(choices, scope, kind, size):
    value = any_expression(choices.part("left"), scope, t.STORABLE, size - 1, constant=False)
    return f"({value} IS {choices.weighted('test', {'NOT NULL': 2, 'NULL': 1})})"


def _connective(choices, scope, kind, size):
    template = choices.weighted(
        "connective", {"({bool} OR {bool})": 3, "({bool} AND {bool})": 2, "(NOT {bool})": 1})
    return fill(choices, scope, template, size - 1)


def simple_filter(choices: Choices, columns: Sequence[Column]) -> str:
    """A comparison of one column with constants."""
    column = pick_column(choices, "column", columns, t.COMPARABLE)
    if not column:
        return "true"
    value, other = (column.type.literal(choices.pick(name, column.type.values))
                    for name in ("value", "other value"))
    test = choices.weighted("test", {
        "{0} = {1}": 3, "{0} > {1}": 2, "{0} <= {1}": 2, "{0} <> {1}": 2, "{0} IN ({1}, {2})": 2,
        "{0} IS NULL": 0.7, "{0} IS NOT NULL": 0.7, "coalesce({0}, {1}) = {1}": 0.7,
        # Tells apart values that are equal, such as 1.0 and 1.00.
        '({0})::text COLLATE "C" = ({1})::text': 4 * (not column.type.canonical)})
    return f"({test.format(column, value, other)})"


def _in_each_arm(choices: Choices, scope: Scope, shared: str) -> str:
    """An OR whose arms share a conjunct. Now and then one arm lacks it, or is nothing else."""
    arms = []
    for part in choices.many("arm", 2, 3):
        own = (expression(part.part("own"), scope, t.BOOL, 1) if part.chance("any", 0.3)
               else simple_filter(part, scope.columns))
        arms.append(part.weighted("arm", {"({0} AND {1})": 8, "({1} AND {0})": 4, "({0})": 1,
                                          "({1})": 1}).format(shared, own))
    return f"({' OR '.join(arms)})"


def _disjunction(choices, scope, kind, size):
    return _in_each_arm(choices, scope, expression(choices.part("shared"), scope, t.BOOL, 0))


def _clock(choices, scope, kind, size):
    present = {column.type.name for column in scope.columns}
    fitting = [template for template in CLOCK_COMPARISONS
               if present.issuperset(ARGUMENT.findall(template))]
    return fill(choices, scope, choices.pick("clock", fitting), max(size - 1, 0))


def expression(choices: Choices, scope: Scope, kind: t.Type, size: int = 2,
               constant: bool = True) -> str:
    """An expression that is safe as an operand. `size` bounds its nesting."""
    choices.kind = "expression"
    present = {column.type for column in scope.columns}
    has_column = kind in present or any(column.type is kind for column in scope.outer)
    aggregates = scope.ungrouped is not None and (kind in AGGREGATES or kind in ORDERED_AGGREGATES)
    compound = size > 0 and kind is not t.ROUNDED
    forms = {
        _column: 12 * has_column,
        _literal: 1 if constant else 0.05,
        _aggregate: 24 * aggregates,
        _function: (3 if has_column else 6) * (compound and kind in FUNCTIONS),
        _conditional: 1.2 * compound,
        subqueries.scalar: 1.5 * (scope.may_nest and compound),
        subqueries.repeated: 0.25 * (scope.may_nest and compound),
        subqueries.array: 3 * (scope.may_nest and kind is t.ARRAY),
        _records_as_text: 20 * (kind is t.TEXT and t.RECORDS in present),
    }
    if kind is t.BOOL:
        forms.update({
            _column: 3 * has_column, _literal: 0.2, _aggregate: 3 * aggregates,
            _comparison: 14, _null_test: 2, _connective: 5 * compound,
            _disjunction: 1.5 * compound,
            _clock: 4 * bool(present & {t.DATE, t.TIMESTAMP}),
            subqueries.predicate: 12 * scope.may_nest,
        })
        if size < 0:
            forms = {_literal: 1, _column: has_column}
    return choices.weighted("form", forms)(choices, scope, kind, size)


def any_expression(choices: Choices, scope: Scope, types: Sequence[t.Type], size: int = 2,
                   constant: bool = True) -> Column:
    kind = pick_type(choices, scope, types)
    sql = expression(choices, scope, kind, size, constant)
    return next((column for column in scope.columns if column.sql == sql), Column(sql, kind))


def key(choices: Choices, scope: Scope, types: Sequence[t.Type] = t.COMPARABLE) -> Column:
    """Something to group or sort by."""
    column = any_expression(choices, scope, types, choices.weighted("size", {0: 3, 1: 2}), False)
    return replace(column, sql=not_a_position(column.sql))


def sort_keys(choices: Choices, scope: Scope, least: int, most: int) -> list[str]:
    return [key(part, scope).sql + part.pick("direction", DIRECTIONS)
            for part in choices.many("sort key", least, most)]


def total_order(choices: Choices, scope: Scope, last: Optional[Sequence[str]] = None) -> str:
    """An ORDER BY list under which only identical rows tie."""
    keys = [*sort_keys(choices, scope, 0, 2), *(scope.identity if last is None else last)]
    return ", ".join(dict.fromkeys(keys)) or "0::int"


def link(choices: Choices, left: Sequence[Column], right: Sequence[Column],
         equality: bool = False) -> str:
    """A condition that relates two sets of columns."""
    choices.kind = "link"
    if choices.chance("on keys", 0.3):
        left, right = ([column for column in side if column.name in KEY_NAMES] or side
                       for side in (left, right))
    shared = {column.type for column in right}.intersection(t.COMPARABLE)
    one = pick_column(choices, "left", left, list(shared))
    if not one:
        return "true"
    other = pick_column(choices, "right", right, [one.type])
    operator = "=" if equality else choices.weighted(
        "operator", {**OPERATORS, "=": 30, "IS NOT DISTINCT FROM": 2})
    shift = choices.weighted("shift", {"": 8, " + 1": 1, " % 2": 1}) if one.type is t.INT else ""
    return f"{one}{shift} {operator} {other}"


def join_condition(choices: Choices, scope: Scope, left: Sequence[Column],
                   right: Sequence[Column]) -> str:
    """A link, which may be hidden in an OR, or have a filter on a column that it compares."""
    condition = link(choices.part("link"), left, right)
    both = [*left, *right]
    form = choices.weighted("form", {"link": 8, "in an OR": 1, "filtered": 1})
    if form == "in an OR":
        return _in_each_arm(choices, replace(scope.flat(), columns=both), condition)
    if form == "filtered":
        compared = [column for column in both if column.sql in condition.split()]
        return f"{condition} AND {simple_filter(choices, compared)}"
    return condition
