"""bench/scale runs at a small size. No time is judged here."""

import subprocess

from harness import ROOT


def test_partitions_section_reports_its_targets():
    result = subprocess.run(
        [ROOT / "bench" / "scale", "--only=partitions", "--partitions=3", "--rounds=1",
         "--set=shared_buffers=64MB"], capture_output=True, text=True, timeout=90)
    assert result.returncode == 0, result.stdout + result.stderr
    verdicts = result.stdout.split("## Targets")[1]
    assert "Lag with 3 partitions" in verdicts and "freshet.health with 3 partitions" in verdicts
    assert verdicts.count("| met |") + verdicts.count("| missed") == 2
