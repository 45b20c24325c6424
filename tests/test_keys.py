"""What goes into a key, and that working out keys loads nothing heavy."""

import shutil
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from lib import data, experiments, profiles
from lib.devices import Runtime
from lib.experiments import distractor_plans, plans, prompted_plans
from lib.profiles.readers import ReaderSetup
from lib.stages.exam import Exam
from lib.stages.reading import Score
from lib.stages.slices import Slice
from lib.stages.verify import KINDS

CPU = profiles.load("cpu")
DREAM = CPU.readers[0]
GOLDEN = [
    "measure-b2e91b7b28524655",
    "reader-0c605b7ab5bfa0a4",
    "attributions-622b9b031a41a078",
    "reader-4c57472a225c5c8c",
    "scores-1a46b2e1f1123c78",
    "corpus-6a56091e582b87cc",
    "annotations-96461196279c85c6",
    "generator-189e0d2a968b8cb3",
    "perplexity-d34a2b49e4fa4426",
    "distractors-9784f6c4422f3632",
    "metrics-f61f20ccf4e168fa",
    "exam-ff722f00d055a23d",
    "marks-a36a26d7fef13666",
    "flaws-6fdedb51e609b4ba",
    "scores-f344488d5105930b",
    "corpus-29f5ff0f01e85bb3",
    "erased-bfdbab88a3ed772c",
    "generator-5f4006ba675de9a2",
    "distractors-bc4e9ce4108cd8ba",
    "validity-65f5d7822349565e",
    "generator-4808065864e24c21",
    "inspection-374583ff9b0bfbd4",
]

# Two values for each setting of a row that decides a retrained reader's scores.
RELEVANT = {
    **dict.fromkeys(("every_blank", "attention_dropout", "tf32", "log_dev"), (False, True)),
    "penalty": ("paper", "margin"),
    "method": ("erasure", "gradient"),
    "encoder": ("tiny", "albert-base-v2"),
    "head": ("linear", "duma"),
    "max_tokens": (512, 256),
    "question_first": (False, True),
    "spell_speakers": (False, True),
    "dropout": (True, False),
    "dataset": ("dream", "race"),
    "lr": (1e-4, 1.0001e-4),
    "batch": (8, 16),
    "epochs": (1, 2),
    "warmup": (0, 0.1),
    "mixed_precision": (False, True),
    "alpha": (0, 0.5),
    "train": ({}, {"fits": 128}),
    "score": ({"size": 5}, {"levels": ["high"], "size": 5}),
}
IRRELEVANT = {
    "alphas": ([], [1]),
    "seeds": ([0], [3, 0]),
    "controls": ([], ["random"]),
    "attribute": ({}, {"size": 3}),
    "revisit": (None, 10),
    "variants": ({}, {"mine": {"alpha": 3}}),
    "demonstration": (False, True),
}


def choices(options):
    return st.fixed_dictionaries({name: st.sampled_from(two) for name, two in options.items()})


def key(row, seed=0, split="dev"):
    return plans.scores(ReaderSetup(**row), "retrained", seed, split).key


def one_of_each_kind():
    setup = profiles.load("paper").distractors
    stages = [
        plans.measures(DREAM)["train", "whole"],
        plans.scores(DREAM, "retrained", 0, "dev", alpha=0.5),
        *distractor_plans.run(setup, setup.corpora[0], "HMD-Net+BERT"),
    ]
    scores, outputs = stages[1], stages[4]
    exam = Exam(
        source=outputs, corpus=outputs.corpus, model=scores.model, questions=scores.questions
    )
    long = profiles.load("long", exam_bf16=False)
    marks, flaws = next(prompted_plans.evidence(long)), prompted_plans.flaws(long)[0]
    prompted = prompted_plans.reversed_scores(flaws.model, flaws.questions)
    planned = experiments.plan(long)
    first = [
        next(x for x in planned if x.name == name) for name in ("erased", "validity", "inspection")
    ]
    return experiments.with_inputs([*stages, exam, marks, flaws, prompted, *first])


def test_golden_keys():
    """A change here orphans published records. Raising a stage's version means to."""
    assert [stage.folder_name for stage in one_of_each_kind()] == GOLDEN
    assert {stage.name for stage in one_of_each_kind()} == set(KINDS)


def test_every_stage_can_be_rebuilt_from_its_record():
    for stage in experiments.with_inputs(experiments.plan(profiles.load("long"))):
        config = stage.model_dump(mode="json", serialize_as_any=True)
        assert KINDS[stage.name].model_validate(config).key == stage.key


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(choices(RELEVANT), choices(IRRELEVANT))
def test_a_key_changes_with_every_relevant_setting_and_no_other(relevant, irrelevant):
    assert {*RELEVANT, *IRRELEVANT, "duma_layers"} == set(ReaderSetup.model_fields)
    keys = [key(relevant), key(relevant, seed=1), key(relevant, split="test")]
    for name, (first, second) in RELEVANT.items():
        keys.append(key(relevant | {name: second if relevant[name] == first else first}))
    assert len(set(keys)) == len(keys)
    assert key(relevant | irrelevant) == keys[0]
    assert (key(relevant | {"duma_layers": 2}) == keys[0]) == (relevant["head"] == "linear")


def test_the_runtime_and_paths_are_not_keyed(tmp_path):
    runtime = {"device": "cpu", "token_budget": 77, "gradient_checkpointing": True}
    assert set(runtime) == set(Runtime.model_fields)
    assert experiments.plan(profiles.load("cpu", **runtime)) == experiments.plan(CPU)
    copies = [shutil.copy(data.SAMPLE, tmp_path / name) for name in ("a.jsonl", "b.jsonl")]
    first, second = (Slice(dataset=str(path), split="dev").keyed() for path in copies)
    assert first == second


def test_a_new_setting_keeps_keys_and_a_new_version_changes_them(monkeypatch):
    class Later(Score):
        added: int = 3

    stage = plans.scores(DREAM, "baseline", 0, "dev")
    assert stage.key == Later(**dict(stage)).key != Later(**dict(stage), added=4).key
    assert stage.model_copy(update={"questions": stage.model.questions}).key != stage.key
    monkeypatch.setattr(Later, "version", 2)
    assert Later(**dict(stage)).key != stage.key


def test_reading_imports_no_torch():
    script = """
import sys, lib.tools.bench, lib.cli
for words in (["--help"], ["status"], ["verify"], ["run", "--mode=read"]):
    lib.cli.app(words, standalone_mode=False)
assert not {"torch", "transformers", "nltk", "IPython"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
