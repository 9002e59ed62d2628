"""One run. The seed fixes the faults and each writer's transactions, not how they interleave."""

import collections
import concurrent.futures
import contextlib
import os
import random
import signal
import threading
import time

import psycopg

from conformance.answers import difference, fetch_answer
from harness import Proxy, wait_until

from . import world

# What PostgreSQL itself does to writers that meet each other, a migration or a crash.
TOLERATED = ("40001", "40P01", "57P01", "57P02", "57P03", "08006")
RECENT = """SELECT string_agg(h::text, E'\\n') FROM
            (SELECT * FROM freshet.refresh_history ORDER BY started_at DESC LIMIT 20) h"""


def connect(endpoint, role="app"):
    def attempt():
        with contextlib.suppress(psycopg.OperationalError):
            return psycopg.connect(endpoint.dsn(role), autocommit=True, prepare_threshold=3)
    return wait_until(attempt, what="a connection")


class Trial:
    def __init__(self, server, stack, seed):
        self.server = server
        self.database = server.create_database()
        self.proxies = [Proxy(self.database, "--compare-interval", "2", "--max-backlog", "20000",
                              "--log-durability", durability)
                        for durability in ("logged", "unlogged")]
        for proxy in self.proxies:
            stack.callback(proxy.stop)
        self.seed = seed
        self.random = random.Random(seed)
        self.tally = collections.Counter()
        self.ending = threading.Event()
        self.execute(self.database, world.SERVER, "postgres")
        self.execute(self.database, world.SCHEMA)
        for name, (options, query) in world.TABLES.items():
            self.execute(self.random.choice(self.proxies),
                         f"CREATE STREAM TABLE {name} {options and f'WITH ({options})'} AS {query}")
        self.execute(self.database, world.CONSTRAINTS)

    def execute(self, endpoint, statement, role="app"):
        """A migration can lose a deadlock to the application, as it could with no stream table."""
        for _ in range(20):
            with contextlib.suppress(psycopg.errors.DeadlockDetected), \
                    connect(endpoint, role) as connection:
                cursor = connection.execute(statement)
                return cursor.fetchall() if cursor.description else None
        raise AssertionError(f"{statement} keeps deadlocking")

    def repeat(self, endpoint, work):
        while not self.ending.is_set():
            try:
                with connect(endpoint) as connection:
                    while not self.ending.wait(0.005):
                        work(connection)
            except psycopg.Error as error:
                if error.sqlstate and error.sqlstate not in TOLERATED:
                    raise

    def write(self, number):
        own = random.Random(f"{self.seed} {number}")

        def work(connection):
            isolation = own.choice(
                ["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
            ending = own.choice(["COMMIT"] * 8 + ["ROLLBACK", f"PREPARE TRANSACTION 'w{number}'"])
            # To a snapshot from before it, a rewritten table looks empty. So the lock comes first.
            for statement in [f"BEGIN ISOLATION LEVEL {isolation};"
                              " LOCK accounts IN ACCESS SHARE MODE",
                              *world.transaction(own), ending]:
                connection.execute(statement)
            if "PREPARE" in ending:
                connection.execute(f"COMMIT PREPARED 'w{number}'")
            self.tally["commits"] += ending != "ROLLBACK"

        def resume(connection):
            if connection not in resumed:
                with contextlib.suppress(psycopg.errors.UndefinedObject,
                                         psycopg.errors.ObjectNotInPrerequisiteState):
                    connection.execute(f"COMMIT PREPARED 'w{number}'")
                connection.execute(world.SESSION)
                resumed[:] = [connection]
            with contextlib.suppress(psycopg.errors.DuplicateObject):
                work(connection)
            if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                connection.execute("ROLLBACK")

        resumed = []
        self.repeat([*self.proxies, self.database][number % 3], resume)

    def read(self):
        def work(connection):
            for name in world.ALWAYS_ZERO:
                (total, history), = connection.execute(
                    f"SELECT *, CASE WHEN total <> 0 THEN ({RECENT}) END FROM {name}")
                assert total == 0, f"{name} is {total} after\n{history}"
            assert connection.execute("SELECT count(*) FROM badges").fetchone() == (world.BADGES,)
            self.tally["reads"] += 1
        self.repeat(self.database, work)

    def read_from_a_pool(self):
        """A read on another connection has the write, or says that it may not."""
        proxy = self.random.choice(self.proxies)
        with connect(proxy) as writer, connect(proxy) as reader:
            warnings = []
            reader.add_notice_handler(warnings.append)
            writer.execute("INSERT INTO visits VALUES (1)")
            (missing,) = reader.execute(
                "SELECT (SELECT count(*) FROM visits) - count FROM visited").fetchone()
            assert not missing or warnings
            self.tally["pooled reads"] += not warnings

    def finish_prepared(self):
        """A writer whose connection was lost may be waiting for the locks of its own."""
        for (name,) in self.execute(self.database, "SELECT gid FROM pg_prepared_xacts"
                                    " WHERE prepared < now() - interval '2 seconds'"):
            with contextlib.suppress(psycopg.Error):
                self.execute(self.database, f"COMMIT PREPARED '{name}'")

    def kill_proxy(self):
        proxy = self.random.choice(self.proxies)
        proxy.kill()
        proxy.start()

    def kill_backend(self):
        seen = self.server.log().count("ready to accept")
        with connect(self.database, "postgres") as admin:
            pids = admin.execute(
                "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
                " ORDER BY state = 'active' AND pid <> pg_backend_pid() DESC").fetchall()
            with contextlib.suppress(ProcessLookupError):
                os.kill(pids[0][0], signal.SIGKILL)
                wait_until(lambda: self.server.log().count("ready to accept") > seen)

    def kill_server(self):
        self.server.kill()
        self.server.start()

    def end_refreshes(self):
        with connect(self.database, "postgres") as admin:
            admin.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'service'")

    def overfill_log(self):
        for proxy in self.proxies:
            proxy.kill()
        for _ in range(3):
            self.execute(self.database, "INSERT INTO scratch SELECT generate_series(1, 30000);"
                                        " DELETE FROM scratch WHERE n > 99")
        for proxy in self.proxies:
            proxy.start()

    def interrupt_detach(self):
        with connect(self.database) as reader, connect(self.database) as migrator:
            reader.execute("BEGIN; SELECT FROM ticks LIMIT 0")
            migrator.execute("SET statement_timeout = '1s'")
            with contextlib.suppress(psycopg.errors.QueryCanceled):
                migrator.execute("ALTER TABLE ticks DETACH PARTITION ticks_late CONCURRENTLY")
        self.finish_prepared()
        self.verify()
        pending = self.execute(self.database, "SELECT 1 FROM pg_inherits WHERE inhdetachpending")
        self.execute(self.database,
                     "ALTER TABLE ticks DETACH PARTITION ticks_late" + " FINALIZE" * len(pending))
        self.execute(self.database,
                     "ALTER TABLE ticks ATTACH PARTITION ticks_late FOR VALUES IN (2)")

    def drop_role(self):
        proxy = self.random.choice(self.proxies)
        self.server.create_role("guest", "ROLE service")
        self.execute(self.database, "GRANT CREATE ON SCHEMA public TO guest;"
                                    " GRANT SELECT, TRIGGER ON accounts TO guest", "postgres")
        self.execute(proxy, "CREATE STREAM TABLE passing AS SELECT sum(balance) FROM accounts",
                     "guest")
        self.execute(proxy, "DROP OWNED BY guest; DROP ROLE guest", "postgres")

    def strike(self):
        kind = self.random.choice(["kill", "kill", "migration", "migration", "statement",
                                   "administration", "situation"])
        methods = {"kill": [self.kill_proxy, self.kill_proxy, self.kill_backend, self.kill_server,
                            self.end_refreshes],
                   "situation": [self.overfill_log, self.interrupt_detach, self.drop_role]}
        if kind in methods:
            fault = self.random.choice(methods[kind])
            fault()
            return fault.__name__
        steps = self.random.choice({"migration": world.MIGRATIONS, "statement": world.STATEMENTS,
                                    "administration": world.ADMINISTRATION}[kind])
        for step in steps:
            endpoints = self.proxies + [self.database] * 2 * (kind != "statement")
            self.execute(self.random.choice(endpoints), step,
                         "postgres" if kind == "administration" else "app")
            time.sleep(self.random.random() / 10)
        return " ".join(steps[0].split())

    def verify(self):
        """Refreshing by deltas keeps any error that a table or its state has."""
        with connect(self.random.choice(self.proxies)) as connection:
            for name in world.TABLES:
                for _ in range(20):
                    with contextlib.suppress(psycopg.errors.DeadlockDetected):
                        verdict = connection.execute(f"VERIFY STREAM TABLE {name}").fetchone()
                        break
                assert verdict[0] == "equal", (name, verdict)
            self.tally["differential checks"] += connection.execute(
                "SELECT count(*) FROM freshet.stream_tables"
                " WHERE last_action <> 'full'").fetchone()[0]

    def settle(self):
        """With the writers gone, the scheduler alone must bring every table up to date."""
        with connect(self.database) as connection:
            for name, (options, query) in world.TABLES.items():
                wait_until(lambda: "manual" in options or not difference(
                    fetch_answer(connection, f"TABLE {name}"),
                    fetch_answer(connection, query)), what=name)
            wait_until(lambda: not connection.execute(
                "SELECT FROM freshet.health WHERE severity = 'error'").rowcount, what="health")


def run_trial(server, seed, faults, report):
    """Raises if a promise was broken, and otherwise returns counts of what was done."""
    with contextlib.ExitStack() as stack:
        trial, start = Trial(server, stack, seed), time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(5) as pool:
            threads = [pool.submit(trial.write, number) for number in range(4)]
            threads.append(pool.submit(trial.read))
            try:
                for number in range(1, faults + 1):
                    report(f"{number}: {trial.strike()[:80]}, {time.monotonic() - start:.0f} s in")
                    time.sleep(trial.random.random() / 2)
                    trial.finish_prepared()
                    trial.verify()
                    trial.read_from_a_pool()
                    for thread in threads:
                        assert not thread.done() or thread.result()
                    trial.tally["faults"] += 1
            finally:
                trial.ending.set()
        trial.settle()
        return dict(trial.tally)
