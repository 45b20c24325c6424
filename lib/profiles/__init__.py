"""Profiles: the scale of the experiments, as YAML, and a user's changes to them."""

import difflib
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from lib import data
from lib.config import Config
from lib.devices import Runtime
from lib.errors import UserError
from lib.profiles import small
from lib.profiles.distractors import DistractorSetup
from lib.profiles.exam import ExamSetup
from lib.profiles.prompted import PromptedSetup
from lib.profiles.readers import ReaderSetup

NAMES = ("smoke", "cpu", "long", "gpu", "paper")
PARTS: dict[str, type[Config]] = {
    "readers": ReaderSetup,
    "study": ReaderSetup,
    "distractors": DistractorSetup,
    "exam": ExamSetup,
    "prompted": PromptedSetup,
    "runtime": Runtime,
}


class Profile(Config):
    """Everything that tells one scale of the experiments from another."""

    name: str
    about: str
    runtime: Runtime = Runtime()
    readers: tuple[ReaderSetup, ...] = Field(min_length=1)
    distractors: DistractorSetup = DistractorSetup(corpora=())
    exam: ExamSetup = ExamSetup()
    prompted: PromptedSetup = PromptedSetup()
    study: tuple[ReaderSetup, ...] = ()
    small: bool = False  # a rehearsal: see lib/profiles/small.py
    test: bool = False  # its models only test the code

    @property
    def is_result(self) -> bool:
        """Whether its numbers mean anything, and so may be published."""
        return not (self.small or self.test)


def load(name: str, /, **changes: Any) -> Profile:
    """A bundled profile or a YAML file of your own, with `changes` wherever it has that setting.

    A name such as `readers.lr` changes one part only, and wins over the plain name.
    `datasets`, `dataset` and `encoder` choose among the profile's readers where it has them.
    """
    path = Path(__file__).with_name(f"{name}.yml") if name in NAMES else Path(str(name))
    try:
        content = yaml.safe_load(path.read_bytes())
        profile = Profile.model_validate({**content, "name": str(name)})
    except OSError as error:
        raise UserError(
            f"There is no profile {name!r}. Choose {', '.join(NAMES)}, or give a YAML file."
        ) from error
    except (yaml.YAMLError, TypeError, ValidationError) as error:
        cause = (
            explain(error) if isinstance(error, ValidationError) else " ".join(str(error).split())
        )
        raise UserError(f"{path} is not a valid profile: {cause}") from error
    changes = flatten(changes)
    check_names(changes, settings())
    mine = {part: _addressed(changes, part) for part in PARTS}
    rehearsal = coerce("small", changes.get("small", profile.small), bool)

    def adapted[Section: BaseModel](section: Section, part: str) -> Section:
        limits = small.limits(section) if rehearsal else {}
        return changed(section, limits | mine[part], "dataset")

    readers, datasets = _choose_readers(profile.readers, mine["readers"]), _named(mine["study"])
    study = [row for row in profile.study if not datasets or row.dataset in datasets]
    if any(name not in data.BENCHMARKS for name in _named(mine["readers"])):
        mine["exam"] = {"exam_fits": None} | mine["exam"]
    distractors = _change_distractors(profile.distractors, mine["distractors"])
    if rehearsal:
        distractors = _change_distractors(
            distractors, small.limits(distractors) | mine["distractors"]
        )
    return profile.model_copy(
        update={
            "small": rehearsal,
            "runtime": adapted(profile.runtime, "runtime"),
            "readers": _distinct([adapted(row, "readers") for row in readers]),
            "study": _distinct([adapted(row, "study") for row in study]),
            "distractors": distractors,
            "exam": adapted(profile.exam, "exam"),
            "prompted": adapted(profile.prompted, "prompted"),
        }
    )


def settings() -> list[str]:
    """The names that can be changed. Each may also follow its part's name, as in `readers.lr`."""
    names = (name for section in PARTS.values() for name in section.model_fields)
    return sorted({"datasets", "small", *names})


def flatten(changes: dict[str, Any]) -> dict[str, Any]:
    """The changes, with `readers={"lr": 1}` written as `readers.lr=1`."""
    flat: dict[str, Any] = {}
    for name, value in changes.items():
        if name in PARTS:
            flat |= {f"{name}.{k}": v for k, v in coerce(name, value, dict[str, Any]).items()}
        else:
            flat[name] = value
    return flat


