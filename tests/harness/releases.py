"""Earlier releases of the program, built from the repository's history."""

import fcntl
import subprocess
from pathlib import Path

from .program import PROGRAM
from .support import ROOT

FORMATS = {1: "28bda61"}  # the commit that was released with each catalog format


def has_history() -> bool:
    return not subprocess.run(["git", "-C", ROOT, "cat-file", "-e", FORMATS[1]],
                              capture_output=True).returncode


def released_program(catalog_format: int) -> Path:
    """It is built once, beside the program under test."""
    folder = PROGRAM.parent / f"format-{catalog_format}"
    folder.mkdir(exist_ok=True)
    program = folder / "build" / "freshet"
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            source = subprocess.check_output(["git", "archive", FORMATS[catalog_format]], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=source, cwd=folder, check=True)
            for step in (["meson", "setup", "--buildtype=plain", "build"],
                         ["meson", "compile", "-C", "build", "./freshet:executable"]):
                subprocess.run(step, cwd=folder, check=True, capture_output=True)
    return program
