"""A throwaway PostgreSQL server, and databases in it."""

import base64
import functools
import hashlib
import hmac
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, Optional

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from .support import (clean_environment, hand_over, reserve_port, server_directory, unprivileged,
                      wait_until)

PASSWORD = "throwaway-secret"  # of every role
SUPERUSER = "postgres"

SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "fsync": "off",
    "full_page_writes": "off",
    "shared_buffers": "64MB",
    "password_encryption": "scram-sha-256",
    "wal_level": "logical",
    "max_prepared_transactions": "10",
    "timezone": "UTC",
}

HBA = """
local all         all              scram-sha-256
host  all         all 127.0.0.1/32 scram-sha-256
host  replication all 127.0.0.1/32 scram-sha-256
"""

Connection = psycopg.Connection[Any]


@functools.cache
def bin_directory() -> Path:
    return Path(os.environ.get("FRESHET_TEST_PG_BIN")
                or subprocess.check_output(["pg_config", "--bindir"], text=True).strip())


def scram_secret(iterations: int = 16) -> str:
    """PASSWORD as the server stores it. With the usual 4,096 iterations, logins slow the suite."""
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), salt, iterations)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    return "SCRAM-SHA-256${}:{}${}:{}".format(
        iterations, *(base64.b64encode(part).decode() for part in (salt, stored_key, server_key)))


class Postgres:
    """A running server with two ordinary roles: `app`, and `service`, which is a member of it."""

    def __init__(self, settings: Optional[dict[str, str]] = None, hba: str = HBA,
                 standby_of: Optional[str] = None, binaries: Optional[Path] = None,
                 bare: bool = False) -> None:
        """With `standby_of`, a superuser's connection string, it is that server's standby.

        A `bare` one has no roles, as pg_upgrade wants of its target.
        """
        self.bin = binaries or bin_directory()
        self.directory = server_directory()  # also holds the Unix socket
        self.data = self.directory / "data"
        self.port = reserve_port()
        self.settings = {**SETTINGS, **(settings or {})}  # read again by each start()
        self.process: Optional[subprocess.Popen[bytes]] = None
        self._numbers = itertools.count(1)
        try:
            if standby_of:
                self._run("pg_basebackup", "-d", standby_of, "-R", "-c", "fast")
            else:
                self._initialise(hba)
            self.start()
            with self.connect() as admin:
                self.version = admin.info.server_version // 10000
            if not standby_of and not bare:
                self.create_role("app")
                self.create_role("service", "IN ROLE app")
        except BaseException:
            self.destroy()
            raise

    def _run(self, program: str, *arguments: Any) -> None:
        subprocess.run([self.bin / program, "-D", self.data, "--no-sync", *arguments], check=True,
                       stdout=subprocess.DEVNULL, cwd=self.directory, env=clean_environment(),
                       **unprivileged())

    def _initialise(self, hba: str) -> None:
        password_file = self.directory / "password"
        password_file.write_text(scram_secret())
        self._run("initdb", "-U", SUPERUSER, "-E", "UTF8", "--locale=C.UTF-8", "--data-checksums",
                  "-A", "scram-sha-256", "--pwfile", hand_over(password_file))
        (self.data / "pg_hba.conf").write_text(hba)

    def start(self) -> None:
        settings = {**self.settings, "port": self.port, "unix_socket_directories": self.directory}
        options = [f"--{name}={value}" for name, value in settings.items()]
        with open(self.directory / "log", "ab") as log:
            self.process = subprocess.Popen(
                [self.bin / "postgres", "-D", self.data, *options], stdout=log, stderr=log,
                cwd=self.directory, env=clean_environment(), **unprivileged())
        wait_until(self._is_ready, timeout=60, what="PostgreSQL to start")

    def _is_ready(self) -> bool:
        assert self.process and self.process.poll() is None, f"PostgreSQL exited:\n{self.log()}"
        try:
            lines = (self.data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return lines[:1] == [str(self.process.pid)] and lines[-1] in ("ready", "standby")

    def _end(self, how: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)
            self.process = None

    def stop(self) -> None:
        """A fast shutdown."""
        self._end(signal.SIGINT)

    def kill(self) -> None:
        """Every process exits at once with no checkpoint, so the next start recovers a crash."""
        self._end(signal.SIGQUIT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def destroy(self) -> None:
        self.kill()
        shutil.rmtree(self.directory)

    def tool(self, program: str, *arguments: Any, **options: Any) -> str:
        """Runs one of this release's client programs, which must succeed. Returns its output."""
        result = subprocess.run([self.bin / program, *map(str, arguments)], capture_output=True,
                                text=True, env=clean_environment(), timeout=120, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    def dsn(self, role: str = SUPERUSER, dbname: str = "postgres", **more: Any) -> str:
        return make_conninfo(f"host=127.0.0.1 port={self.port} password={PASSWORD}",
                             **{"user": role, "dbname": dbname, **more})

    def connect(self, role: str = SUPERUSER, dbname: str = "postgres") -> Connection:
        return psycopg.connect(self.dsn(role, dbname), autocommit=True)

    def create_role(self, name: str, attributes: str = "") -> None:
        with self.connect() as admin:
            admin.execute(sql.SQL("CREATE ROLE {} LOGIN PASSWORD {} {}").format(
                sql.Identifier(name), sql.Literal(scram_secret()), sql.SQL(attributes)))

    def create_database(self, options: str = "") -> "Database":
        """A database in which `app` may create tables and schemas, and `service` schemas."""
        name = f"test_{next(self._numbers)}"
        with self.connect() as admin:
            admin.execute(f"CREATE DATABASE {name} {options}")
        with self.connect(dbname=name) as admin:
            admin.execute(f"GRANT CREATE ON DATABASE {name} TO app, service;"
                          "REVOKE CREATE ON SCHEMA public FROM PUBLIC;"
                          "GRANT CREATE ON SCHEMA public TO app")
        return Database(self, name)


class Endpoint:
    """A way into one database. It remembers its connections, to close them."""

    def __init__(self) -> None:
        self._connections: list[Connection] = []

    def dsn(self, role: str = "app", **more: Any) -> str:
        raise NotImplementedError

    def connect(self, role: str = "app", autocommit: bool = True, **more: Any) -> Connection:
        connection = psycopg.connect(self.dsn(role, **more), autocommit=autocommit)
        self._connections.append(connection)
        return connection

    def close_connections(self) -> None:
        while self._connections:
            self._connections.pop().close()


class Database(Endpoint):
    """One database, reached directly."""

    def __init__(self, postgres: Postgres, name: str) -> None:
        super().__init__()
        self.postgres = postgres
        self.name = name

    def dsn(self, role: str = "app", **more: Any) -> str:
        return self.postgres.dsn(role, **{"dbname": self.name, **more})

    def drop(self) -> None:
        self.close_connections()
        if not self.postgres.process:
            self.postgres.start()
        with self.postgres.connect(dbname=self.name) as admin:
            prepared = "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()"
            for (gid,) in admin.execute(prepared).fetchall():
                admin.execute(sql.SQL("ROLLBACK PREPARED {}").format(sql.Literal(gid)))
        with self.postgres.connect() as admin:
            admin.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
