"""The benchmark's shapes are exact and differential at a small size. Nothing here is timed."""

import subprocess

import pytest

from harness import ROOT
from refreshes.measure import StreamTable, measure
from refreshes.shapes import SHAPES
from refreshes.workloads import Site


@pytest.mark.parametrize("name", SHAPES)
def test_shape_is_maintained_by_deltas(proxy, name):
    workload = Site(proxy, rows=10_000, scale=0.001, fraction=0.001).shape(name, 100, print)
    (timings,) = measure([StreamTable(workload)], rounds=2, progress=print)
    assert timings.fault is None


def test_wrong_contents_are_noticed(proxy, direct):
    table = StreamTable(Site(proxy, 1000, 0.001, 0.001).shape("aggregate", 100, print))
    table.create()
    direct.execute("UPDATE shop.items SET price = price + 0.01 WHERE id = 1")
    assert table.fault() == "wrong contents"


@pytest.mark.parametrize("mode", [[], ["--scaling"]])
def test_command_reports_each_shape(mode):
    result = subprocess.run(
        [ROOT / "bench" / "refresh", "not_exists", "tpch_q01", "--rows=1000", "--scale=0.001",
         "--rounds=1", "--set=shared_buffers=64MB", *mode], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines()[-3:]] == [
        "not_exists", "tpch_q01", "Geometric"]
