"""The plan of each case in cases/NAME.sql, kept in plans/NAME.txt so that a change to it shows."""

import re
from pathlib import Path

from .casefile import CASE_FILES, read_cases

FOLDER = Path(__file__).parent / "plans"


def recorded_plans() -> dict[str, list[str]]:
    """Plans by the full names of their cases. A case that is refused has none."""
    plans = {}
    for path in FOLDER.glob("*.txt"):
        parts = re.split(r"^-- case: (\S+)$", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for name, text in zip(parts[1::2], parts[2::2]):
            plans[f"{path.stem}/{name}"] = text.strip().splitlines()
    return plans


def record_plans(new: dict[str, list[str]]) -> None:
    """Cases that did not run keep their plans, and those that are gone lose them."""
    plans = {**recorded_plans(), **new}
    for path in FOLDER.glob("*.txt"):
        path.unlink()
    for path in CASE_FILES:
        if entries := ["\n".join([f"-- case: {case.name}", *plans[name], ""])
                       for name, case in read_cases([path]).items() if plans.get(name)]:
            (FOLDER / f"{path.stem}.txt").write_text("\n".join(entries), encoding="utf-8")
