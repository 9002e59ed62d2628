"""The text form of cases."""

import re
from dataclasses import dataclass, field
from pathlib import Path

CASE_FILES = sorted((Path(__file__).parent / "cases").glob("*.sql"))
OLDEST_SERVER = 14
EXPECTATIONS = ("differential", "any", "refused")
# Ways to be right and slow, which fail a case unless it allows them.
SHORTFALLS = frozenset({"partial", "fallback", "bypass"})

MARKER = re.compile(r"-- (?P<word>case|server|expect|allow|disable|query|step)"
                    r"(: *(?P<value>\S+(, \S+)*))? *")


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
    allow: frozenset[str] = frozenset()
    disable: str = ""  # optimizer passes, as freshet.disabled_passes takes them


def sections(text: str) -> list[tuple[str, str, str]]:
    """Each marker's word and value, with the text that follows it."""
    found = []
    for line in text.split("\n"):
        if marker := MARKER.fullmatch(line):
            found.append((marker["word"], marker["value"] or "", []))
        elif found:
            found[-1][2].append(line)
    return [(word, value, "\n".join(lines).strip()) for word, value, lines in found]


def _attribute(word: str, value: str) -> object:
    """What a line in a case's head sets, or None if it is malformed."""
    if word == "allow":
        listed = frozenset(value.split(", "))
        return listed if listed <= SHORTFALLS else None
    if word == "server":
        return int(value)
    return value if word == "disable" or (word == "expect" and value in EXPECTATIONS) else None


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
        elif attribute := _attribute(word, value):
            setattr(cases[-1], word, attribute)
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
    if case.allow:
        lines.append(f"-- allow: {', '.join(sorted(case.allow))}")
    if case.disable:
        lines.append(f"-- disable: {case.disable}")
    lines += [case.setup, "-- query", f"{case.query};"]
    for step in case.steps:
        lines += ["-- step: recompute" if step.may_recompute else "-- step", step.sql]
    return "\n".join(lines) + "\n"
