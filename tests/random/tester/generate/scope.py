"""What a piece of a query may refer to."""

from dataclasses import dataclass, field, replace
from typing import Optional, Sequence

from .choices import Choices
from .datatypes import INT, Type
from .schema import Table

Signature = list[tuple[str, Type]]


@dataclass(frozen=True)
class Column:
    sql: str
    type: Type
    name: str = ""
    determines: Sequence["Column"] = ()  # of a primary key: the other columns of its table

    def __str__(self) -> str:
        return self.sql

    def total_order(self) -> list[str]:
        """Sort keys under which only values that print alike tie."""
        return [self.sql if self.type.canonical else f'({self.sql})::text COLLATE "C"']


@dataclass(frozen=True)
class Relation:
    """A query, or the name of one."""

    sql: str
    signature: Signature

    def __str__(self) -> str:
        return self.sql


@dataclass
class Statement:
    """What all parts of one query share."""

    tables: list[Table]
    view_prefix: str
    budget: int  # how many more relations may be read, which bounds the cost
    views: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scope:
    statement: Statement
    depth: int  # how many more queries may nest
    columns: Sequence[Column] = ()
    outer: Sequence[Column] = ()
    identity: Sequence[str] = ()  # sort keys under which only identical rows tie
    ctes: Sequence[Relation] = ()
    ungrouped: Optional["Scope"] = None  # where aggregates are allowed, the scope of their input
    measures: Sequence[Column] = ()  # if any, what most aggregates over these rows take, plainly

    @property
    def may_nest(self) -> bool:
        return self.depth > 0 and self.statement.budget > 0

    def nested(self, lateral: Sequence[Column] = ()) -> "Scope":
        """The scope of a subquery. It sees plain, qualified columns only."""
        visible = [column for column in (*self.outer, *lateral)
                   if column.name and "." in column.sql]
        return Scope(self.statement, self.depth - 1, outer=visible, ctes=self.ctes)

    def subquery(self, correlated: bool = True) -> "Scope":
        return self.nested(self.columns) if correlated else replace(self.nested(), outer=())

    def flat(self) -> "Scope":
        """The same, for places that take no subquery."""
        return replace(self, depth=0)


def pick_column(choices: Choices, name: str, columns: Sequence[Column],
                types: Sequence[Type]) -> Optional[Column]:
    fitting = [column for column in columns if column.type in types]
    return choices.pick(name, fitting) if fitting else None


def pick_type(choices: Choices, scope: Scope, types: Sequence[Type]) -> Type:
    """One of `types`, most likely one for which there is a column."""
    columns = [*scope.columns, *(scope.ungrouped.columns if scope.ungrouped else ())]
    present = [column.type for column in columns]
    return choices.pick("type", types, [0.03 + min(present.count(kind), 3) + (kind is INT)
                                        for kind in types])
