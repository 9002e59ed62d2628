"""Runs the trials of one seed side by side, as stream tables over the same sources."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Callable, Optional

import psycopg

from conformance.answers import Answer, difference, fetch_answer
from conformance.casefile import SHORTFALLS
from conformance.checker import Failure, StreamTable, connect, start_afresh
from harness import Proxy
from harness.postgres import Connection, Endpoint
from harness.sandbox import revive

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
    answers: list[Answer] = field(default_factory=list)
    actions: Counter[str] = field(default_factory=Counter)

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

    def __init__(self, trials: list[Trial], writer: Connection, reference: Connection) -> None:
        self.world = trials[0].world
        self.outcomes = [Outcome(trial) for trial in trials]
        self.writer = writer
        self.reference = reference
        start_afresh(writer, self.world.setup(" ".join(str(trial.query) for trial in trials)))
        self.for_each(self._create_views)

    def _create_views(self, outcome: Outcome) -> None:
        try:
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

    def answer(self, outcome: Outcome) -> Answer:
        outcome.answers.append(reference_answer(self.reference, outcome.trial.query.sql))
        return outcome.answers[-1]


def trials_for_seed(seed: int, database: Endpoint) -> list[Trial]:
    """The seed's best candidates. Many have an answer that never moves, which tests little."""
    with connect(database) as writer, reference_connection(database) as reference:
        has_icu = writer.execute("SELECT FROM pg_collation WHERE collprovider = 'i'").rowcount > 0
        run = Run(random_trials(seed, CANDIDATES_PER_SEED, has_icu), writer, reference)
        for step in [[], *run.world.steps]:
            writer.execute(run.world.sql(step))
            run.for_each(run.answer)
    # A few that stand still stay in, as a change that must have no effect is a test too.
    wanted = [(not (outcome.passed and (outcome.moved or place % 8 == 0)), place)
              for place, outcome in enumerate(run.outcomes)]
    return [run.outcomes[place].trial for _, place in sorted(wanted)[:QUERIES_PER_SEED]]


def check_trials(trials: list[Trial], proxy: Proxy) -> list[Outcome]:
    """Compares each trial's stream table with PostgreSQL's answer after each of its steps."""
    connection = connect(proxy)

    def table(outcome: Outcome) -> StreamTable:
        nonlocal connection
        if connection.closed:
            revive(proxy)
            connection = connect(proxy)
        return StreamTable(connection, outcome.trial.name, outcome.trial.query.sql, SHORTFALLS)

    def create(outcome: Outcome) -> None:
        expected = run.answer(outcome)
        table(outcome).create()
        table(outcome).check_contents("after CREATE", expected)

    def refresh(outcome: Outcome) -> None:
        expected = run.answer(outcome)
        when = f"after refresh {len(outcome.answers) - 1}"
        table(outcome).refresh()
        table(outcome).check_contents(when, expected)
        table(outcome).check_digests()
        outcome.actions.update(table(outcome).check_action(when))

    with connect(proxy.database) as writer, reference_connection(proxy.database) as reference:
        run = Run(trials, writer, reference)
        run.for_each(create)
        for number, step in enumerate(run.world.steps):
            writer.execute(run.world.sql(step))
            run.for_each(refresh, number)
        run.for_each(lambda outcome: table(outcome).drop())
    connection.close()
    return run.outcomes


def validate_trials(trials: list[Trial], database: Endpoint) -> list[Outcome]:
    """Checks the generator itself: no answer may depend on the plan or on where rows are stored."""
    def create_view(outcome: Outcome) -> None:
        run.answer(outcome)
        reference.execute(f"CREATE VIEW {outcome.trial.name} AS {outcome.trial.query.sql}")

    def compare(outcome: Outcome) -> None:
        with reference.transaction():
            reference.execute(OTHER_PLAN)
            other = reference_answer(reference, f"TABLE {outcome.trial.name}")
        if found := difference(other, outcome.answers[-1]):
            raise Failure("two answers", found)

    with connect(database) as writer, reference_connection(database) as reference:
        run = Run(trials, writer, reference)
        run.for_each(create_view)
        writer.execute("SELECT setseed(0)")
        for step in run.world.steps:
            writer.execute(run.world.sql(step))
            run.for_each(run.answer)
            for table in run.world.tables:
                writer.execute(f"UPDATE {table.name} SET v = v WHERE random() < 0.5")
            run.for_each(compare)
    return run.outcomes
