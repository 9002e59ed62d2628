"""Runs a case against Freshet."""

from dataclasses import dataclass
from typing import Optional

import psycopg

from harness.postgres import SUPERUSER, Connection, Endpoint

from .answers import Answer, difference, fetch_answer
from .casefile import Case, Step

SCHEMA = "conformance"


class Failure(AssertionError):
    """Freshet broke a promise. `kind` is the same for failures that look alike."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def connect(endpoint: Endpoint, role: str = "app") -> Connection:
    connection = endpoint.connect(
        role, options=f"-c search_path={SCHEMA},public -c statement_timeout=20s")
    connection.prepare_threshold = None
    return connection


def start_afresh(connection: Connection, setup: str) -> None:
    connection.execute(f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE; CREATE SCHEMA {SCHEMA}")
    connection.execute(setup)


def writing_role(case: Case) -> str:
    """Only a superuser can write as a replica on every supported server."""
    as_replica = any("session_replication_role" in step.sql for step in case.steps)
    return SUPERUSER if as_replica else "app"


@dataclass
class StreamTable:
    """A manually refreshed stream table whose every misstep is a Failure."""

    connection: Connection
    name: str
    query: str

    def _execute(self, statement: str) -> None:
        try:
            self.connection.execute(statement)
        except psycopg.Error as error:
            kind = f"{statement.split()[0]} failed with {error.sqlstate or 'a lost connection'}"
            raise Failure(kind, str(error).strip()) from error

    def create(self, mode: Optional[str] = "differential", capture: str = "trigger") -> None:
        options = f"schedule = 'manual', capture = '{capture}'"
        options += f", refresh_mode = '{mode}'" if mode else ""
        self._execute(f"CREATE STREAM TABLE {self.name} WITH ({options}) AS {self.query}")

    def refresh(self) -> None:
        self._execute(f"REFRESH STREAM TABLE {self.name}")

    def drop(self) -> None:
        self._execute(f"DROP STREAM TABLE {self.name}")

    def last_action(self) -> str:
        ((action,),) = self.connection.execute(
            "SELECT last_action FROM freshet.stream_tables WHERE stream_table = %s::regclass",
            [self.name])
        return str(action)

    def check_contents(self, when: str, expected: Optional[Answer] = None) -> Answer:
        expected = expected or fetch_answer(self.connection, self.query)
        if found := difference(fetch_answer(self.connection, f"TABLE {self.name}"), expected):
            raise Failure("wrong contents", f"{when}: {found}")
        return expected

    def check_digests(self) -> None:
        """The background verifier must not take a right table for a wrong one."""
        try:
            with self.connection.transaction(force_rollback=True):
                ((alarmed,),) = self.connection.execute(
                    "SELECT CASE WHEN freshet.digest(t, 'basis') IS NOT NULL"
                    " THEN freshet.digest(t, 'table') <> freshet.digest(t, 'query') END"
                    " FROM CAST(%s AS regclass) t", [self.name])
        except psycopg.Error as error:
            raise Failure(f"digest failed with {error.sqlstate}", str(error).strip()) from error
        if alarmed:
            raise Failure("false alarm", "the digests of the table and its query differ")

    def check_action(self, when: str, may_recompute: bool = False) -> str:
        action = self.last_action()
        if action == "full" and not may_recompute:
            raise Failure("recomputed", f"{when}: last_action is 'full'")
        return action


def _check_refusal(table: StreamTable, mode: str, capture: str) -> None:
    try:
        table.create(mode, capture)
    except Failure as failure:
        if isinstance(failure.__cause__, psycopg.errors.FeatureNotSupported):
            return
        raise
    raise Failure("not refused", f"the query was accepted with refresh_mode = '{mode}'")


def check_case(case: Case, connection: Connection, writer: Connection,
               at_once: bool = False, mode: str = "differential",
               capture: str = "trigger") -> set[str]:
    """Raises Failure, or returns the values that last_action took.

    An error in the case's own SQL is raised as it is. With at_once, one refresh follows all steps.
    An immediate table is not refreshed, unless a step changes what its query means.
    """
    start_afresh(connection, case.setup)
    table = StreamTable(connection, "result", case.query)
    if case.expect == "refused":
        _check_refusal(table, mode, capture)
        return set()
    table.create(None if case.expect == "any" else mode, capture)
    table.check_contents("after CREATE")
    actions = set()
    pending: list[Step] = []
    for number, step in enumerate(case.steps, 1):
        writer.execute(step.sql)
        pending.append(step)
        if at_once and number < len(case.steps):
            continue
        excused = case.expect == "any" or any(step.may_recompute for step in pending)
        if mode != "immediate" or excused:
            table.refresh()
        table.check_contents(f"after step {number}")
        actions.add(table.check_action(f"after step {number}", excused))
        pending.clear()
    table.check_digests()
    table.drop()
    return actions


def run_case(case: Case, proxy: Endpoint, writes_to: Endpoint, at_once: bool,
             mode: str = "differential", capture: str = "trigger") -> set[str]:
    """check_case() on connections of its own."""
    with connect(proxy) as connection, connect(writes_to, writing_role(case)) as writer:
        return check_case(case, connection, writer, at_once, mode, capture)
