"""The examples on a page of the manual, and running them as a reader would."""

import re
import shlex
from typing import NamedTuple, Optional

from harness import ROOT


class Example(NamedTuple):
    sql: str
    output: Optional[str]


def examples(page):
    """Each `sql` block, with the `text` block that directly follows it."""
    found = re.findall(r"^```sql\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?",
                       (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no example"
    return [Example(sql, output or None) for sql, output in found]


def commands(page):
    """The words of each line of the page's `sh` block."""
    (block,) = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [shlex.split(line.removesuffix("&")) for line in block.splitlines()]


def content(output):
    """The words of psql's output, whatever the widths of its columns."""
    return [line.split() for line in output.splitlines() if line.strip("-+ ")]


def run(postgres, dsn, example):
    output = postgres.tool("psql", dsn, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1",
                           "--pset=footer=off", input=example.sql)
    if example.output:
        assert content(output) == content(example.output), f"{example.sql}\n{output}"
