"""Mixes writers, migrations, kills and two proxies, and checks the stream tables throughout."""

import argparse

from harness.sandbox import throwaway_server

from .trial import run_trial

parser = argparse.ArgumentParser(prog="tests/chaos/run", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=200)
options = parser.parse_args()
with throwaway_server() as server:
    print(run_trial(server, options.seed, options.faults, print))
