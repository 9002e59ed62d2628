"""Folders depend on each other in one direction, as docs/architecture.md and docs/proxy.md say."""

import graphlib
import re
from pathlib import PurePath

import pytest

from harness import ROOT

# Each folder may include from those beside it, and from whatever they may include.
USES = {
    "base": [],
    "conf": ["base"],
    "protocol": ["base"],
    "dvm/db": ["base"],
    "dvm/sql": ["dvm/db"],
    "dvm/ir": ["dvm/sql"],
    "dvm/bind": ["dvm/ir"],
    "dvm/optimize": ["dvm/ir"],
    "dvm/lower": ["dvm/ir"],
    "dvm/codegen": ["dvm/lower"],
    "dvm/capture": ["dvm/db"],
    "dvm/catalog": ["dvm/db"],
    "dvm/compile": ["dvm/bind", "dvm/optimize", "dvm/codegen", "dvm/capture", "dvm/catalog"],
    "dvm/commands": ["dvm/compile"],
    "dvm/freshness": ["dvm/db"],
    "dvm/refresh": ["dvm/commands", "dvm/freshness"],
    "proxy/net": ["conf", "protocol"],
    "proxy/dml": ["conf", "protocol", "dvm/refresh"],
    "proxy/session": ["proxy/net", "proxy/dml"],
    "proxy/login": ["proxy/session"],
    "proxy/statements": ["proxy/session"],
    "proxy/metrics": ["proxy/session"],
    "proxy": ["proxy/login", "proxy/statements", "proxy/metrics"],
    "cli": ["proxy"],
}
TOP_FOLDERS = sorted({folder.split("/")[0] for folder in USES})


def reach(folder):
    return {folder}.union(*map(reach, USES[folder]))


def test_includes_go_one_way():
    sources = [path.relative_to(ROOT)
               for top in TOP_FOLDERS for path in (ROOT / top).rglob("*.[ch]")]
    assert {str(source.parent) for source in sources} == set(USES)
    assert not [
        f"{source} includes {header}" for source in sources
        for header in re.findall(r'^#include "(.*)"', (ROOT / source).read_text(), re.MULTILINE)
        if PurePath(header).name != "embedded.h"  # the build makes it from the .sql files
        and str(PurePath(header).parent) not in reach(str(source.parent))]


def calls_among(sources):
    """For each file, the others whose functions it names. A definition starts its own line."""
    code = {source.name: re.sub(r"""/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])'""", "",
                                source.read_text(), flags=re.DOTALL) for source in sources}
    homes = {function: name for name, text in code.items()
             for function in re.findall(r"^(?!static)\w.*\n(\w+)\(", text, re.MULTILINE)}
    return {name: {homes[word] for word in re.findall(r"(?<![.>\w])\w+", text) if word in homes}
            - {name} for name, text in code.items()}


@pytest.mark.parametrize("folder", ["ir", "bind", "optimize", "lower", "codegen", "compile"])
def test_files_of_a_compiler_phase_call_one_way(folder):
    calls = calls_among((ROOT / "dvm" / folder).glob("*.c"))
    assert any(calls.values())
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as cycle:
        pytest.fail(" calls ".join(reversed(cycle.args[1])))


def test_clang_tidy_sees_the_headers_of_every_folder():
    pattern = re.search(r"HeaderFilterRegex: '(.*)'", (ROOT / ".clang-tidy").read_text())[1]
    assert not [top for top in TOP_FOLDERS if not re.search(pattern, f"../{top}/name.h")]
