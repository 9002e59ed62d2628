"""The ways to keep a query's result."""

import textwrap
from abc import ABC, abstractmethod
from typing import Optional

import psycopg
from psycopg import sql

from harness.postgres import Connection

from .workloads import Workload

PATIENCE_SECONDS = 30


class Unfit(Exception):
    """A peer does not maintain a shape. The message says why, and is no failure of the run."""


class Contender(ABC):
    kind: str  # as DROP names it

    def __init__(self, workload: Workload, name: str) -> None:
        self.workload = workload
        self.connection = workload.connection
        self.name = name
        self.actions: set[str] = set()  # how it says that it was refreshed
        self.writes: list[float] = []  # the seconds of each round that went on the change

    @abstractmethod
    def create(self) -> None:
        """Makes and fills it."""

    @abstractmethod
    def refresh(self) -> None:
        """Brings it up to date after a committed change."""

    @abstractmethod
    def fault(self) -> Optional[str]:
        """What is wrong with it, if anything."""

    def drop(self) -> None:
        if not self.connection.closed:
            self.connection.execute(f"DROP {self.kind} IF EXISTS {self.name}")

    @property
    def did(self) -> str:
        return ", ".join(sorted(self.actions))

    def _compare(self, query: str) -> Optional[str]:
        """Only the query's columns are read, since the peers add their own."""
        own = f"SELECT {', '.join(self.workload.columns())} FROM {self.name}"
        return None if self.workload.comparison(self.connection, own, query) else "wrong contents"


class MaterializedView(Contender):
    """It has no index and is reached around the proxy, so its refresh is as fast as one can be."""

    kind = "MATERIALIZED VIEW"

    def __init__(self, workload: Workload, name: str = "recomputed") -> None:
        super().__init__(workload, name)
        self.connection = workload.direct

    def create(self) -> None:
        self.connection.execute(f"CREATE MATERIALIZED VIEW {self.name} AS {self.workload.query}")

    def refresh(self) -> None:
        self.connection.execute(f"REFRESH MATERIALIZED VIEW {self.name}")

    def fault(self) -> Optional[str]:
        """None: it is PostgreSQL's own answer to the query."""
        return None


class IndexedView(MaterializedView):
    """It has one index and is refreshed CONCURRENTLY, which a result with no key rules out."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload, "indexed")
        self.key = workload.key_columns()

    def create(self) -> None:
        super().create()
        self.connection.execute(
            f"CREATE {'UNIQUE' if self.workload.key else ''} INDEX ON {self.name} ({self.key})")

    def refresh(self) -> None:
        self.connection.execute(f"REFRESH MATERIALIZED VIEW CONCURRENTLY {self.name}")


class StreamTable(Contender):
    """Its schedule is manual, so that all the work falls within the timed statement."""

    kind = "STREAM TABLE"

    def __init__(self, workload: Workload, mode: str = "auto", may_recompute: bool = False) -> None:
        super().__init__(workload, f"maintained_{mode}")
        self.mode = mode
        self.deltas_only = mode == "differential" and not may_recompute

    def create(self) -> None:
        self.connection.execute(f"CREATE STREAM TABLE {self.name} WITH (schedule = 'manual',"
                                f" refresh_mode = '{self.mode}') AS {self.workload.query}")

    def refresh(self) -> None:
        self.connection.execute(f"REFRESH STREAM TABLE {self.name}")

    def fault(self) -> Optional[str]:
        ((action, as_of),) = self.connection.execute(
            "SELECT last_action, data_as_of FROM freshet.stream_tables"
            f" WHERE stream_table = '{self.name}'::regclass")
        self.actions.add(action)
        query = self.workload.query.replace("now()", sql.Literal(as_of).as_string(self.connection))
        if wrong := self._compare(query):
            return wrong
        if self.deltas_only and action != "differential":
            return f"last_action is '{action}'"
        return None


class Immv(Contender):
    """pg_ivm's incrementally maintainable materialized view, reached around the proxy."""

    kind = "TABLE"

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload, "immv")
        self.connection = workload.direct

    def require_fit(self) -> None:
        try:
            with self.connection.transaction(force_rollback=True):
                self.connection.execute(f"SET LOCAL statement_timeout = '{PATIENCE_SECONDS}s'")
                self.create()
        except psycopg.NotSupportedError as error:
            raise Unfit("refuses the query") from error
        except psycopg.errors.QueryCanceled as error:
            raise Unfit(f"is not filled in {PATIENCE_SECONDS} s") from error

    def create(self) -> None:
        # Its releases differ in the function's schema.
        ((function,),) = self.connection.execute(
            "SELECT oid::regproc::text FROM pg_proc WHERE proname = 'create_immv'")
        self.connection.execute(f"SELECT {function}(%s, %s)", [self.name, self.workload.query])
        # Where it makes no index of its own, it asks the user for one.
        if not self.connection.execute(
                f"SELECT FROM pg_index WHERE indrelid = '{self.name}'::regclass").rowcount:
            self.connection.execute(f"CREATE INDEX ON {self.name} ({self.workload.key_columns()})")
        self.connection.execute(f"ANALYZE {self.name}")

    def refresh(self) -> None:
        """The write's triggers have done it."""

    def fault(self) -> Optional[str]:
        return self._compare(self.workload.query)


class TrickleTable(Contender):
    """pg_trickle's stream table. A superuser keeps it, around the proxy."""

    def __init__(self, workload: Workload, admin: Connection) -> None:
        super().__init__(workload, "trickled")
        self.connection = admin
        ((schema,),) = workload.direct.execute("SELECT current_schema")
        admin.execute(f"SET search_path = {schema}")
        self.qualified = f"{schema}.{self.name}"

    def _call(self, call: str, arguments: list[str], failure: str) -> None:
        try:
            self.connection.execute(f"SELECT pgtrickle.{call}", arguments)
        except psycopg.errors.QueryCanceled as error:
            raise Unfit(f"takes over {PATIENCE_SECONDS} s") from error
        except psycopg.Error as error:
            if self.connection.closed:
                raise
            message = textwrap.shorten(error.diag.message_primary or "", 120)
            raise Unfit(f"{failure}: {message}") from error

    def create(self) -> None:
        self.connection.execute(f"SET statement_timeout = '{PATIENCE_SECONDS}s'")
        self._call("create_stream_table(%s, %s, refresh_mode => 'DIFFERENTIAL')",
                   [self.qualified, self.workload.query], "refuses the query")
        self.connection.execute(f"ANALYZE {self.name}")

    def refresh(self) -> None:
        self._call("refresh_stream_table(%s)", [self.qualified], "fails to refresh")

    def fault(self) -> Optional[str]:
        """None: a wrong result means that it does not maintain the shape."""
        ((action,),) = self.connection.execute(
            "SELECT lower(effective_refresh_mode) FROM pgtrickle.pgt_stream_tables")
        self.actions.add(action or "unknown")
        if self._compare(self.workload.query):
            raise Unfit("differs from the query")
        if self.actions == {"full"}:
            raise Unfit("recomputes")
        return None

    def drop(self) -> None:
        """It goes with its database."""
