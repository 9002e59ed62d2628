"""Runs a case against Freshet."""

from dataclasses import dataclass, field
from typing import Any, Optional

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
    allow: frozenset[str] = frozenset()  # of casefile.SHORTFALLS

    def _execute(self, statement: str) -> None:
        try:
            self.connection.execute(statement)
        except psycopg.Error as error:
            kind = f"{statement.split()[0]} failed with {error.sqlstate or 'a lost connection'}"
            raise Failure(kind, str(error).strip()) from error

    def disable_passes(self, names: str) -> None:
        """For whatever the connection compiles from now on."""
        self.connection.execute(f"SET freshet.disabled_passes = '{names}'")

    def create(self, mode: Optional[str] = "differential", capture: str = "trigger") -> None:
        options = f"schedule = 'manual', capture = '{capture}'"
        options += f", refresh_mode = '{mode}'" if mode else ""
        self._execute(f"CREATE STREAM TABLE {self.name} WITH ({options}) AS {self.query}")

    def refresh(self) -> None:
        self._execute(f"REFRESH STREAM TABLE {self.name}")

    def drop(self) -> None:
        self._execute(f"DROP STREAM TABLE {self.name}")

    def _catalog(self, columns: str) -> tuple[Any, ...]:
        (row,) = self.connection.execute(
            f"SELECT {columns} FROM freshet.programs"
            " JOIN freshet.progress USING (owner, owner_schema, prefix)"
            " WHERE stream_table = %s::regclass", [self.name])
        return tuple(row)

    def plan(self) -> list[str]:
        """The lines of EXPLAIN STREAM TABLE that depend on the compiler alone."""
        mode, stages, fallbacks = self._catalog("effective_mode, stages, fallbacks")
        return [f"Mode: {mode}", *"\n".join(stages).splitlines(),
                *(f"Fallback: {reason}" for reason in fallbacks)]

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

    def check_action(self, when: str, may_recompute: bool = False) -> set[str]:
        """Fails if the last refresh did more work than is allowed. Returns its shortfalls."""
        action, fallbacks, state_lost = self._catalog("last_action, fallbacks, state_lost")
        if action == "full" and not may_recompute:
            raise Failure("recomputed", f"{when}: last_action is 'full'")
        shortfalls = {"fallback": " ".join(fallbacks),
                      "bypass": state_lost and "the stages failed, and the query was run instead",
                      "partial": action == "partial" and "a stage reread its whole input"}
        for kind, detail in shortfalls.items():
            if detail and kind not in self.allow:
                raise Failure(f"unexpected {kind}", f"{when}: {detail}")
        return {kind for kind, detail in shortfalls.items() if detail}


@dataclass
class Result:
    """How a case that passed was maintained."""

    plan: list[str] = field(default_factory=list)  # as first compiled; empty if it was refused
    shortfalls: set[str] = field(default_factory=set)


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
               capture: str = "trigger") -> Result:
    """Raises Failure unless the case passes.

    An error in the case's own SQL is raised as it is. With at_once, one refresh follows all steps.
    An immediate table is not refreshed, unless a step changes what its query means.
    """
    start_afresh(connection, case.setup)
    # Proxy capture compares a source that has no key, or whose write it could not rewrite.
    allow = case.allow | {"partial"} if capture == "proxy" else case.allow
    table = StreamTable(connection, "result", case.query, allow)
    table.disable_passes(case.disable)
    if case.expect == "refused":
        _check_refusal(table, mode, capture)
        return Result()
    table.create(None if case.expect == "any" else mode, capture)
    table.check_contents("after CREATE")
    result = Result(table.plan(), table.check_action("after CREATE", may_recompute=True))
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
        result.shortfalls |= table.check_action(f"after step {number}", excused)
        pending.clear()
    table.check_digests()
    table.drop()
    return result


def run_case(case: Case, proxy: Endpoint, writes_to: Endpoint, at_once: bool,
             mode: str = "differential", capture: str = "trigger") -> Result:
    """check_case() on connections of its own."""
    with connect(proxy) as connection, connect(writes_to, writing_role(case)) as writer:
        return check_case(case, connection, writer, at_once, mode, capture)
