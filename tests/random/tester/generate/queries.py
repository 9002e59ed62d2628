"""Whole queries: a SELECT or a set operation, with or without CTEs."""

from dataclasses import replace
from typing import Optional, Sequence

from . import datatypes as t
from . import keyed, recursion, selects
from .choices import Choices
from .scope import Relation, Scope, Signature

SET_OPERATIONS = ("UNION ALL", "UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")


def _set_operation(choices, scope, wanted, types):
    canonical = wanted is None or all(kind.canonical for _, kind in wanted)
    operation = choices.pick("operation", SET_OPERATIONS if canonical else SET_OPERATIONS[:1])
    if wanted is None:
        allowed = [kind for kind in types if kind in t.STORABLE
                   and (kind.canonical or operation == "UNION ALL")]
        # Few, plain columns, so that the two sides often have rows in common.
        wanted = [(part.alias("c"), part.pick("type", allowed, [
            {t.INT: 30, t.TEXT: 4}.get(kind, 1) for kind in allowed]))
            for part in choices.many("column", 1, 2)]
    scope.statement.budget -= 1  # kept back for the right side
    left = query(choices.part("left"), scope.nested(), wanted)
    scope.statement.budget += 1
    right = query(choices.part("right"), scope.nested(), wanted)
    sql = f"({left}) {operation} ({right})"
    if all(kind.canonical for _, kind in wanted) and (part := choices.maybe("limit", 0.12)):
        sql += selects.limit_by_position(part, len(wanted))
    return Relation(sql, wanted)


def _with_ctes(choices, scope, wanted, types):
    definitions, recursive = [], False
    for part in choices.many("cte", 1, 2):
        inner = scope if choices.chance("correlated", 0.2) else replace(scope, outer=())
        if part.chance("recursive", 0.4):
            definition, relation = recursion.recursive_cte(part, inner)
            recursive = True
        else:
            body = query(part.part("query"), replace(inner, depth=scope.depth - 1))
            relation = Relation(part.alias("w"), body.signature)
            hint = part.pick("hint", ("", "", "MATERIALIZED ", "NOT MATERIALIZED "))
            definition = f"{relation} AS {hint}({body})"
        definitions.append(definition)
        scope = replace(scope, ctes=[relation, *scope.ctes])
    scope.statement.budget += 1  # so that a CTE is often read twice
    body = query(choices.part("body"), scope, wanted, types, ctes=False)
    return Relation(f"WITH {'RECURSIVE ' * recursive}{', '.join(definitions)} {body}",
                    body.signature)


def query(choices: Choices, scope: Scope, wanted: Optional[Signature] = None,
          types: Sequence[t.Type] = t.STORABLE, ctes: bool = True) -> Relation:
    """A query with the `wanted` columns, or else with any columns of these `types`."""
    choices.kind = "query"
    form = choices.weighted("form", {
        selects.select: 15,
        _set_operation: 2.5 * (scope.may_nest and scope.statement.budget > 1),
        keyed.query: 4 * (wanted is None and t.ROUNDED in types),  # only as the final output
        _with_ctes: (1 if scope.outer else 3) * (scope.may_nest and ctes),
    })
    return form(choices, scope, wanted, types)
