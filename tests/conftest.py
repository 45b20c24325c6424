import os

import pytest

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and stored values assume one thread


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    """No test sees or leaves local records."""
    monkeypatch.setenv("MCQBOOK_RUNS", str(tmp_path / "runs"))
    return tmp_path / "runs"
