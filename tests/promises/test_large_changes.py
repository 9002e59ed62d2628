"""A change of any size is handled in bounded memory.

FRESHET_TEST_ROWS=10000000 is the full test.
"""

import os
import re
from pathlib import Path

import pytest

ROWS = int(os.environ.get("FRESHET_TEST_ROWS", 100_000))
MOST_MEGABYTES = 1200


def peak_megabytes(streams):
    """Of the backend, which includes the shared buffers that it has touched."""
    status = Path(f"/proc/{streams.connection.info.backend_pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


@pytest.mark.parametrize("mode", ["differential", "immediate"])
def test_one_statement_changes_very_many_rows(streams, mode):
    streams.run("CREATE TABLE t (id int, n int)")
    streams.create("sums", "SELECT id % 10 AS digit, sum(n) FROM t GROUP BY 1",
                   f"schedule = manual, refresh_mode = {mode}")
    for change in [f"INSERT INTO t SELECT i, i FROM generate_series(1, {ROWS}) i",
                   "UPDATE t SET n = 1"]:
        streams.run(change)
        streams.refresh("sums")
    assert peak_megabytes(streams) < MOST_MEGABYTES


def test_a_delta_past_the_array_limit_is_recomputed(streams):
    """One new row has 3,000 partners, and each pair is half a megabyte."""
    streams.run("CREATE TABLE a (n int); CREATE TABLE b (n int);"
                " INSERT INTO b SELECT generate_series(1, 3000)")
    streams.create("total", "SELECT count(*), sum(length(wide) + ascii(wide)) FROM"
                   " (SELECT DISTINCT n FROM a) a,"
                   " LATERAL (SELECT repeat(a.n::text, 500000)) w (wide), b"
                   " WHERE length(wide) > b.n", "schedule = manual, refresh_mode = differential")
    streams.run("INSERT INTO a VALUES (1)")
    streams.run("REFRESH STREAM TABLE total")
    assert streams.run("TABLE total").fetchone() == (3000, 3000 * 500049)
    assert streams.about("last_action", "total") == "full"
    assert peak_megabytes(streams) < MOST_MEGABYTES
