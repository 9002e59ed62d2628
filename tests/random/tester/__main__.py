"""Checks random queries against PostgreSQL, and writes each failure as a small case file."""

import argparse
import contextlib
import math
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Optional

from conformance.casefile import format_case
from harness import Database, Postgres, Proxy
from harness.sandbox import revive, throwaway_server

from .report import failure_report
from .runner import (QUERIES_PER_SEED, Outcome, check_trials, choose_trials, validate_trials,
                     with_twins)
from .trial import is_large

SETTINGS = {"jit": "off", "wal_level": "replica", "synchronous_commit": "off",
            "autovacuum": "off", "max_locks_per_transaction": "1024"}
SHRUNK_PER_ERROR = 3


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/random/run", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--count", type=int, default=1000,
                        help=f"how many queries; each seed gives {QUERIES_PER_SEED}")
    parser.add_argument("--jobs", type=int, default=2, help="seeds to run at once")
    parser.add_argument("--twins", type=float, default=0.25, metavar="SHARE",
                        help="of the queries, to run a second time with optimizer passes off")
    parser.add_argument("--allow-fallbacks", action="store_true",
                        help="count a plainer plan, and go on to check its rows")
    parser.add_argument("--output", type=Path, default=Path("build/random"), help="for case files")
    parser.add_argument("--max-failures", type=int, default=50,
                        help="stop after writing this many case files")
    parser.add_argument("--shrink-seconds", type=float, default=60, help="for each failure")
    parser.add_argument("--keep-partial", action="store_true",
                        help="also write the cases that had a partial refresh, in partial/")
    parser.add_argument("--validate", action="store_true",
                        help="check on PostgreSQL alone that each query has one right answer")
    return parser.parse_args()


def likeness(outcome: Outcome) -> str:
    """The same for failures that are probably the same fault."""
    lines = str(outcome.failure).splitlines()
    message = " ".join([lines[0], *(line for line in lines if line.startswith("DETAIL"))])
    if not re.search("failed with|fallback", outcome.failure.kind):
        return outcome.failure.kind
    return re.sub(r'"[^"]*"|\b\w*\d\w*\b(?!:)', "_", message)[:240]


class Campaign:
    """The seeds still to run, and the results so far. Jobs share it."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.seeds = iter(range(options.seed,
                                options.seed + math.ceil(options.count / QUERIES_PER_SEED)))
        self.totals: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.discards: Counter[str] = Counter()
        self.rules: Counter[str] = Counter()
        self.stopping = threading.Event()
        self.lock = threading.Lock()
        self.started = self.reported = time.monotonic()

    def _write(self, name: str, text: str) -> Path:
        path = self.options.output / f"{name}.sql"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def _count(self, seed: int, outcome: Outcome) -> bool:
        """True if it is a failure that deserves a case file."""
        with self.lock:
            if outcome.discarded:
                self.discards[re.sub(r'"[^"]*"', "_", outcome.discarded)] += 1
            elif outcome.passed and outcome.trial.disabled:
                self.totals.update(twins=1)
            elif outcome.passed:
                self.totals.update(outcome.shortfalls, passed=1, moved=outcome.moved)
                self.rules.update(rule + ", in a large table" * is_large(seed)
                                  for rule in outcome.rules)
            else:
                self.failures[likeness(outcome)] += 1
                seen = likeness(outcome) != outcome.failure.kind and (
                    self.failures[likeness(outcome)] > SHRUNK_PER_ERROR)
                if not seen and not self.stopping.is_set():
                    self.totals["written"] += 1
                    if self.totals["written"] >= self.options.max_failures:
                        self.stopping.set()
                    return True
            return False

    def _run_seed(self, seed: int, database: Database, proxy: Optional[Proxy]) -> None:
        outcomes = choose_trials(seed, database)
        for outcome in outcomes:
            outcome.trial = replace(outcome.trial, may_fall_back=self.options.allow_fallbacks)
        if proxy:
            outcomes = with_twins(outcomes, self.options.twins)
            check_trials(outcomes, proxy)
        else:
            validate_trials(outcomes, database)
        for outcome in outcomes:
            name = outcome.trial.name
            if self._count(seed, outcome):
                text = (failure_report(outcome, proxy, self.options.shrink_seconds)
                        if proxy else format_case(outcome.trial.case()))
                print(f"FAIL {self._write(name, text)}:",
                      str(outcome.failure).splitlines()[0][:200], flush=True)
            elif self.options.keep_partial and "partial" in outcome.shortfalls:
                self._write(f"partial/{name}", format_case(outcome.trial.case()))

    def work(self, server: Postgres) -> None:
        """Each seed has a new database: dropping that is far quicker than dropping its tables."""
        while not self.stopping.is_set() and (seed := next(self.seeds, None)) is not None:
            with contextlib.ExitStack() as stack:
                database = server.create_database()
                stack.callback(database.drop)
                proxy = None
                if not self.options.validate:
                    # Every refresh is manual, so the scheduler is kept out of this database.
                    proxy = Proxy(database, "--databases", "postgres")
                    stack.callback(proxy.stop)
                    stack.callback(revive, proxy)
                self._run_seed(seed, database, proxy)
            if time.monotonic() > self.reported + 30:
                self.reported = time.monotonic()
                print(f"seed {seed}, {self.reported - self.started:.0f} s: {self.tally()}",
                      flush=True)

    def tally(self) -> str:
        return (f"{self.totals['passed']} passed, {self.failures.total()} failed,"
                f" {self.discards.total()} skipped")

    def print_summary(self) -> None:
        for title, counts in (("Rule", self.rules), ("Skipped", self.discards),
                              ("Failed", self.failures)):
            for reason, count in counts.most_common():
                print(f"{title} {count:5}  {reason}")
        print(f"Of those that passed, {self.totals['moved']} had an answer that changed,"
              f" {self.totals['partial']} had a partial refresh, {self.totals['fallback']} had a"
              f" fallback, and {self.totals['twins']} also passed with passes off."
              f" It took {time.monotonic() - self.started:.0f} s.")
        print(self.tally())


def main() -> int:
    campaign = Campaign(parse_options())
    with throwaway_server(SETTINGS) as server, ThreadPoolExecutor() as pool:
        jobs = [pool.submit(campaign.work, server) for _ in range(campaign.options.jobs)]
        try:
            for job in jobs:
                job.result()
        finally:
            campaign.stopping.set()
            campaign.print_summary()
    return 0 if campaign.totals["passed"] and not campaign.failures else 1


sys.exit(main())