def check_names(given: Any, valid: list[str]) -> None:
    """Fail on the first name that isn't valid, or that isn't a setting of the part it names."""
    for name in given:
        part, dot, _ = name.partition(".")
        choices = valid
        if dot:
            choices = [
                f"{one}.{setting}"
                for one, section in PARTS.items()
                for setting in (*section.model_fields, *["datasets"] * (section is ReaderSetup))
                if one == part or part not in PARTS
            ]
        if name not in choices:
            close = difflib.get_close_matches(name, choices, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            listed = f"The parts are {', '.join(PARTS)}"
            if not dot or part in PARTS:
                listed = f"Valid ones: {', '.join(choices)}"
            raise UserError(f"Unknown parameter {name!r}.{hint} {listed}.")


def changed[Section: BaseModel](section: Section, changes: dict[str, Any], *but: str) -> Section:
    """A copy of a section, with those of the changes that name one of its settings."""
    fields = type(section).model_fields
    values = {
        name: coerce(name, value, fields[name].rebuild_annotation())
        for name, value in changes.items()
        if name in fields and name not in but
    }
    try:
        return type(section).model_validate(dict(section) | values)
    except ValidationError as error:
        raise UserError(explain(error)) from error


def coerce(name: str, value: Any, kind: Any) -> Any:
    """A value as its type. Shells and papermill hand over "false", "2e-5" and "[0, 1]" as text."""
    value = str(value) if isinstance(value, Path) else value
    readings = [value]
    if isinstance(value, str):
        if value == "null":  # which a setting that takes a name would take for one
            with suppress(ValidationError):
                return TypeAdapter(kind).validate_python(None)
        for text in (value, f"[{value}]"):
            try:
                readings.append(yaml.safe_load(text))
            except yaml.YAMLError:
                continue
    errors = []
    for reading in (*readings, [value]):
        try:
            result = TypeAdapter(kind).validate_python(reading)
        except ValidationError as error:
            errors.append(error)
            continue
        if isinstance(reading, bool) and not isinstance(result, bool):
            break  # pydantic would take true for 1
        return result
    # A list or mapping is best explained by what is wrong inside it.
    inside = len(readings) > 1 and isinstance(readings[1], list | dict)
    errors = errors[inside:]
    errors.sort(key=lambda error: error.errors()[0]["type"] == "tuple_type")  # one may stand alone
    cause = explain(errors[0]) if errors else "It takes a number."
    raise UserError(f"{name} can't be {value!r}. {cause}")


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint, on one line."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return f"{place}{': ' * bool(place)}{first['msg']}."


def chosen_datasets(changes: dict[str, Any]) -> tuple[str, ...]:
    """The datasets that `dataset` or `datasets` name, if either does."""
    if "dataset" in changes:
        return (str(changes["dataset"]),)
    if "datasets" not in changes:
        return ()
    names = coerce("datasets", changes["datasets"], tuple[str | Path, ...])
    if not names:
        raise UserError("datasets is empty. Name at least one, or leave it out to run them all.")
    return tuple(map(str, names))


def _named(changes: dict[str, Any]) -> list[str]:
    """The chosen datasets, with the built-in ones in lower case."""
    known = (*data.BENCHMARKS, "sample")
    return [name.lower() if name.lower() in known else name for name in chosen_datasets(changes)]


def _addressed(changes: dict[str, Any], part: str) -> dict[str, Any]:
    """The changes that reach a part, by plain name. Those to the readers reach the study too."""
    mine: dict[str, Any] = {}
    for prefix in ("", *["readers"] * (part == "study"), part):
        layer = {
            n.rpartition(".")[2]: v for n, v in changes.items() if n.rpartition(".")[0] == prefix
        }
        if "datasets" in layer:
            mine.pop("dataset", None)
        mine |= layer
    return mine


def _distinct(rows: list[ReaderSetup]) -> tuple[ReaderSetup, ...]:
    return tuple(row for n, row in enumerate(rows) if row not in rows[:n])


def _change_distractors(setup: DistractorSetup, changes: dict[str, Any]) -> DistractorSetup:
    """A `dataset` that is no benchmark becomes the corpus, whole. Changes win over `overrides`."""
    own = [name for name in chosen_datasets(changes) if name.lower() not in data.BENCHMARKS]
    if own:
        limits = "row_cap", "article_tokens", "train_questions", "dev_questions", "test_questions"
        changes = {"corpora": own, **dict.fromkeys(limits), **changes}
    elif chosen_datasets(changes) and "race" not in map(str.lower, chosen_datasets(changes)):
        changes = {"corpora": (), **changes}  # they are all made from RACE
    overrides = {
        system: {name: value for name, value in settings.items() if name not in changes}
        for system, settings in setup.overrides.items()
    }
    return changed(setup, {"overrides": overrides, **changes})


def _choose_readers(rows: tuple[ReaderSetup, ...], changes: dict[str, Any]) -> list[ReaderSetup]:
    encoder = changes.get("encoder")
    rows = tuple(row for row in rows if row.encoder == encoder) or rows
    if encoder and rows[0].encoder != encoder:  # a new encoder takes the first one's settings
        rows = tuple(row for row in rows if row.encoder == rows[0].encoder)
    chosen = [] if chosen_datasets(changes) else list(rows)
    for name in _named(changes):
        if own := [row for row in rows if row.dataset == name]:
            chosen += own
            continue
        data.fingerprint(name, "train")  # fails now if there is no such dataset or file
        # Other data takes the first row's settings, whole, and without its extra runs.
        extra = {"train", "score", "attribute", "revisit", "alphas", "controls"}
        extra |= {"variants", "demonstration"}
        for row in rows:
            if (row.dataset, row.encoder) == (rows[0].dataset, rows[0].encoder):
                kept = {key: value for key, value in row if key not in extra}
                chosen.append(ReaderSetup(**kept | {"dataset": name, "seeds": row.seeds[:1]}))
    return chosen
