"""The benchmark runs, and its checks work, at a small size. No time is judged here."""

import subprocess
from xml.etree import ElementTree

import pytest

from command_line import parse
from harness import ROOT
from options import Options
from refreshes.contenders import StreamTable
from refreshes.measure import measure
from refreshes.shapes import SHAPES
from refreshes.workloads import Site
from targets import Bound, Scorecard


@pytest.mark.parametrize("name", SHAPES)
def test_shape_is_maintained_by_deltas(proxy, name):
    table = StreamTable(Site(proxy, Options(rows=10_000)).workload(name), "differential")
    measure([table], rounds=2)
    assert table.actions == {"differential"}


def test_wrong_contents_are_noticed(proxy, direct):
    table = StreamTable(Site(proxy, Options(rows=1000)).workload("aggregate"))
    table.create()
    direct.execute("UPDATE shop.items SET price = price + 0.01 WHERE id = 1")
    assert table.fault() == "wrong contents"


def test_verdicts():
    card, figures = Scorecard(), {"a": 1.0, "b": 9.0}
    card.each("", Bound(1), figures)
    card.each("", Bound(1, strict=True), figures)
    card.each("", Bound(2, upper=True), figures)
    card.each("", Bound(1), figures, cases=3)
    card.each("", Bound(1), {})
    card.mean("", Bound(2), figures)
    card.mean("", Bound(4), figures)
    assert [row[-1] for row in card.rows] == [
        "met", "missed by a", "missed by b", "1 failed", "not measured", "met", "missed"]


@pytest.mark.parametrize("line, sections, values", [
    ("run tpch_q01 --quick --rounds 2", "tpch scaling", {"scale": 0.01, "rounds": 2}),
    ("run fill small except*", "fill small", {"shapes": ["except", "except_all"]}),
    ("refresh", "small", {"mode": "auto"}),
    ("refresh top_20 --scaling", "scaling", {"scale": 0.1}),
    ("writes --scale 2", "pgbench bulk", {"pgbench_scale": 2}),
    ("pipelines --rounds 9 --seconds 3", "visible chain idle", {"samples": 9, "idle_seconds": 3}),
    ("proxy --only copy", "copy", {"rounds": 7}),
])
def test_command_lines(line, sections, values):
    command, *arguments = line.split()
    names, options = parse(command, arguments)
    assert names == sections.split()
    assert {name: getattr(options, name) for name in values} == values


@pytest.mark.parametrize("section, shape, targets", [
    ("sweep", "aggregate", 1), ("tpch", "tpch_q01", 2),
    ("scaling", "not_exists", 1), ("fill", "aggregate", 1), ("visible", "aggregate", 1),
    ("large", "large_mode", 1)])
def test_section_reports_its_shape_and_targets(section, shape, targets, tmp_path):
    chart = tmp_path / "chart.svg"
    result = subprocess.run(
        [ROOT / "bench" / "run", section, shape, "--rows=1000", "--scale=0.0005", "--rounds=1",
         "--sweep-rounds=1", "--percents=100", "--samples=3", f"--chart={chart}",
         "--set=shared_buffers=64MB"], capture_output=True, text=True, timeout=90)
    assert result.returncode == 0, result.stdout + result.stderr
    figures, verdicts = result.stdout.split("## Targets")
    assert f"\n| {shape} | " in figures
    assert verdicts.count("| met |") + verdicts.count("| missed") == targets
    if section == "sweep":
        assert ElementTree.parse(chart).getroot().tag.endswith("svg")
