"""Running the program's subcommands, and psql."""

import subprocess
import tempfile

import pytest

from harness import PROGRAM, program_environment, run_program, wait_until
from harness.program import SANITIZER_REPORT


@pytest.fixture
def freshet(database):
    """freshet(*arguments, role=..., status=...): a subcommand that must end with that status."""
    def run(*arguments, role="service", status=0):
        result = run_program(*arguments, "--upstream", database.dsn(role))
        assert result.returncode == status, result.stdout + result.stderr
        return result
    return run


@pytest.fixture
def psql(postgres):
    """psql(dsn, *arguments, status=...)"""
    def run(dsn, *arguments, status=0, **options):
        result = subprocess.run(
            [postgres.bin / "psql", "-X", dsn, *map(str, arguments)], capture_output=True,
            text=True, timeout=60, env=program_environment({"PGCLIENTENCODING": "UTF8"}), **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result
    return run


class Background:
    """A subcommand that is still running. Its output and errors go to one file."""

    def __init__(self, arguments, stdout):
        self.file = tempfile.NamedTemporaryFile("a+b")
        self.process = subprocess.Popen([PROGRAM, *arguments], stdout=stdout or self.file,
                                        stderr=self.file, env=program_environment())

    def output(self):
        with open(self.file.name, errors="replace") as file:
            return file.read()

    def wait_for(self, text, count=1):
        wait_until(lambda: self.output().count(text) >= count or self.process.poll() is not None,
                   what=text)
        assert self.output().count(text) >= count, self.output()

    def end(self, signal=None):
        """Returns the exit status."""
        if signal:
            self.process.send_signal(signal)
        status = self.process.wait(30)
        assert not SANITIZER_REPORT.search(self.output()), self.output()
        return status


@pytest.fixture
def background(database):
    started = []

    def start(*arguments, role="service", stdout=None):
        started.append(Background([*arguments, "--upstream", database.dsn(role)], stdout))
        return started[-1]

    yield start
    for command in started:
        command.process.kill()
        command.process.wait()
        print(command.output())
