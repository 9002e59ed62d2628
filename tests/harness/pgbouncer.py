"""A throwaway PgBouncer."""

import os
import shutil
import subprocess
from typing import Any

from .postgres import PASSWORD, Database, Endpoint
from .support import reserve_port, server_directory, unprivileged, wait_until


class PgBouncer(Endpoint):
    """Pools connections to whatever listens on `upstream_port`. Use it in a with statement."""

    def __init__(self, database: Database, upstream_port: int, **settings: Any) -> None:
        super().__init__()
        self.database = database
        self.port = reserve_port()
        self.directory = server_directory()
        (self.directory / "users").write_text(f'"app" "{PASSWORD}"\n"service" "{PASSWORD}"\n')
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "",
                    "auth_type": "scram-sha-256", "auth_file": "users", **settings}
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={upstream_port}\n[pgbouncer]\n"
            + "".join(f"{name} = {value}\n" for name, value in settings.items()))
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "pgbouncer is not installed"
        with open(self.directory / "log", "wb") as log:
            self.process = subprocess.Popen([program, "pgbouncer.ini"], cwd=self.directory,
                                            stdout=log, stderr=log, **unprivileged())
        wait_until(self._is_ready, what="PgBouncer to start")

    def _is_ready(self) -> bool:
        log = (self.directory / "log").read_text()
        assert self.process.poll() is None, f"PgBouncer exited:\n{log}"
        return "process up" in log

    def dsn(self, role: str = "app", **more: Any) -> str:
        return self.database.dsn(role, **{"port": self.port, **more})

    def __enter__(self) -> "PgBouncer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close_connections()
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.directory)
