"""Stored numbers for every kind of stage, so that none changes them and keeps its version.

After raising a version, or changing the smoke profile: python tests/test_smoke_values.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

from lib.devices import Runtime
from lib.experiments import plans, with_inputs
from lib.stages.exam import Exam
from lib.stages.store import Store
from lib.stages.verify import KINDS
from tests import support

STORED = Path(__file__).with_name("smoke_values.json")


def values(folder):
    """By record and column, a mean that weights the rows unequally. Text counts by its letters."""
    stages = [
        plans.measures(support.row())["dev", "whole"],
        support.scores("retrained"),
        support.scores(head="duma"),
    ]
    for system in ("HMD-Net+LF", "HMD-Net+BERT", "T5"):
        steady = {"dropout_rate": 0, "pretrained_dropout": False}  # masks differ between CPUs
        stages += support.distractors(system, **steady)
    model, outputs, test = stages[1].model, stages[-2], plans.slice_of(support.row(), "test")
    stages.append(Exam(source=outputs, corpus=outputs.corpus, model=model, questions=test))
    stages += [*support.prompted(), *support.judged_exam(dropout_rate=0)]
    store, found = Store(folder, None, Runtime(device="cpu")), {}
    store.run(stages)
    for stage in with_inputs(stages):
        record = store.find(stage)
        columns = {k: [v] for k, v in record.summary.items() if isinstance(v, int | float)}
        for file in record.info["files"]:
            if file.endswith(".parquet") and not file.startswith("local/"):
                table = support.centred(record.table(Path(file).stem))
                columns |= {f"{Path(file).stem}.{name}": table[name].dropna() for name in table}
        found[stage.folder_name] = {name: number(column) for name, column in columns.items()}
    return found


def number(column):
    items = [item for row in column for item in np.atleast_1d(row)]
    sizes = [sum(item.encode()) if isinstance(item, str) else abs(float(item)) for item in items]
    return float(f"{np.average(sizes, weights=np.linspace(1, 2, len(sizes))):.6g}")


def changed(found, stored):
    return {
        f"{record} {name}": (value, found[record].get(name))
        for record in found.keys() & stored.keys()
        for name, value in stored[record].items()
        if found[record].get(name) != pytest.approx(value, rel=2e-3, abs=1e-4)
    }


def test_numbers_change_only_with_a_stages_version(runs):
    found, stored = values(runs), json.loads(STORED.read_bytes())
    assert not changed(found, stored), "Raise the version of the first stage that has changed."
    assert found.keys() == stored.keys(), f"Store the new values: python {__file__}"
    assert {record.split("-")[0] for record in found} == set(KINDS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = values(Path(folder))
    if STORED.exists() and (differences := changed(found, json.loads(STORED.read_bytes()))):
        raise SystemExit(f"Raise these stages' versions first: {differences}")
    lines = (f"{json.dumps(record)}: {json.dumps(numbers)}" for record, numbers in found.items())
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
