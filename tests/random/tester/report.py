"""Turns a failed trial into the text of a case file."""

from dataclasses import replace
from typing import Optional

import psycopg

from conformance.casefile import Case, format_case
from conformance.checker import Failure, check_case, connect, start_afresh
from harness import Proxy
from harness.sandbox import revive

from .runner import Discarded, Outcome, reference_answer, reference_connection
from .shrink import shrink


class Replayer:
    """Runs single cases, on connections that it keeps."""

    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        self.connection = connect(proxy)
        self.reference = reference_connection(proxy.database)
        self.writer = connect(proxy.database)

    def close(self) -> None:
        for connection in (self.connection, self.reference, self.writer):
            connection.close()

    def failure(self, case: Case) -> Optional[Failure]:
        """How the case fails, if it does and PostgreSQL alone has no trouble with it."""
        if self.connection.closed:
            revive(self.proxy)
            self.connection = connect(self.proxy)
        try:
            start_afresh(self.writer, case.setup)
            for sql in ["", *(step.sql for step in case.steps)]:
                self.writer.execute(sql)
                reference_answer(self.reference, case.query)
            check_case(case, self.connection, self.writer)
        except Failure as failure:
            return failure
        except (psycopg.Error, Discarded):
            self.writer.execute("ROLLBACK")
        return None


def _annotated(case: Case, note: str) -> str:
    comment = "".join(f"--   {line[:300]}\n" for line in note.splitlines()[:8])
    return format_case(replace(case, setup=comment + case.setup))


def failure_report(outcome: Outcome, proxy: Proxy, seconds: float) -> str:
    """A case that shows the outcome's failure, shrunk for at most `seconds`."""
    kind = outcome.failure.kind
    case = outcome.trial.case()
    replayer = Replayer(proxy)
    try:
        failures = [replayer.failure(case)]
        if not failures[0]:
            return _annotated(case, f"Fails only beside the other queries.\n{outcome.failure}")

        def still_fails(smaller: Case) -> bool:
            failure = replayer.failure(smaller)
            if failure and failure.kind == kind:
                failures.append(failure)
            return failure is failures[-1]

        return _annotated(shrink(outcome.trial, still_fails, seconds), str(failures[-1]))
    finally:
        replayer.close()
