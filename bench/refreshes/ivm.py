"""A write and a refresh, against the same write under pg_ivm, which maintains its views at once."""

import contextlib
from typing import Iterator

from harness import Database
from options import Options
from targets import PG_IVM, Scorecard

from .contenders import Immv
from .peers import Peer
from .workloads import SETTINGS, open_site

PEER = Peer("pg_ivm", PG_IVM, with_write=True)


def install(database: Database) -> Database:
    with database.connect("postgres") as admin:
        admin.execute("CREATE EXTENSION pg_ivm")
        admin.execute(f"ALTER DATABASE {database.name} SET session_preload_libraries = pg_ivm")
        ((schema,),) = admin.execute(
            "SELECT pronamespace::regnamespace::text FROM pg_proc WHERE proname = 'create_immv'")
        admin.execute(f"GRANT USAGE ON SCHEMA {schema} TO app")
    return database


def run(options: Options, card: Scorecard) -> None:
    # We commit twice where pg_ivm commits once, so flushes must count.
    with options.server({**SETTINGS, "fsync": "on"}) as server:
        if not PEER.is_offered(server, card):
            return
        with open_site(install(server.create_database()), options) as site:
            @contextlib.contextmanager
            def open_view(name: str, changed: int) -> Iterator[Immv]:
                view = Immv(site.shape(name, changed))
                view.require_fit()
                yield view

            PEER.race(server, open_view, options, card)
