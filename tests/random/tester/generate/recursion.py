"""Recursive CTEs over graphs with cycles. Each ends on any data."""

from dataclasses import dataclass, replace

from . import datatypes as t
from . import expressions, queries
from .choices import Choices
from .scope import Column, Relation, Scope


@dataclass(frozen=True)
class Walk:
    """A way to walk from `r.node` along an edge `e`, keeping one column besides the node."""

    name: str
    union: str
    column: tuple[str, t.Type]
    first: str
    following: str
    condition: str = "true"
    clause: str = ""
    added: tuple[tuple[str, t.Type], ...] = ()

    def __str__(self) -> str:
        return self.name


DEPTH = (("depth", t.INT), "1", "{r}.depth + 1", "{r}.depth < 3")
ORIGIN = (("origin", t.INT), "{node}", "{r}.origin")
CYCLE_COLUMNS = (("looped", t.BOOL), ("trail", t.RECORDS))
WALKS = {
    Walk("closure", "UNION", *ORIGIN): 6,
    Walk("reach", "UNION", ("mark", t.INT), "0", "0"): 3,
    Walk("cost", "UNION", ("cost", t.INT), "0", "(({r}.cost + {e}.v) % 3)::int"): 2,
    Walk("distinct depth", "UNION", *DEPTH): 2,
    Walk("depth", "UNION ALL", *DEPTH): 3,
    Walk("rising", "UNION ALL", *ORIGIN, "{e}.dst > {r}.node"): 2,
    Walk("path", "UNION ALL", ("path", t.ARRAY), "ARRAY[{node}]", "{r}.path || {e}.dst::int",
         "{e}.dst <> ALL ({r}.path) AND cardinality({r}.path) < 5"): 3,
    Walk("depth first", "UNION ALL", *DEPTH, " SEARCH DEPTH FIRST BY node SET visit",
         (("visit", t.RECORDS),)): 1,
    Walk("breadth first", "UNION ALL", *DEPTH, " SEARCH BREADTH FIRST BY node SET visit",
         (("visit", t.RECORDS),)): 1,
    Walk("cycle", "UNION ALL", *ORIGIN, "true", " CYCLE node SET looped USING trail",
         CYCLE_COLUMNS): 2,
}


def _edges(choices: Choices, scope: Scope) -> str:
    if scope.may_nest and (part := choices.maybe("edges", 0.25)):
        return f"({queries.query(part, scope.nested(), [(n, t.INT) for n in ('src', 'dst', 'v')])})"
    return choices.weighted("graph", {
        "edges": 8,
        "(SELECT k AS src, id AS dst, v FROM ta)": 1,
        "(SELECT src, dst, v FROM edges UNION SELECT dst, src, v FROM edges WHERE v > 2)": 1,
    })


def _seeds(choices: Choices, scope: Scope) -> str:
    if scope.may_nest and (part := choices.maybe("seeds", 0.35)):
        return f"({queries.query(part, scope.nested(), [('src', t.INT)])})"
    return choices.pick("start", ("(VALUES (1))", "(SELECT src FROM edges)",
                                  "(SELECT DISTINCT k FROM tb)", "(SELECT id FROM tc WHERE v > 1)"))


def recursive_cte(choices: Choices, scope: Scope) -> tuple[str, Relation]:
    """Its definition, and the relation that it defines."""
    scope.statement.budget -= 1
    walk = choices.weighted("walk", WALKS)
    name, seed, row, edge = (choices.alias(letter) for letter in "wsre")
    names = {"node": f"{seed}.src::int", "r": row, "e": edge}
    signature = [("node", t.INT), walk.column]
    step = f"{name} {row} JOIN {_edges(choices, scope)} {edge} ON {edge}.src = {row}.node"
    step += choices.weighted("second join", {
        "": 8, f" JOIN tb {choices.alias('j')} ON {choices.alias('j')}.id = {edge}.dst": 1,
        f" LEFT JOIN tc {choices.alias('j')} ON {choices.alias('j')}.id = {edge}.v": 0.5})
    conditions = [walk.condition.format(**names)]
    if part := choices.maybe("filter", 0.35):
        columns = [Column(f"{edge}.{column}", t.INT, column) for column in ("src", "dst", "v")]
        columns.append(Column(f"{row}.node", t.INT, "node"))
        conditions.append(expressions.expression(part, replace(scope, columns=columns), t.BOOL, 1))
    where = " AND ".join(condition for condition in conditions if condition != "true")
    return (f"{name}(node, {walk.column[0]}) AS (SELECT {names['node']},"
            f" {walk.first.format(**names)} FROM {_seeds(choices, scope)} {seed}(src) {walk.union}"
            f" SELECT {edge}.dst::int, {walk.following.format(**names)} FROM {step}"
            f"{' WHERE ' * bool(where)}{where}){walk.clause}",
            Relation(name, [*signature, *walk.added]))
