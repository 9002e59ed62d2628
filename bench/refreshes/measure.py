"""Timed refreshes, taken in turns, each checked against its query."""

import statistics
import time
from dataclasses import dataclass, field
from typing import Callable, Optional, Sequence

from psycopg import sql

from harness.postgres import Connection


@dataclass(frozen=True)
class Workload:
    """A query, and a way to change its sources."""

    connection: Connection  # through the proxy
    query: str
    change: Callable[[], None]


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    fault: Optional[str] = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class MaterializedView:
    """It has no index, so its refresh is as fast as one can be."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.connection = workload.connection

    def create(self) -> None:
        self.connection.execute(f"CREATE MATERIALIZED VIEW recomputed AS {self.workload.query}")

    def refresh(self) -> None:
        self.connection.execute("REFRESH MATERIALIZED VIEW recomputed")

    def fault(self) -> Optional[str]:
        return None

    def drop(self) -> None:
        self.connection.execute("DROP MATERIALIZED VIEW IF EXISTS recomputed")


class StreamTable:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.connection = workload.connection

    def create(self) -> None:
        self.connection.execute("CREATE STREAM TABLE maintained WITH (schedule = 'manual',"
                                f" refresh_mode = 'differential') AS {self.workload.query}")

    def refresh(self) -> None:
        self.connection.execute("REFRESH STREAM TABLE maintained")

    def _digest(self, query: str) -> object:
        return self.connection.execute(
            f"SELECT count(*), sum(hashtextextended((q.*)::text, 0)) FROM ({query}) q").fetchone()

    def fault(self) -> Optional[str]:
        ((action, as_of),) = self.connection.execute(
            "SELECT last_action, data_as_of FROM freshet.stream_tables"
            " WHERE stream_table = 'maintained'::regclass")
        query = self.workload.query.replace("now()", sql.Literal(as_of).as_string(self.connection))
        if self._digest("TABLE maintained") != self._digest(query):
            return "wrong contents"
        return None if action == "differential" else f"last_action is '{action}'"

    def drop(self) -> None:
        self.connection.execute("DROP STREAM TABLE IF EXISTS maintained")


Contender = MaterializedView | StreamTable


def measure(contenders: Sequence[Contender], rounds: int,
            progress: Callable[[str], None]) -> list[Timings]:
    """Each round changes the sources, then refreshes all contenders. The first only warms up."""
    results = [Timings() for _ in contenders]
    pairs = list(zip(contenders, results))
    try:
        progress("creating")
        for contender in contenders:
            contender.create()
        for number in range(rounds + 1):
            progress(f"round {number} of {rounds}" if number else "warming up")
            for workload in dict.fromkeys(contender.workload for contender in contenders):
                workload.change()
            for contender, timings in pairs if number % 2 else reversed(pairs):
                started = time.perf_counter()
                contender.refresh()
                if number:
                    timings.seconds.append(time.perf_counter() - started)
            for contender, timings in pairs:
                timings.fault = timings.fault or contender.fault()
    finally:
        for contender in contenders:
            if not contender.connection.closed:
                contender.drop()
    return results


def paired_ratio(numerator: Timings, denominator: Timings) -> float:
    return statistics.median(one / other
                             for one, other in zip(numerator.seconds, denominator.seconds))
