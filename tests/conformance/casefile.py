"""The text form of cases."""

import re
from dataclasses import dataclass, field
from pathlib import Path

CASE_FILES = sorted((Path(__file__).parent / "cases").glob("*.sql"))
OLDEST_SERVER = 14
EXPECTATIONS = ("differential", "any", "refused")

MARKER = re.compile(r"-- (?P<word>case|server|expect|query|step)(: *(?P<value>\S+))? *")


@dataclass
class Step:
    sql: str = ""
    may_recompute: bool = False


@dataclass
class Case:
    name: str
    setup: str = ""
    query: str = ""
    steps: list[Step] = field(default_factory=list)
    server: int = OLDEST_SERVER
    expect: str = "differential"


def sections(text: str) -> list[tuple[str, str, str]]:
    """Each marker's word and value, with the text that follows it."""
    found = []
    for line in text.split("\n"):
        if marker := MARKER.fullmatch(line):
            found.append((marker["word"], marker["value"] or "", []))
        elif found:
            found[-1][2].append(line)
    return [(word, value, "\n".join(lines).strip()) for word, value, lines in found]


def parse_cases(text: str) -> list[Case]:
    cases = []
    for word, value, body in sections(text):
        if word == "case" and value:
            cases.append(Case(value, setup=body))
        elif not cases:
            raise ValueError(f"'-- {word}' comes before the first named case")
        elif word == "query":
            cases[-1].query = body.rstrip(";")
        elif word == "step" and value in ("", "recompute"):
            cases[-1].steps.append(Step(body, may_recompute=bool(value)))
        elif word == "server" or (word == "expect" and value in EXPECTATIONS):
            setattr(cases[-1], word, int(value) if word == "server" else value)
            cases[-1].setup = f"{cases[-1].setup}\n{body}".strip()
        else:
            raise ValueError(f"case {cases[-1].name}: cannot read '-- {word}: {value}'")
    for case in cases:
        if not case.query:
            raise ValueError(f"case {case.name} has no query")
    return cases


def read_cases(paths: list[Path]) -> dict[str, Case]:
    """Cases by their full names, such as `outer_joins/partner_arrives`."""
    cases = {}
    for path in paths:
        for case in parse_cases(path.read_text(encoding="utf-8")):
            if cases.setdefault(f"{path.stem}/{case.name}", case) is not case:
                raise ValueError(f"{path} has two cases named {case.name}")
    return cases


def format_case(case: Case) -> str:
    lines = [f"-- case: {case.name}"]
    if case.server != OLDEST_SERVER:
        lines.append(f"-- server: {case.server}")
    if case.expect != "differential":
        lines.append(f"-- expect: {case.expect}")
    lines += [case.setup, "-- query", f"{case.query};"]
    for step in case.steps:
        lines += ["-- step: recompute" if step.may_recompute else "-- step", step.sql]
    return "\n".join(lines) + "\n"
