"""A short run of every fuzzer, from a fixed seed."""

import subprocess
import sys
from pathlib import Path


def test_fuzzers_find_nothing():
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("run.py"), "-seed=1", "-runs=10000"],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    assert result.stdout.count("Done 10000 runs") == len(list(Path(__file__).parent.glob("*.c")))
