"""Ports, waiting, and running servers that refuse to be root."""

import os
import pwd
import random
import socket
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar

ROOT = Path(__file__).resolve().parents[2]

T = TypeVar("T")

_reservations: list[socket.socket] = []


def wait_until(condition: Callable[[], Optional[T]], timeout: float = 30, what: str = "") -> T:
    """Returns the first true value of condition(), or fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what or condition}; last saw {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)


def reserve_port() -> int:
    """A free port that no other test process will take, even while its server restarts.

    It lies below the range of outgoing connections, and an abstract socket marks it as taken.
    """
    for port in random.SystemRandom().sample(range(15000, 30000), 200):
        marker = socket.socket(socket.AF_UNIX)
        try:
            marker.bind(f"\0freshet-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            marker.close()
            continue
        _reservations.append(marker)
        return port
    raise RuntimeError("found no free port")


def unprivileged() -> dict[str, Any]:
    """Arguments for subprocess that run a program as someone other than root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(path: Path) -> Path:
    """Gives a file to the user that unprivileged() names."""
    if account := unprivileged():
        os.chown(path, account["user"], account["group"])
    return path


def server_directory() -> Path:
    """A new directory for an unprivileged server, short enough to hold a Unix socket."""
    return hand_over(Path(tempfile.mkdtemp(prefix="freshet-", dir="/tmp")))


def clean_environment() -> dict[str, str]:
    """This process's environment, without what would redirect libpq or configure Freshet."""
    return {name: value for name, value in os.environ.items()
            if not name.startswith(("PG", "FRESHET_"))}
