"""The items of a FROM clause, and joins of them."""

from dataclasses import dataclass, replace
from typing import Sequence

from . import datatypes as t
from . import expressions, queries, shapes, windows
from .choices import Choices
from .schema import FIELDS
from .scope import Column, Scope, Signature, Statement

JOINS = {"JOIN": 8, "LEFT JOIN": 7, "RIGHT JOIN": 2, "FULL JOIN": 3, "CROSS JOIN": 1}

SET_FUNCTIONS = {
    "generate_series(1, {int} % 4)": [t.INT],
    "unnest({array})": [t.INT],
    "unnest({array}) WITH ORDINALITY": [t.INT, t.INT],
    "unnest({array}, ARRAY[{text}, 'z'])": [t.INT, t.TEXT],
    "string_to_table({text}, ' ')": [t.TEXT],
    "jsonb_each_text(jsonb_build_object('a', {int}, 'b', {text}))": [t.TEXT, t.TEXT],
    "ROWS FROM (generate_series({int} % 3, 2), unnest({array})) WITH ORDINALITY": [t.INT] * 3,
    "abs({int})": [t.INT],
}


@dataclass
class Source:
    sql: str
    columns: list[Column]
    identity: list[str]  # as in Scope
    star: Signature  # the columns that * stands for, in any order
    is_join: bool = False
    measures: Sequence[Column] = ()  # of a star join: the columns of its fact table


def aliased(sql: str, alias: str, signature: Signature) -> Source:
    columns = [Column(f"{alias}.{name}", kind, name) for name, kind in signature]
    identity = [key for column in columns for key in column.total_order()]
    return Source(f"{sql} {alias}", columns, identity, signature)


def table(choices: Choices, scope: Scope, lateral: Sequence[Column] = (),
          likely: str = "") -> Source:
    tables = {table.name: table for table in scope.statement.tables}
    chosen = tables[choices.weighted("table", {
        name: 40 if name == likely else 1 if name == "edges" else 3 for name in tables})]
    scope.statement.budget -= 1
    only = "ONLY " if chosen.has_child and choices.chance("only", 0.3) else ""
    source = aliased(only + chosen.name, choices.alias("t"),
                     [(name, FIELDS[name].type) for name in chosen.columns])
    if chosen.lasting_key == "PRIMARY KEY":
        source.identity = [source.columns[0].sql]
        source.columns[0] = replace(source.columns[0], determines=source.columns[1:])
    return source


def _cte(choices, scope, lateral):
    relation = choices.pick("cte", scope.ctes)
    scope.statement.budget -= 1
    return aliased(relation.sql, choices.alias("t"), relation.signature)


def _subquery(choices, scope, lateral):
    relation = queries.query(choices.part("query"), scope.nested(lateral))
    return aliased(f"{'LATERAL ' * bool(lateral)}({relation})", choices.alias("q"),
                   relation.signature)


def _view(choices, scope, lateral):
    statement: Statement = scope.statement
    relation = queries.query(choices.part("query"), Scope(statement, scope.depth - 1))
    name = f"{statement.view_prefix}{len(statement.views) + 1}"
    barrier = " WITH (security_barrier)" if choices.chance("barrier", 0.1) else ""
    statement.views.append(f"CREATE VIEW {name}{barrier} AS {relation};")
    return aliased(name, choices.alias("t"), relation.signature)


def _projection(choices, scope, lateral):
    """A table of which only `k` keeps its name, so that a NATURAL join finds partners."""
    inner = table(choices.part("table"), scope)
    signature = [(column.name if column.name == "k" else choices.alias(column.name), column.type)
                 for column in inner.columns]
    outputs = ", ".join(f"{column} AS {name}"
                        for column, (name, _) in zip(inner.columns, signature))
    return aliased(f"(SELECT {outputs} FROM {inner.sql})", choices.alias("q"), signature)


def _top_of_each_group(choices, scope, lateral):
    inner = source(choices.part("source"), scope.nested())
    rows = replace(scope.nested().flat(), columns=inner.columns, identity=inner.identity)
    function = choices.weighted("ranking", {"row_number()": 4, "rank()": 1, "dense_rank()": 1})
    order = (expressions.total_order(choices, rows) if function == "row_number()"
             else ", ".join(expressions.sort_keys(choices, rows, 1, 2)))
    kept = {part.alias("c"): expressions.any_expression(part, rows, t.STORABLE, 0)
            for part in choices.many("output", 1, 4)}
    outputs = "".join(f"{column} AS {name}, " for name, column in kept.items())
    signature = [(name, column.type) for name, column in kept.items()]
    if choices.chance("keep the rank", 0.5):
        signature.append(("place", t.INT))
    bound = choices.pick("bound", ("= 1", "<= 2", "< 4", "<= 1", "BETWEEN 2 AND 3"))
    return aliased(
        f"(SELECT {', '.join(name for name, _ in signature)} FROM (SELECT {outputs}{function} OVER"
        f" ({windows.partitioning(choices, rows)}ORDER BY {order}) AS place FROM {inner.sql})"
        f" {choices.alias('r')} WHERE place {bound})", choices.alias("q"), signature)


def _with_column_names(choices: Choices, sql: str, types: Sequence[t.Type]) -> Source:
    signature = [(choices.alias(letter), kind) for letter, kind in zip("xyz", types)]
    made = aliased(sql, choices.alias("f"), signature)
    return replace(made, sql=f"{made.sql}({', '.join(name for name, _ in signature)})")


