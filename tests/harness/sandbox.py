"""Servers and proxies for the command-line tools, which have no fixtures to clean up for them."""

import contextlib
import signal
import sys
from typing import Iterator, Optional

from .postgres import Database, Postgres
from .program import Proxy


@contextlib.contextmanager
def throwaway_server(settings: Optional[dict[str, str]] = None) -> Iterator[Postgres]:
    """A server that is removed afterwards, also if this process is told to end."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    server = Postgres(settings)
    try:
        yield server
    finally:
        server.destroy()


@contextlib.contextmanager
def running_proxy(database: Database) -> Iterator[Proxy]:
    proxy = Proxy(database)
    try:
        yield proxy
    finally:
        proxy.stop()


def revive(proxy: Proxy) -> bool:
    """Starts a proxy again if it has died, so that one crash fails one case. True if it had."""
    if proxy.process and proxy.process.poll() is None:
        return False
    proxy.start()
    return True
