"""The package, built and installed outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.programs import program

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_the_whole_package_and_its_demo_shows_a_fall_an_alert_and_a_repair(tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", site, ROOT],
        check=True,
    )
    tracked = subprocess.check_output([program("git"), "ls-files", "stream_cp"], cwd=ROOT, text=True).split()
    assert [name for name in tracked if not (site / name).exists()] == []
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "stream_cp"}

    environment = os.environ | {"PYTHONPATH": str(site)}
    out = subprocess.check_output([site / "bin/stream-cp", "demo"], cwd=tmp_path, env=environment, text=True)
    rows = [
        (float(coverage), float(size)) for coverage, size in re.findall(r"[█·] +(\d\.\d\d) +(\d+\.\d\d)", out)
    ]
    assert rows[0][0] > 0.85 > 0.8 > min(rows)[0]
    assert rows[-1][0] > 0.85
    assert rows[-1][1] < 1.5
    assert "The drift is induced" in out
    assert "ALERT" in out
    assert " replay " in out.splitlines()[-1]