def _arguments_scope(scope: Scope, lateral: Sequence[Column]) -> Scope:
    return replace(scope.flat(), columns=lateral, ungrouped=None)


def _set_function(choices, scope, lateral):
    template = choices.pick("set function", list(SET_FUNCTIONS))
    call = expressions.fill(choices, _arguments_scope(scope, lateral), template, 1)
    return _with_column_names(choices, call, SET_FUNCTIONS[template])


def _values(choices, scope, lateral):
    second = choices.pick("second type", t.STORABLE[:6])
    rows = [expressions.fill(part, _arguments_scope(scope, lateral), f"({{int}}, {{{second}}})", 0)
            for part in choices.many("row", 1, 4)]
    return _with_column_names(choices, f"{'LATERAL ' * bool(lateral)}(VALUES {', '.join(rows)})",
                              [t.INT, second])


def _merged(choices: Choices, left: Source, right: Source, join: str) -> Source | None:
    """A join by USING or NATURAL, if the column names allow one."""
    both = [name for name, _ in left.star + right.star]
    shared = [column for column in left.star if column[0] in dict(right.star)]
    usable = [(name, kind) for name, kind in shared
              if both.count(name) == 2 and (name, kind) in right.star and kind.comparable]
    if not usable:
        return None
    columns = left.columns + right.columns
    if usable == shared and len(shared) <= 2 and choices.chance("natural", 0.6):
        sql = f"{left.sql} NATURAL {join} {right.sql}"
        merged = [Column(name, kind, name) for name, kind in usable]
    else:
        usable = list(dict.fromkeys(part.pick("name", usable)
                                    for part in choices.many("using", 1, 2)))
        alias = choices.alias("u")
        sql = f"{left.sql} {join} {right.sql} USING ({', '.join(dict(usable))})"
        merged = [Column(name, kind, name) for name, kind in usable]
        if choices.chance("using alias", 0.4):
            sql += f" AS {alias}"
            merged = [Column(f"{alias}.{name}", kind, name) for name, kind in usable]
    star = usable + [column for column in left.star + right.star if column not in usable]
    return Source(sql, columns + [column for column in merged if column not in columns],
                  left.identity + right.identity, star, is_join=True)


def _unambiguous(joined: Source) -> Source:
    """Without the unqualified columns whose names have come to mean two things."""
    names = [name for name, _ in joined.star]
    return replace(joined, columns=[column for column in joined.columns
                                    if "." in column.sql or names.count(column.name) == 1])


def _join(choices, scope, lateral):
    left = source(choices.part("left"), scope)
    join = choices.weighted("join", JOINS)
    sideways = join not in ("RIGHT JOIN", "FULL JOIN") and choices.chance("lateral", 0.25)
    right = source(choices.part("right"), scope,
                   [column for column in left.columns if "." in column.sql] if sideways else ())
    if right.is_join:
        right = replace(right, sql=f"({right.sql})")
    if join != "CROSS JOIN" and not sideways and choices.chance("merged", 0.35):
        if merged := _merged(choices, left, right, join):
            return _unambiguous(merged)
    joined = _unambiguous(Source(f"{left.sql} {join} {right.sql}", left.columns + right.columns,
                                 left.identity + right.identity, left.star + right.star, True))
    if join == "CROSS JOIN":
        return joined
    sides = [[column for column in side.columns if column in joined.columns]
             for side in (left, right)]
    conditions = [expressions.link(part, *sides, equality=True) if join == "FULL JOIN"
                  else expressions.join_condition(part, scope, *sides)
                  for part in (choices.maybe("link", 0.2 if sideways else 0.93),
                               choices.maybe("second link", 0.12)) if part]
    linked = any(condition != "true" for condition in conditions)
    if (linked or join != "FULL JOIN") and (extra := choices.maybe("condition", 0.2)):
        conditions.append(expressions.expression(
            extra, replace(scope, columns=joined.columns), t.BOOL, 1))
    return replace(joined, sql=f"{joined.sql} ON {' AND '.join(conditions) or 'true'}")


def source(choices: Choices, scope: Scope, lateral: Sequence[Column] = ()) -> Source:
    """One FROM item. If `lateral` columns are given, it is likely to use them."""
    choices.kind = "source"
    nest = scope.may_nest
    if lateral:
        forms = {_set_function: 4, _subquery: 6 * nest, _values: 0.7}
    else:
        forms = {table: 10, _cte: 25 * bool(scope.ctes), _join: 7 * (scope.statement.budget > 1),
                 _subquery: 4 * nest, _view: nest, _top_of_each_group: 0.7 * nest,
                 _projection: 1.2, _values: 0.3, _set_function: 0.2,
                 shapes.star_join: 4 * (scope.statement.budget > 1),
                 shapes.filtered_block: 2.5 * nest, shapes.repeated: 1.2 * nest,
                 shapes.groups_of_a_few: 1.2 * nest, shapes.filtered_twice: 0.7 * nest,
                 shapes.totals_by_dimension: 1.5 * nest}
    form = choices.weighted("form", forms)
    reserved = form is _join  # or joins could nest without end before any table is counted
    scope.statement.budget -= reserved
    made = form(choices, scope, lateral)
    scope.statement.budget += reserved
    if form in (table, _cte, _subquery, _view) and choices.chance("whole row", 0.08):
        row = Column(f"({made.sql.split()[-1]}.*)::text", t.TEXT)
        made = replace(made, columns=[*made.columns, row], identity=[*made.identity, row.sql])
    return made
