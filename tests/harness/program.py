"""The program under test."""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional

from .postgres import Database, Endpoint
from .support import ROOT, clean_environment, reserve_port, wait_until

PROGRAM = Path(os.environ.get("FRESHET_TEST_PROGRAM") or ROOT / "build" / "freshet").resolve()

# The optimizer's passes, as freshet.disabled_passes names them.
PASSES = sorted(set(re.findall(r"(?<!define )PASS\((\w+)\)",
                               (ROOT / "dvm/optimize/optimize.c").read_text())))

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def program_environment(more: Optional[dict[str, str]] = None) -> dict[str, str]:
    return {"UBSAN_OPTIONS": "print_stacktrace=1", **clean_environment(), **(more or {})}


def run_program(*arguments: Any,
                env: Optional[dict[str, str]] = None) -> subprocess.CompletedProcess[str]:
    """Runs the program to its end. The caller judges the exit status."""
    result = subprocess.run([PROGRAM, *map(str, arguments)], env=program_environment(env),
                            capture_output=True, text=True, errors="replace", timeout=60)
    assert result.returncode >= 0 and not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Proxy(Endpoint):
    """A running proxy in front of one database.

    Unless `flags` say otherwise it listens on a port of its own, has `service` as its service
    role, and schedules only that database. With all_databases it is given no --databases.
    """

    def __init__(self, database: Database, *flags: Any, env: Optional[dict[str, str]] = None,
                 port: Optional[int] = None, all_databases: bool = False,
                 program: Path = PROGRAM) -> None:
        super().__init__()
        self.program = program
        self.database = database
        self.port = port or reserve_port()
        defaults = {"--upstream": database.dsn("service"), "--listen": f"127.0.0.1:{self.port}"}
        if not all_databases:
            defaults["--databases"] = database.name
        self.arguments = [str(flag) for flag in flags]
        for flag, value in defaults.items():
            if flag not in self.arguments:
                self.arguments += [flag, value]
        self.env = env
        self.process: Optional[subprocess.Popen[bytes]] = None
        self._log = tempfile.TemporaryFile("a+b")
        self.start()

    def start(self) -> None:
        """Starts it again, on the same port, after stop() or kill()."""
        seen = len(self.log())
        process = subprocess.Popen([self.program, *self.arguments], stdout=self._log,
                                   stderr=self._log, env=program_environment(self.env))
        self.process = process
        wait_until(lambda: "listening on" in self.log()[seen:] or process.poll() is not None,
                   what="the proxy to listen")
        if process.poll() is not None:
            self.process = None
            raise AssertionError(f"the proxy exited with {process.returncode}:\n{self.log()}")

    def log(self) -> str:
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait_for_log(self, text: str) -> None:
        wait_until(lambda: text in self.log(), what=f"{text!r} in the log")

    def dsn(self, role: str = "app", **more: Any) -> str:
        return self.database.dsn(role, **{"port": self.port, **more})

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def wait(self) -> None:
        """Waits for it to exit, and fails unless it does so cleanly."""
        assert self.process
        try:
            status = self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"the proxy did not exit:\n{self.log()}") from None
        self.process = None
        assert status == 0, f"the proxy exited with {status}:\n{self.log()}"
        assert not SANITIZER_REPORT.search(self.log()), self.log()

    def stop(self) -> None:
        """Stops it without draining, and fails unless it exits cleanly."""
        self.close_connections()
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.wait()

    def kill(self) -> None:
        """SIGKILL."""
        assert self.process and self.process.poll() is None, f"the proxy had died:\n{self.log()}"
        self.process.kill()
        self.process.wait()
        self.process = None
        assert not SANITIZER_REPORT.search(self.log()), self.log()
