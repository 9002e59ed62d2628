"""Runs case files against the built program, on a throwaway server."""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

import psycopg

from harness.sandbox import revive, running_proxy, throwaway_server

from .casefile import CASE_FILES, SHORTFALLS, read_cases
from .checker import Failure, run_case
from .recorded import record_plans


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/conformance/run", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=CASE_FILES, metavar="FILE",
                        help="default: everything in tests/conformance/cases")
    parser.add_argument("--only", default="", metavar="REGEX", help="choose cases by name")
    parser.add_argument("--at-once", action="store_true",
                        help="write around the proxy, and refresh once after the last step")
    parser.add_argument("--mode", default="differential", choices=["differential", "immediate"])
    parser.add_argument("--capture", default="trigger", choices=["trigger", "proxy"])
    parser.add_argument("--disable", default="", metavar="PASSES",
                        help="switch these optimizer passes off, or 'all', and allow plainer plans")
    parser.add_argument("--record", action="store_true",
                        help="rewrite the recorded plans of the cases that pass")
    options = parser.parse_intermixed_args()
    if options.record and (options.disable or options.mode != "differential"
                           or options.capture != "trigger"):
        parser.error("plans are recorded with the default --mode, --capture and passes")
    cases = {name: case for name, case in read_cases(options.files).items()
             if re.search(options.only, name)}

    results, failed = {}, 0
    with throwaway_server() as server, running_proxy(server.create_database()) as proxy:
        writes_to = proxy.database if options.at_once else proxy
        for name, case in cases.items():
            if case.server > server.version:
                continue
            if options.disable:
                case = replace(case, disable=options.disable, allow=SHORTFALLS)
            try:
                results[name] = run_case(case, proxy, writes_to, options.at_once, options.mode,
                                         options.capture)
            except (Failure, psycopg.Error) as error:
                failed += 1
                print(f"FAIL {name}: {str(error)[:2000]}", flush=True)
            if revive(proxy):
                print(f"The proxy died:\n{proxy.log()[-4000:]}", flush=True)
    if options.record:
        record_plans({name: result.plan for name, result in results.items()})
    for kind in sorted(SHORTFALLS):
        if spare := [name for name, result in results.items()
                     if kind in cases[name].allow - result.shortfalls]:
            print(f"{len(spare)} allow '{kind}' and did not need it:", *spare)
    passed = len(results)
    print(f"{passed} passed, {failed} failed, {len(cases) - passed - failed} skipped")
    return 0 if passed and not failed else 1


sys.exit(main())
