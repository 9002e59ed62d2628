"""The processor time that a server has used."""

import os
from pathlib import Path

from harness import Postgres


def server_cpu_seconds(server: Postgres) -> float:
    """Of all its processes. The postmaster's figure includes those that have ended."""
    def ticks(pid: object) -> int:
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return 0
        return sum(map(int, fields[11:15]))

    assert server.process
    postmaster = server.process.pid
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
    return sum(map(ticks, [*children, postmaster])) / os.sysconf("SC_CLK_TCK")
