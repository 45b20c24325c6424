import json
import os

import pytest

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and stored values assume one thread

# Only the process that runs tests/gpu sees a GPU. The others compare with a CPU's numbers, and
# fork. They hand the user's own values of these variables down to it.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "PYTORCH_NVML_BASED_CUDA_CHECK": "1", "MCQBOOK_DEVICE": "cpu"}
own = {name: os.environ[name] for name in NO_GPU if name in os.environ and name != "MCQBOOK_DEVICE"}
own = json.loads(os.environ.setdefault("MCQBOOK_TEST_HIDDEN", json.dumps(own)))
for name in NO_GPU:
    os.environ.pop(name, None)
os.environ.update(own if os.environ.get("MCQBOOK_TEST_GPU") else NO_GPU)


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    """No test sees or leaves local records."""
    monkeypatch.setenv("MCQBOOK_RUNS", str(tmp_path / "runs"))
    return tmp_path / "runs"
