import pytest

from lib import data, experiments, profiles
from lib.errors import UserError
from lib.stages import forecast

TABLE_5 = {
    ("bert-base-uncased", "linear", "race", 2e-5, 32, 8, 1000, 0.5),
    ("bert-base-uncased", "linear", "multirc", 2e-5, 32, 14, 1000, 0.1),
    ("bert-base-uncased", "linear", "dream", 2e-5, 24, 16, 400, 0.5),
    ("albert-xxlarge-v2", "linear", "race", 1e-5, 8, 4, 1000, 0.1),
    ("albert-xxlarge-v2", "linear", "multirc", 1e-5, 24, 4, 400, 1),
    ("albert-xxlarge-v2", "linear", "dream", 1e-5, 8, 4, 300, 0.5),
    ("albert-xxlarge-v2", "duma", "dream", 1e-5, 8, 2, 150, 0.1),
}


def test_the_paper_profile_is_table_5():
    rows = profiles.load("paper").readers
    found = {
        (r.encoder, r.head, r.dataset, r.lr, r.batch, r.epochs, r.warmup, r.alpha) for r in rows
    }
    assert found == TABLE_5
    assert {(r.max_tokens, r.mixed_precision, r.dropout, r.alphas) for r in rows} == {
        (512, True, True, (0.1, 0.5, 1))
    }


@pytest.mark.parametrize("name", profiles.NAMES)
def test_keys_are_worked_out_with_no_data_on_disk(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MCQBOOK_DATA", str(tmp_path / "data"))
    keys = [stage.key for stage in experiments.plan(profiles.load(name))]
    assert len(keys) == len(set(keys)) > 20
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("dropout", "false", False),
        ("lr", "2e-5", 2e-5),
        ("seeds", "[1,2]", (1, 2)),
        ("seeds", "1, 2", (1, 2)),
        ("seeds", 3, (3,)),
        ("controls", "longer", ("longer",)),
        ("controls", "[]", ()),
        ("revisit", "null", None),
    ],
)
def test_text_from_a_shell_is_coerced(name, given, value):
    assert getattr(profiles.load("smoke", **{name: given}).readers[0], name) == value


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"alpah": 1}, "Did you mean 'alpha'.*seeds"),
        ({"alpha": "lots"}, "alpha can't be 'lots'.*number"),
        ({"alpha": True}, "alpha can't be True"),
        ({"alpha": -1}, "greater than or equal to 0"),
        ({"lr": "nan"}, "lr"),
        ({"head": "dumas"}, "'linear' or 'duma'"),
        ({"seeds": "[]"}, "seeds"),
        ({"seeds": str(2**64)}, "less than"),
        ({"seeds": "[0, 0]"}, "repeated seed"),
        ({"corpora": "racedg"}, "race-dg"),
        ({"seeds": "[0, x]"}, "seeds.*integer"),
        ({"train": "{fit: 3}"}, "fit: Extra"),
        ({"dataset": "drem"}, "dream"),
        ({"datasets": []}, "datasets is empty"),
        ({"datasets": "[]"}, "datasets is empty"),
        ({"readers.datasets": ""}, "datasets is empty"),
        ({"small": "very"}, "small can't be 'very'"),
        ({"readers.steps": 3}, "Valid ones: readers.*readers.lr"),
        ({"reader.lr": 1}, "Did you mean 'readers.lr'.*The parts are readers"),
        ({"readers": 3}, "readers can't be 3"),
    ],
)
def test_a_bad_setting_says_what_is_valid(changes, message):
    with pytest.raises(UserError, match=message):
        profiles.load("cpu", **changes)


def test_dataset_and_encoder_choose_rows():
    (row,) = profiles.load("paper", datasets="RACE", encoder="albert-xxlarge-v2").readers
    assert (row.dataset, row.lr) == ("race", 1e-5)
    rows = profiles.load("paper", encoder="roberta-base").readers
    assert [(r.encoder, r.lr) for r in rows] == [("roberta-base", 2e-5)] * 3


