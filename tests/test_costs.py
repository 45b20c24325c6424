"""The manual's cost table is what its script estimates."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_manuals_hours_are_the_scripts():
    page = (ROOT / "book" / "manual" / "gpu.md").read_text(encoding="utf-8")
    for run, hours in runpy.run_path(str(ROOT / ".ci" / "costs.py"))["hours"]().iterrows():
        cells = re.search(rf"^\| {run} \|(.*)\|$", page, re.MULTILINE)[1].split("|")
        printed = [float(cell.replace(",", "")) for cell in cells]
        assert printed == pytest.approx(list(hours), rel=0.15), "Copy from: python .ci/costs.py"
