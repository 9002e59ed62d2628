"""A refresh, against pg_trickle's refresh after the same kind of change."""

import contextlib
import functools
from typing import Iterator

from harness import Postgres
from options import Options
from targets import PG_TRICKLE, Scorecard

from .contenders import TrickleTable
from .peers import Peer
from .workloads import SETTINGS, open_site

PEER = Peer("pg_trickle", PG_TRICKLE)
# Its scheduler is off, so that all the work falls within the timed statement, and it applies
# a change wherever it can, though by default it would recompute after some.
PRELOADED = {"shared_preload_libraries": "pg_trickle", "pg_trickle.enabled": "off",
             "pg_trickle.refresh_strategy": "differential"}


@contextlib.contextmanager
def _open_table(server: Postgres, options: Options, name: str,
                changed: int) -> Iterator[TrickleTable]:
    """In a new database, so that it inherits nothing from the last shape."""
    database = server.create_database()
    try:
        with open_site(database, options) as site:
            workload = site.shape(name, changed)
            # After loading, since its event trigger fails an ordinary role's ALTER TABLE.
            admin = database.connect("postgres", options="-c jit=off")
            admin.execute("CREATE EXTENSION pg_trickle")
            yield TrickleTable(workload, admin)
    finally:
        database.drop()


def run(options: Options, card: Scorecard) -> None:
    with options.server(SETTINGS) as server:
        if PEER.is_offered(server, card):
            server.settings = {**PRELOADED, **server.settings}
            server.restart()
            PEER.race(server, functools.partial(_open_table, server, options), options, card)
