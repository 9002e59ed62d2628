"""What one seed stands for: tables, their history, and queries over them."""

import random
import re
from dataclasses import dataclass, replace

from conformance.casefile import SHORTFALLS, Case, Step
from harness.program import PASSES

from .generate import keyed, queries
from .generate.changes import Change, random_history
from .generate.choices import Choices
from .generate.datatypes import ROUNDED, STORABLE
from .generate.schema import Table, add_window_indexes, helper_objects, random_tables
from .generate.scope import Scope, Statement

STEPS = 5
ALIAS = re.compile(r"\b([a-z]+[0-9]*)_([0-9]+)\b")
# No table can hold the anonymous rows that this counts.
FALLS_BACK = re.compile(r"count\(DISTINCT \(")


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}\b", text))


@dataclass(frozen=True)
class World:
    tables: list[Table]
    first_rows: list[Change]
    steps: list[list[Change]]
    has_icu: bool

    def sql(self, changes: list[Change]) -> str:
        columns = {table.name: table.columns for table in self.tables}
        return "\n".join(change.sql(columns[change.table]) for change in changes)

    def tables_and_rows(self) -> str:
        return "\n".join([*(table.definition() for table in self.tables),
                          *(f"{key.add()};" for table in self.tables
                            for key in table.having("FOREIGN KEY")),
                          self.sql(self.first_rows)])

    def setup(self, used_by: str) -> str:
        """Makes the tables, and the helper objects that they or `used_by` name."""
        text = self.tables_and_rows()
        everything = "\n".join([text, used_by, *map(self.sql, self.steps)])
        return "\n".join([*(sql for name, sql in helper_objects(self.has_icu).items()
                            if mentions(everything, name)), text]).strip()

    def read_by(self, text: str) -> "World":
        """Without the tables that `text` does not name, unless the others reference them."""
        names = {table.name for table in self.tables if mentions(text, table.name)}
        for table in self.tables:  # a table comes before those that it references
            if table.name in names:
                names.update(key.parent for key in table.having("FOREIGN KEY"))
        tables = [table for table in self.tables if table.name in names]
        first_rows, *steps = [[change for change in changes if change.table in names]
                              for changes in [self.first_rows, *self.steps]]
        return World(tables, first_rows, steps, self.has_icu)


@dataclass(frozen=True)
class Query:
    sql: str
    views: str


def write_query(choices: Choices, tables: list[Table], view_prefix: str = "view") -> Query:
    statement = Statement(tables, view_prefix, budget=choices.weighted(
        "budget", {8: 1, 6: 2, 4: 3, 3: 3, 2: 3, 1: 1}))
    scope = Scope(statement, depth=choices.weighted("depth", {4: 1, 3: 2, 2: 3, 1: 2}))
    sql = queries.query(choices.part("query"), scope, types=(*STORABLE, ROUNDED)).sql
    choices.freeze()
    numbers: dict[str, int] = {}

    def renumber(text: str) -> str:
        return ALIAS.sub(
            lambda alias: f"{alias[1]}_{numbers.setdefault(alias[2], len(numbers) + 1)}", text)

    return Query(views=renumber("\n".join(statement.views)), sql=renumber(sql))


@dataclass(frozen=True)
class Trial:
    """One query, and the steps after which it is not refreshed."""

    name: str
    world: World
    choices: Choices
    query: Query
    skipped: frozenset[int] = frozenset()
    disabled: tuple[str, ...] = ()  # optimizer passes
    may_fall_back: bool = False

    @property
    def allow(self) -> frozenset[str]:
        """Many random queries need a partial refresh. With passes off, only the rows count."""
        if self.disabled:
            return SHORTFALLS
        if self.may_fall_back or FALLS_BACK.search(f"{self.query.views} {self.query.sql}"):
            return frozenset({"partial", "fallback"})
        return frozenset({"partial"})

    def without_passes(self) -> "Trial":
        """The same with all passes off, or some."""
        source = random.Random(self.name)
        some = tuple(name for name in PASSES if source.random() < 0.4)
        return replace(self, name=f"{self.name}_plain",
                       disabled=some if some and source.random() < 0.7 else ("all",))

    def may_recompute(self, step: int) -> bool:
        """Whether a constraint has changed since the refresh before that step's."""
        return any(change.alters for change in self.world.steps[step]) or (
            step - 1 in self.skipped and self.may_recompute(step - 1))

    def alone(self) -> "Trial":
        """The same, with each skipped step joined to the next."""
        steps: list[list[Change]] = [[]]
        for number, step in enumerate(self.world.steps):
            steps[-1] += step
            if number not in self.skipped:
                steps.append([])
        return replace(self, world=replace(self.world, steps=steps[:-1]), skipped=frozenset())

    def case(self) -> Case:
        text = f"{self.query.views}\n{self.query.sql}"
        world = self.alone().world.read_by(text)
        return Case(self.name, f"{world.setup(text)}\n{self.query.views}".strip(), self.query.sql,
                    [Step(world.sql(step), any(change.alters for change in step))
                     for step in world.steps if step],
                    allow=self.allow, disable=",".join(self.disabled))


def is_large(seed: int) -> bool:
    return seed % 10 == 3


def random_trials(seed: int, count: int, has_icu: bool) -> list[Trial]:
    source = random.Random(seed)
    tables = random_tables(source)
    world = World(tables, *random_history(source, tables, STEPS, is_large(seed)), has_icu)
    add_window_indexes(source, tables)
    trials = []
    for number in range(1, count + 1):
        choices = Choices(source)
        if is_large(seed):
            keyed.choose_for_large_table(choices.part("query"))
        query = write_query(choices, tables, f"view{number}n")
        skipped = frozenset(step for step in range(STEPS - 1) if source.random() < 0.15)
        trials.append(Trial(f"seed_{seed}_query_{number}", world, choices, query, skipped))
    return trials
