#!/usr/bin/python3
"""Builds the libFuzzer targets with ASan and UBSan, and runs each in turn from its seeds.

    tests/fuzz/run.py -max_total_time=600 [TARGET]...

Arguments that start with - go to libFuzzer. An input that fails is left in build-fuzz/.
"""

import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from fuzz.seeds import SEEDS  # noqa: E402
from harness import ROOT  # noqa: E402

BUILD = ROOT / "build-fuzz"
PROGRAMS = BUILD / "tests" / "fuzz"


def build(targets: list[str]) -> None:
    BUILD.mkdir(exist_ok=True)
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (BUILD / "build.ninja").exists():
            subprocess.run(["meson", "setup", BUILD, ROOT, "-Dfuzzers=true", "-Doptimization=1",
                            "-Db_sanitize=address,undefined", "-Db_lundef=false"],
                           env={**os.environ, "CC": "clang"}, check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["ninja", "--quiet", "-C", BUILD,
                        *(f"tests/fuzz/fuzz_{target}" for target in targets)], check=True)


def fuzz(target: str, options: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_bytes(seed)
        result = subprocess.run(
            [PROGRAMS / f"fuzz_{target}", "-timeout=20", f"-artifact_prefix={BUILD}/{target}-",
             *options, corpus], stderr=subprocess.PIPE, text=True, errors="replace")
    lines = result.stderr.splitlines()
    print(f"{target}:", "\n".join(lines[-80:] if result.returncode else lines[-1:]), flush=True)
    return result.returncode == 0


def main() -> None:
    options = [argument for argument in sys.argv[1:] if argument.startswith("-")]
    targets = [argument for argument in sys.argv[1:] if argument not in options] or list(SEEDS)
    if not options or set(options) & {"-h", "--help"} or set(targets) - set(SEEDS):
        sys.exit(f"{__doc__}\nThe targets are {', '.join(SEEDS)}.")
    build(targets)
    sys.exit(0 if all([fuzz(target, options) for target in targets]) else 1)


if __name__ == "__main__":
    main()
