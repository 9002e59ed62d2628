"""What one seed stands for: tables, their history, and queries over them."""

import random
import re
from dataclasses import dataclass, replace

from conformance.casefile import Case, Step

from .generate import queries
from .generate.changes import Change, random_history
from .generate.choices import Choices
from .generate.datatypes import ROUNDED, STORABLE
from .generate.schema import Table, helper_objects, random_tables
from .generate.scope import Scope, Statement

STEPS = 5
ALIAS = re.compile(r"\b([a-z]+[0-9]*)_([0-9]+)\b")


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

    def setup(self, used_by: str) -> str:
        """Makes the tables, and the helper objects that they or `used_by` name."""
        text = "\n".join([*(table.definition() for table in self.tables),
                          self.sql(self.first_rows)])
        everything = "\n".join([text, used_by, *map(self.sql, self.steps)])
        return "\n".join([*(sql for name, sql in helper_objects(self.has_icu).items()
                            if mentions(everything, name)), text]).strip()

    def read_by(self, text: str) -> "World":
        """Without the tables that `text` does not name."""
        tables = [table for table in self.tables if mentions(text, table.name)]
        names = {table.name for table in tables}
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
                    [Step(world.sql(step)) for step in world.steps if step])


def random_trials(seed: int, count: int, has_icu: bool) -> list[Trial]:
    source = random.Random(seed)
    tables = random_tables(source)
    world = World(tables, *random_history(source, tables, STEPS), has_icu)
    trials = []
    for number in range(1, count + 1):
        choices = Choices(source)
        query = write_query(choices, tables, f"view{number}n")
        skipped = frozenset(step for step in range(STEPS - 1) if source.random() < 0.15)
        trials.append(Trial(f"seed_{seed}_query_{number}", world, choices, query, skipped))
    return trials
