"""Profiles: the scale of the experiments, as YAML, and a user's changes to them."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from lib import data
from lib.config import Config
from lib.devices import Runtime
from lib.errors import UserError
from lib.profiles.distractors import DistractorSetup
from lib.profiles.exam import ExamSetup
from lib.profiles.readers import ReaderSetup

NAMES = ("smoke", "cpu", "long", "gpu", "paper")
Section = TypeVar("Section", bound=BaseModel)


class Profile(Config):
    """Everything that tells one scale of the experiments from another."""

    name: str
    about: str
    runtime: Runtime = Runtime()
    readers: tuple[ReaderSetup, ...] = Field(min_length=1)
    distractors: DistractorSetup = DistractorSetup(corpora=())
    exam: ExamSetup = ExamSetup()


def load(name: str, /, **changes: Any) -> Profile:
    """A bundled profile or a YAML file of your own, with `changes` wherever it has that setting.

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
    check_names(changes, settings())
    readers = _choose_readers(profile.readers, changes)
    own = any(row.dataset not in data.BENCHMARKS for row in readers) and chosen_datasets(changes)
    return profile.model_copy(
        update={
            "runtime": changed(profile.runtime, changes),
            "distractors": _change_distractors(profile.distractors, changes),
            "exam": changed(profile.exam, {"exam_fits": None} | changes if own else changes),
            "readers": tuple(dict.fromkeys(changed(row, changes, "dataset") for row in readers)),
        }
    )


def settings() -> list[str]:
    """The names that can be changed."""
    sections = Runtime, ReaderSetup, DistractorSetup, ExamSetup
    return sorted({"datasets", *(name for section in sections for name in section.model_fields)})


def check_names(given: Any, valid: list[str]) -> None:
    """Fail on the first name that isn't valid."""
    for name in given:
        if name not in valid:
            close = difflib.get_close_matches(name, valid, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UserError(f"Unknown parameter {name!r}.{hint} Valid ones: {', '.join(valid)}.")


def changed(section: Section, changes: dict[str, Any], *but: str) -> Section:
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
    readings = [value]
    if isinstance(value, str):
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
    cause = explain(errors[inside]) if errors else "It takes a number."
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
    return coerce("datasets", changes.get("datasets", ()), tuple[str, ...])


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
    for name in chosen_datasets(changes):
        name = name.lower() if name.lower() in (*data.BENCHMARKS, "sample") else name
        if own := [row for row in rows if row.dataset == name]:
            chosen += own
            continue
        data.fingerprint(name, "train")  # fails now if there is no such dataset or file
        # Other data takes the first row's settings, whole, and without its extra runs.
        extra = {"train", "score", "attribute", "revisit", "alphas", "controls"}
        for row in rows:
            if (row.dataset, row.encoder) == (rows[0].dataset, rows[0].encoder):
                kept = {key: value for key, value in row if key not in extra}
                chosen.append(ReaderSetup(**kept | {"dataset": name, "seeds": row.seeds[:1]}))
    return chosen
