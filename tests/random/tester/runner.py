"""Runs the trials of one seed side by side, as stream tables over the same sources."""

import re
from dataclasses import dataclass, field, replace
from typing import Callable, Optional

import psycopg

from conformance.answers import Answer, difference, fetch_answer
from conformance.checker import Failure, StreamTable, connect, start_afresh
from harness import Proxy
from harness.postgres import Connection, Endpoint
from harness.sandbox import revive

from .generate.schema import helper_objects
from .trial import Trial, random_trials

QUERIES_PER_SEED = 20
CANDIDATES_PER_SEED = 44
MOST_ROWS = 1000
# Engine queries get the checker's far longer limit, so a slow machine fails no trial.
REFERENCE_TIMEOUT = "1s"
OTHER_PLAN = ("SET LOCAL enable_hashagg = off; SET LOCAL enable_hashjoin = off;"
              "SET LOCAL enable_seqscan = off; SET LOCAL enable_memoize = off")


class Discarded(Exception):
    """PostgreSQL refuses the query, or it is too expensive to be worth checking."""


@dataclass
class Outcome:
    trial: Trial
    failure: Optional[Failure] = None
    discarded: str = ""
    answers: list[Answer] = field(default_factory=list)  # at first, and after each step
    shortfalls: set[str] = field(default_factory=set)
    rules: set[str] = field(default_factory=set)  # by which its stages are maintained

    @property
    def passed(self) -> bool:
        return not self.failure and not self.discarded

    @property
    def moved(self) -> bool:
        return any(answer != self.answers[0] for answer in self.answers)


def reference_connection(database: Endpoint) -> Connection:
    connection = connect(database)
    connection.execute(f"SET statement_timeout = '{REFERENCE_TIMEOUT}'; SET jit = off")
    return connection


def reference_answer(reference: Connection, query: str) -> Answer:
    try:
        answer = fetch_answer(reference, f"SELECT * FROM ({query}) q LIMIT {MOST_ROWS + 1}")
    except psycopg.Error as error:
        raise Discarded(error.diag.message_primary) from error
    if answer.rows.total() > MOST_ROWS:
        raise Discarded("too many rows")
    return answer


class Run:
    """The course of one seed. A trial drops out at its first failure."""

    def __init__(self, outcomes: list[Outcome], writer: Connection) -> None:
        self.world = outcomes[0].trial.world
        self.outcomes = outcomes
        self.writer = writer
        start_afresh(writer, self.world.tables_and_rows())
        self.for_each(self._create_views)

    def _create_views(self, outcome: Outcome) -> None:
        try:
            if not outcome.trial.disabled:  # or else it shares its twin's
                self.writer.execute(outcome.trial.query.views)
        except psycopg.Error as error:
            raise Discarded(error.diag.message_primary) from error

    def for_each(self, action: Callable[[Outcome], None], step: Optional[int] = None) -> None:
        for outcome in self.outcomes:
            if outcome.passed and step not in outcome.trial.skipped:
                try:
                    action(outcome)
                except Discarded as reason:
                    outcome.discarded = str(reason)
                except Failure as failure:
                    outcome.failure = failure


def choose_trials(seed: int, database: Endpoint) -> list[Outcome]:
    """The seed's best candidates, with PostgreSQL's answers. Many have one that never moves.

    The database must be new.
    """
    with connect(database) as writer, reference_connection(database) as reference:
        has_icu = writer.execute("SELECT FROM pg_collation WHERE collprovider = 'i'").rowcount > 0
        # Outside the schema that each run makes anew, so that a type keeps its OID.
        writer.execute("".join(["SET LOCAL search_path = public;",
                                *helper_objects(has_icu).values()]))
        run = Run([*map(Outcome, random_trials(seed, CANDIDATES_PER_SEED, has_icu))], writer)
        for step in [[], *run.world.steps]:
            writer.execute(run.world.sql(step))
            run.for_each(lambda outcome: outcome.answers.append(
                reference_answer(reference, outcome.trial.query.sql)))
    # A few that stand still stay in, as a change that must have no effect is a test too.
    wanted = [(not outcome.passed, not outcome.moved and place % 8 > 0, place)
              for place, outcome in enumerate(run.outcomes)]
    return [run.outcomes[place] for *_, place in sorted(wanted)[:QUERIES_PER_SEED]]


def with_twins(outcomes: list[Outcome], share: float) -> list[Outcome]:
    """Adds that share of the trials a second time, with optimizer passes off."""
    return outcomes + [replace(outcome, trial=outcome.trial.without_passes(), shortfalls=set())
                       for outcome in outcomes[:round(share * len(outcomes))] if outcome.passed]


def check_trials(outcomes: list[Outcome], proxy: Proxy) -> None:
    """Compares each trial's stream table with PostgreSQL's answer after each of its steps."""
    connection, disabled = connect(proxy), ""

    def table_of(trial: Trial) -> StreamTable:
        nonlocal connection, disabled
        if connection.closed:
            revive(proxy)
            connection, disabled = connect(proxy), ""
        table = StreamTable(connection, trial.name, trial.query.sql, trial.allow)
        # A refresh may compile too.
        if disabled != ",".join(trial.disabled):
            table.disable_passes(disabled := ",".join(trial.disabled))
        return table

    def create(outcome: Outcome) -> None:
        table = table_of(outcome.trial)
        table.create()
        table.check_contents("after CREATE", outcome.answers[0])
        outcome.shortfalls |= table.check_action("after CREATE", may_recompute=True)
        outcome.rules = set(re.findall(r": ([\w -]+); cost follows", "\n".join(table.plan())))

    def refresh(outcome: Outcome) -> None:
        table, when = table_of(outcome.trial), f"after step {number + 1}"
        table.refresh()
        table.check_contents(when, outcome.answers[number + 1])
        outcome.shortfalls |= table.check_action(when, outcome.trial.may_recompute(number))

    with connect(proxy.database) as writer:
        run = Run(outcomes, writer)
        run.for_each(create)
        for number, step in enumerate(run.world.steps):
            writer.execute(run.world.sql(step))
            run.for_each(refresh, number)
        run.for_each(lambda outcome: table_of(outcome.trial).check_digests())
    connection.close()


def validate_trials(outcomes: list[Outcome], database: Endpoint) -> None:
    """Checks the generator itself: no answer may depend on the plan or on where rows are stored."""
    def create_view(outcome: Outcome) -> None:
        reference.execute(f"CREATE VIEW {outcome.trial.name} AS {outcome.trial.query.sql}")

    def compare(outcome: Outcome) -> None:
        with reference.transaction():
            reference.execute(OTHER_PLAN)
            other = reference_answer(reference, f"TABLE {outcome.trial.name}")
        if found := difference(other, outcome.answers[number]):
            raise Failure("two answers", found)

    with connect(database) as writer, reference_connection(database) as reference:
        run = Run(outcomes, writer)
        run.for_each(create_view)
        writer.execute("SELECT setseed(0)")
        for number, step in enumerate(run.world.steps, 1):
            writer.execute(run.world.sql(step))
            for table in run.world.tables:
                writer.execute(f"UPDATE {table.name} SET v = v WHERE random() < 0.5")
            run.for_each(compare)
