"""Generators on their own, and the stages that run the same code."""

import copy
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM

from lib import data, profiles, training
from lib.data.distractors import RACE_PLUS
from lib.errors import UserError
from lib.experiments import distractor_plans as plans
from lib.models import features, pretrained
from lib.models.generator import Generator
from lib.stages.corpus import Annotate, Corpus, Source
from lib.stages.job import Job
from lib.stages.store import Store
from tests.support import mcqbook

TRAIN, DEV, TEST = (data.load("sample", split) for split in data.SPLITS)
SMOKE = profiles.load("smoke").distractors
SMALL = {"width": 8, "glove": None}


def save_tiny(folder, name="tiny", scale=1.0):
    model = pretrained.model(AutoModel if name == "tiny" else AutoModelForSeq2SeqLM, name)
    next(model.parameters()).data.mul_(scale).data[:, 0] += scale
    model.save_pretrained(folder)
    pretrained.tokenizer(name).save_pretrained(folder)
    return str(folder)


def test_three_calls_need_no_stage_profile_or_record():
    script = """
import sys
from lib import data, training
from lib.models.generator import Generator

train = data.load("sample", "train")[:6]
generator = training.fit(Generator.new("HMD-Net", train, width=8, glove=None), train, epochs=1)
assert [len(texts) for texts in generator.distractors(train[:2], 5, 4)] == [3, 3]
assert not {"lib.stages", "lib.profiles", "lib.records"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("system", ["HMD-Net", "EHMD+DHSA+BERT", "T5"])
def test_fit_and_the_stage_give_the_same_weights(tmp_path, system):
    few = {"steps": 3, "batch": 8, "validate_every": 2, "pretrained_steps": 2}
    stage = plans.run(SMOKE.model_copy(update=few), "sample", system).model
    record = Store(tmp_path, None).redo(stage)
    generator, dev = Generator.new(stage.generator, TRAIN), None if system == "T5" else DEV
    training.fit(generator, TRAIN, dev=dev, **dict(stage.schedule))
    stored = Generator.load(record.folder).state_dict()
    assert all(torch.equal(x, stored[name]) for name, x in generator.state_dict().items())
    steps = record.table("steps")
    pd.testing.assert_frame_equal(generator.history[[*steps]], steps, check_exact=True)


def test_distractors_leave_out_the_answer(monkeypatch):
    question = replace(TEST[0], options=("By bus.", "On foot."), correct=(0,))
    ranked = ["by bus", "By car.", "By air.", "By sea.", "By rail."]
    monkeypatch.setattr(Generator, "candidates", lambda *_: [ranked])
    assert Generator.new("HRED", TRAIN, **SMALL).distractors([question]) == [ranked[1:4]]


@pytest.mark.parametrize(
    ("name", "questions", "settings", "cause"),
    [
        ("HMD-Net", [], SMALL, "was given none"),
        ("HMD-Net", [replace(TRAIN[0], correct=())], SMALL, "has no answer"),
        ("HMD-Net", TRAIN, {"width": 7}, "can't take that width"),
        ("HMD-Net", TRAIN, {"variant": "mine"}, "can't take that variant"),
        ("tiny-t5", TRAIN, {"width": 8}, "can't take that width"),
        ("hmdnet", TRAIN, SMALL, "Did you mean 'HMD-Net'"),
    ],
)
def test_a_mistake_is_explained(name, questions, settings, cause):
    with pytest.raises(UserError, match=cause):
        Generator.new(name, questions, **settings)


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ("HMD-Net", ["lr=100"]),  # its dev perplexity overflows
        ("HMD-Net", ["lr=10", "steps=2", "validate_every=null"]),  # its loss is finite
        ("T5", ["pretrained_lr=100", "pretrained_steps=2"]),
    ],
)
def test_a_diverged_generator_is_refused_in_one_line_and_not_kept(runs, system, settings):
    message = mcqbook("train", system, "--profile=smoke", *(f"--set={one}" for one in settings))
    assert "Training diverged" in message and "Lower lr" in message and "\n" not in message
    assert not list(runs.rglob("generator-*"))


def test_model_folders_are_keyed_by_content_and_not_by_path(tmp_path):
    def keys(name, scale):
        tagger = tmp_path / name / "tagger"
        (tagger / "ner").mkdir(parents=True, exist_ok=True)
        (tagger / "config.cfg").write_text("[nlp]")
        (tagger / "ner" / "model").write_text(str(scale))
        folders = {
            "pretrained": save_tiny(tmp_path / name / "t5", "tiny-t5", scale),
            "frozen_encoder": save_tiny(tmp_path / name / "bert", "tiny", scale),
            "tagger": str(tagger),
        }
        setup = SMOKE.model_copy(update=folders | {"race_c": False})
        t5, bert, tags = (
            plans.run(setup, "sample", n) for n in ("T5", "HMD-Net+BERT", "HMD-Net+LF")
        )
        stages = [t5.model, bert.model, bert.model.annotations, tags.model, tags.model.annotations]
        stages += [
            plans.corpus(setup, RACE_PLUS),
            plans.trivial(setup, "sample", "copy the answer"),
        ]
        return [stage.key for stage in stages]

    first, moved, changed = keys("a", 1), keys("b", 1), keys("a", 2)
    assert first == moved
    assert not set(first) & set(changed)


def test_new_weights_in_an_encoders_folder_are_noticed(tmp_path):
    def new():
        return Generator.new("HMD-Net+BERT", TRAIN[:2], annotator=str(tmp_path / "bert"), **SMALL)

    save_tiny(tmp_path / "bert")
    (before := new()).save(tmp_path / "generator")
    Generator.load(tmp_path / "generator")
    save_tiny(tmp_path / "bert", scale=2)
    text = next(iter(before.system.known))
    assert not np.array_equal(new().system.known[text], before.system.known[text])
    with pytest.raises(UserError, match="has since changed or moved"):
        Generator.load(tmp_path / "generator")
    assert copy.deepcopy(before).candidates(TRAIN[:1], 2, 3) == before.candidates(TRAIN[:1], 2, 3)


def annotations(tmp_path, kind, annotator):
    stage = Annotate(corpus=Corpus(source=Source(name="sample")), kind=kind, annotator=annotator)
    store = Store(tmp_path / "records", None)
    return stage, store, Job(tmp_path / "job", store.runtime, {stage.key: store.redo(stage)})


@pytest.mark.parametrize(("kind", "annotator"), [("tags", "spelling"), ("frozen", "tiny")])
def test_annotations_open_as_the_release_stored_them(tmp_path, monkeypatch, kind, annotator):
    stage, _, job = annotations(tmp_path, kind, annotator)
    known, record = stage.known(job), job.record(stage)
    expected = features.annotate(kind, annotator, [*known], torch.device("cpu"))
    values = [value if kind == "tags" else value.tobytes() for value in expected.values()]
    released = pd.DataFrame({"text": [*expected], "value": values})
    released.to_parquet(tmp_path / "texts.parquet", index=False, compression="zstd")
    pd.testing.assert_frame_equal(
        record.table("texts"), pd.read_parquet(tmp_path / "texts.parquet")
    )
    monkeypatch.setattr(type(record), "local", lambda _: tmp_path)
    for opened in (known, stage.known(job)):
        assert all(np.array_equal(opened[text], value) for text, value in expected.items())


def test_frozen_features_are_never_all_in_memory(tmp_path, monkeypatch):
    def wide(kind, name, texts, *where):
        return {text: np.ones((len(text.split()), 8192), np.float16) for text in texts}

    monkeypatch.setattr(features, "annotate", wide)
    monkeypatch.setattr(features, "CHUNK", 16)
    tracemalloc.start()
    try:
        stage, _, job = annotations(tmp_path, "frozen", "tiny")
        generator = Generator.new(
            "HMD-Net+BERT", TRAIN, annotator="tiny", known=stage.known(job), **SMALL
        )
        alone = Generator.new("HMD-Net+BERT", TRAIN, annotator="tiny", **SMALL)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    sizes = [sum(x.nbytes for x in one.system.known.values()) for one in (generator, alone)]
    assert peak < sizes[0] / 2 and sizes[0] == sizes[1]
