"""What a run can be told, with the sizes of a full and of a quick one."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

from display import print_paragraph, progress
from harness import ROOT, Postgres
from harness.sandbox import throwaway_server


@dataclass(frozen=True)
class Options:
    shapes: Sequence[str] = ()  # none means each section's own
    rows: int = 1_000_000
    changed: int = 100
    percents: Sequence[float] = (1, 10, 30, 100)
    mode: str = "auto"
    scale: float = 1
    tpch_updates: bool = False
    rounds: int = 7
    sweep_rounds: int = 3
    samples: int = 200
    pgbench_scale: int = 10
    clients: int = 4
    seconds: int = 2
    bulk_rows: int = 200_000
    copy_rows: int = 5_000_000
    idle: int = 500
    idle_seconds: int = 60
    tables: int = 2000
    partitions: int = 1000
    refreshes: int = 4000
    chart: Path = ROOT / "build" / "speedup.svg"
    peers_chart: Path = ROOT / "build" / "peers.svg"
    settings: Sequence[str] = ()

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.shapes or name in self.shapes]

    @contextlib.contextmanager
    def server(self, settings: dict[str, str]) -> Iterator[Postgres]:
        """A section's own server. The command line overrides its settings."""
        progress("starting a server")
        overrides = dict(setting.partition("=")[::2] for setting in self.settings)
        with throwaway_server({**settings, **overrides}) as server:
            print_paragraph(f"PostgreSQL {server.version}, fsync {server.settings['fsync']}.")
            yield server


QUICK: dict[str, Any] = {
    "rows": 20_000, "scale": 0.01, "rounds": 3, "sweep_rounds": 1, "samples": 50,
    "pgbench_scale": 1, "seconds": 1, "bulk_rows": 20_000, "copy_rows": 200_000, "idle": 20,
    "idle_seconds": 5, "tables": 50, "partitions": 50, "refreshes": 200}