def test_a_users_file_is_used_whole_and_keyed_by_content(tmp_path):
    def keys(name, questions):
        data.write(tmp_path / name, questions)
        profile = profiles.load("cpu", dataset=tmp_path / name)
        assert profile.readers[0].train.fits is None
        return {stage.key for stage in experiments.plan(profile, ["main_table"])}

    questions = data.load("sample", "train")
    assert keys("a.csv", questions) == keys("b.jsonl", questions)
    assert not keys("a.csv", questions) & keys("a.csv", questions[1:])


def test_a_profile_of_your_own(tmp_path):
    path = tmp_path / "mine.yml"
    path.write_text("about: Mine\nreaders: [{dataset: sample}]")
    with pytest.raises(UserError, match=r"mine.yml.*readers.0.encoder"):
        profiles.load(str(path))
    with pytest.raises(UserError, match="smoke, cpu, long, gpu, paper"):
        profiles.load("cup")


def test_a_dataset_other_than_race_leaves_out_the_generators_but_not_duma():
    stages = experiments.with_inputs(experiments.plan(profiles.load("cpu", datasets="multirc")))
    assert not [stage for stage in stages if stage.name == "generator"]
    assert {stage.reader.head for stage in stages if stage.trains} == {"linear", "duma"}


@pytest.mark.parametrize(
    ("changes", "rates"),
    [
        ({"lr": 1}, (1, 1)),
        ({"readers.lr": 1}, (1, 5e-3)),
        ({"distractors": {"lr": 1}}, (1e-4, 1)),
        ({"readers.lr": "2", "lr": 1}, (2, 1)),
    ],
)
def test_a_setting_of_one_part_wins_over_the_plain_name(changes, rates):
    profile = profiles.load("cpu", **changes)
    assert (profile.readers[0].lr, profile.distractors.lr) == rates


def test_every_part_can_be_addressed():
    changes = {"exam.exam_questions": 5, "runtime.token_budget": 9, "readers.datasets": "dream"}
    profile = profiles.load("cpu", **changes)
    assert (profile.exam.exam_questions, profile.runtime.token_budget) == (5, 9)
    assert {row.dataset for row in profile.readers} == {"dream"}
    assert profile.distractors == profiles.load("cpu").distractors


def test_the_study_follows_the_readers_changes(tmp_path):
    row = "{dataset: dream, encoder: tiny, lr: 1, batch: 64, epochs: 3, warmup: 0, alpha: 1}"
    (path := tmp_path / "mine.yml").write_text(f"about: Mine\nreaders: [{row}]\nstudy: [{row}]")
    profile = profiles.load(str(path), small=True, **{"readers.lr": 2, "study.alpha": 3})
    assert [(r.lr, r.alpha, r.epochs) for r in (*profile.readers, *profile.study)] == [
        (2, 1, 1),
        (2, 3, 1),
    ]
    assert profiles.load(str(path), datasets="DREAM").study
    assert not profiles.load(str(path), datasets="race").study


@pytest.mark.parametrize("name", profiles.NAMES)
def test_small_keeps_the_models_and_shrinks_every_run(name):
    def models(profile):
        setup = profile.distractors
        return {row.encoder for row in profile.readers}, setup.width, setup.pretrained

    profile = profiles.load(name, small="true")
    assert models(profile) == models(profiles.load(name))
    stages = experiments.with_inputs(experiments.plan(profile))
    for stage in (one for one in stages if one.trains):
        assert (stage.schedule.steps or stage.schedule.epochs) <= 20
    assert len({stage.seed for stage in stages if stage.name == "generator"}) == 1
    assert {len(row.seeds) for row in (*profile.readers, *profile.study)} == {1}
    if name in ("smoke", "cpu"):
        assert max(forecast.estimate(stage).seconds for stage in stages if stage.trains) < 60


def test_explicit_changes_win_over_small():
    profile = profiles.load("cpu", small=True, seeds=[4, 5], train={"size": 99}, steps=77)
    row = profile.readers[0]
    assert (row.seeds, row.train.size, profile.distractors.steps) == ((4, 5), 99, 77)
    assert (row.score.size, profile.distractors.test_questions) == (12, 16)
    assert profiles.load("cpu", small="false") == profiles.load("cpu")


def test_null_turns_off_a_setting_that_takes_a_name():
    profile = profiles.load("long", timed="null", flawed="null", exam_writer="null")
    assert {profile.prompted.timed, profile.prompted.flawed, profile.exam.exam_writer} == {None}
