"""Throwaway servers and proxies for tests and benchmarks. Everything listens on loopback."""

from .postgres import PASSWORD, Database, Postgres
from .program import PROGRAM, Proxy, program_environment, run_program
from .support import ROOT, reserve_port, wait_until

__all__ = [
    "PASSWORD", "PROGRAM", "ROOT", "Database", "Postgres", "Proxy",
    "program_environment", "reserve_port", "run_program", "wait_until",
]
