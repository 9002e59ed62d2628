"""Compiles each file of a Meson build with another compiler, and keeps nothing.

    compile_with.py BUILD_DIRECTORY COMPILER [ARGUMENT...]
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KEPT = ("-I", "-D", "-W", "-std=")


def compiles(entry: dict[str, str], compiler: tuple[str, ...]) -> bool:
    flags = [flag for flag in shlex.split(entry["command"]) if flag.startswith(KEPT)]
    result = subprocess.run([*compiler, *flags, "-c", entry["file"], "-o", os.devnull],
                            cwd=entry["directory"], capture_output=True, text=True)
    sys.stderr.write(result.stdout + result.stderr)
    return result.returncode == 0


def main(build: str, *compiler: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: compiles(entry, compiler), entries))
    failed = [entry["file"] for entry, compiled in zip(entries, results) if not compiled]
    print(f"Compiled {len(entries) - len(failed)} of {len(entries)} files.")
    if failed:
        print("Failed:", *failed, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
