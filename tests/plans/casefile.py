"""The cases in cases/PASS.txt, and the program that runs a pass."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.program import PROGRAM

CASE_FILES = sorted((Path(__file__).parent / "cases").glob("*.txt"))
CASE = re.compile(r"-- case: (?P<name>\S+)\n(-- after: (?P<after>.*)\n)?(-- .*\n)*"
                  r"(?P<plan>Result.*\n([ @].*\n)+)"
                  r"-- (unchanged\n|gives\n(?P<gives>([AR @].*\n)*))\n*")


def optimize(plan: str, *passes: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([PROGRAM.parent / "tests/plans/optimize_plan", plan, *passes],
                          capture_output=True, text=True, timeout=60)


def plan_in(output: str) -> str:
    return re.sub(r"^(Asks|Relies on) .*\n", "", output, flags=re.MULTILINE)


def optimized(plan: str, *passes: str) -> str:
    result = optimize(plan, *passes)
    assert result.returncode == 0, f"{result.stderr}in:\n{plan}"
    return result.stdout


@dataclass
class Case:
    subject: str  # the pass
    text: re.Match[str]

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.text['name']}"

    @property
    def fires(self) -> bool:
        return self.text["gives"] is not None

    def run(self, *passes: str) -> str:
        return optimized(self.text["plan"], *(self.text["after"] or "").split(), *passes)


def read_cases(path: Path) -> list[Case]:
    text = path.read_text()
    if unread := CASE.sub("", text):
        raise ValueError(f"{path}: cannot read {unread[:200]!r}")
    return [Case(path.stem, match) for match in CASE.finditer(text)]
