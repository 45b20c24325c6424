"""The Python examples of the README and the manual, run as a reader would paste them."""

import re
from pathlib import Path

import pandas as pd
import pytest

from lib import data
from lib.experiments.lab import Lab
from lib.models import pretrained
from lib.records import Record
from lib.report.chapters import validity
from lib.tools import bench

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
EXAMPLES = {
    path.name: blocks
    for path in (ROOT / "README.md", *sorted(ROOT.glob("book/manual/*.md")))
    if (blocks := BLOCK.findall(path.read_text(encoding="utf-8")))
}
# What takes a download and hours is replaced by what takes neither.
STAND_INS = {
    '"dream"': '"sample"',
    '"bert-base-uncased"': repr(pretrained.TINY),
    '"google/flan-t5-base"': repr(pretrained.TINY_T5),
    '"cpu"': '"smoke"',
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    data.write("quiz.csv", data.load("sample", "test")[:3])
    variables = {}
    for n, block in enumerate(EXAMPLES[page]):
        for large, small in STAND_INS.items():
            block = block.replace(large, small)
        (path := tmp_path / f"example_{n}.py").write_text(block, encoding="utf-8")
        exec(compile(block, str(path), "exec"), variables)  # from a file, so it has a source
    assert variables.keys() - {"__builtins__"}


def test_the_count_of_usable_distractors_is_that_of_the_labels():
    labels = pd.read_csv(ROOT / "book/usable.csv")
    usable = (labels["usable (model-labelled)"] == "yes").sum()
    manual, readme = (
        (ROOT / name).read_text(encoding="utf-8") for name in ("book/manual/tools.md", "README.md")
    )
    assert f"{usable} of the {len(labels)}" in manual and f"{usable} of {len(labels)}" in readme
    assert f"All {(labels['distractors'] == 3).sum()} got three" in manual


def test_what_the_manual_says_of_the_erasures_targets_is_what_the_records_say():
    targets = validity.targets(Lab.open("long"))
    assert [*targets["Met"]] == ["no", "yes", "no"]
    three, disguised, fooled = targets["Ours"]
    assert disguised.value < 0 and three.high > 95 and fooled.high > 70
    manual = " ".join((ROOT / "book/manual/tools.md").read_text(encoding="utf-8").split())
    assert "meets one of its three targets" in manual
    assert "Both intervals include the target" in manual


def test_the_manuals_speeds_on_a_gpu_are_the_published_benchmarks():
    timed = map(Record.open, ROOT.glob("book/records/bench-*"))
    (record,) = [one for one in timed if one.info["hardware"]["device"] == "cuda"]
    manual = (ROOT / "book/manual/gpu.md").read_text(encoding="utf-8")
    for row in bench.results(record).query("at_most.isna()").itertuples():
        ratios = f"{row.ratio:.2f} | {row.lowest:.2f} to {row.highest:.2f}"
        assert f"| {row.work} | {row.against} | {ratios} |" in manual
