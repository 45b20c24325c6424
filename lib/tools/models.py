"""Models for the tools: list those on this machine, load one by name, or train one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from lib import records
from lib.devices import Runtime
from lib.errors import UserError
from lib.experiments import distractor_plans, plans
from lib.models.hmd.switches import SYSTEMS
from lib.profiles import Profile
from lib.profiles.distractors import T5
from lib.progress import say
from lib.records import Record
from lib.stages.stage import Stage
from lib.stages.store import Store
from lib.tools import DEFAULT_MODEL, DEFAULT_SIZE

if TYPE_CHECKING:
    from lib.models.generator import Generator
    from lib.models.prompted import PromptedReader
    from lib.models.reader import Reader

READERS = {"reader": "baseline", "retrained": "retrained"}
KINDS = {"reader": "reader", "generator": T5}  # and what to train to get one
TINY = 10**6  # bytes of weights: the smoke profile's models have fewer, and all others more


def models_folder() -> Path:
    """Where `train` keeps its records. Among the book's, new weights under a published key would
    put that model's published scores and attributions out of date."""
    return records.local_folder() / "models"


def local(*kinds: str) -> list[Record]:
    """The readers and generators whose weights are on this machine, newest first."""
    models = {}
    for root in reversed(_roots()):
        for folder in (one for kind in kinds or KINDS for one in root.glob(f"{kind}-*")):
            with suppress(UserError):
                if (record := Record.open(folder)).has_local:
                    models[folder.name, record.info["digest"]] = record
    return sorted(models.values(), key=lambda record: -record.info["created"])


def name_of(record: Record) -> str:
    """What to give as a model: the record's name, or its path if the name finds other weights."""
    usual = _record(record.folder.name)
    same = usual and usual.info["digest"] == record.info["digest"]
    return record.folder.name if same else str(record.folder)


def about(record: Record) -> str:
    """What a model is, what it was trained on, and any reason not to rely on it."""
    marks = "[edited code] " * bool(record.edits) + "[test model] " * is_tiny(record)
    return marks + record.info["about"].removeprefix("train ")


def is_tiny(record: Record) -> bool:
    """Whether a model is too small to do more than test the code."""
    return sum(one.stat().st_size for one in record.folder.rglob("*.safetensors")) < TINY


def recipe(profile: Profile, system: str) -> Stage:
    """The stage that trains "reader", "retrained" or a distractor system, on the first dataset."""
    names = {name.lower(): name for name in (*READERS, *SYSTEMS, T5)}
    if (name := names.get(system.lower())) is None:
        raise UserError(f"There is no system {system!r}. Choose {', '.join(names.values())}.")
    if name in READERS:
        setup = plans.table_rows(profile)[0]
        return plans.reader(setup, READERS[name], setup.seeds[0])
    if not profile.distractors.corpora:
        raise UserError("There is no corpus for distractors. Set `dataset` to race or to a file.")
    return distractor_plans.run(profile.distractors, profile.distractors.corpora[0], name).model


def train(profile: Profile, system: str, as_given: bool = False) -> Record:
    """One model's record, with weights. It is only trained if this machine doesn't have it.

    A new reader has the setting `every_blank`, unless the profile is to be taken `as_given`.
    """
    rows = tuple(row.model_copy(update={"every_blank": True}) for row in profile.readers)
    stage = recipe(profile if as_given else profile.model_copy(update={"readers": rows}), system)
    store = Store(models_folder(), records.local_folder(), profile.runtime)
    stored = (store.find(one) for one in (stage, recipe(profile, system)))
    record = next((one for one in stored if one and one.has_local), None) or store.redo(stage)
    _checked(record)
    return record


def reader(name: str | Path = DEFAULT_MODEL) -> "Reader | PromptedReader":
    """A reader by record folder, name or key, or a Transformers folder or hub name.

    A model that writes text is prompted.
    """
    source = _source(str(name), "reader")
    from lib.models import pretrained
    from lib.models.prompted import PromptedReader
    from lib.models.reader import Reader

    with _refusing("reader"):
        if pretrained.writes_text(pretrained.config(source)):
            return Runtime().place(PromptedReader(source))
        loaded = Reader.load(source)
    loaded.assembler.every_blank = True  # also where it was trained without
    return Runtime().place(loaded)


def generator(name: str | Path = DEFAULT_MODEL) -> "Generator | PromptedReader":
    """A generator by record folder, name or key, or a model to prompt by folder or hub name.

    An encoder-decoder in a folder is prompted only if it follows instructions. Otherwise it is
    taken for one that was fine-tuned to write distractors.
    """
    source = _source(str(name), "generator")
    from lib.models.generator import Generator
    from lib.models.prompted import PromptedReader

    folder = Path(source)
    ours = (folder.parent / "record.json").is_file() and folder.name == "local"
    with _refusing("generator"):
        if not folder.is_dir() or ((folder / "config.json").is_file() and not ours):
            model = PromptedReader(source)
            if model.causal or not folder.is_dir() or model.replies_with_a_letter():
                return Runtime().place(model)
        return Runtime().place(Generator.load(source))


def prompted(name: str | Path = DEFAULT_MODEL) -> "PromptedReader":
    """An instruction-tuned model, by folder or hub name."""
    from lib.models.prompted import PromptedReader

    return Runtime().place(PromptedReader(_source(str(name), "reader")))


@cache
def announce(name: str) -> None:
    """Say what a hub name will download, unless it is on this machine already."""
    from huggingface_hub import constants, try_to_load_from_cache

    files = "model.safetensors", "model.safetensors.index.json"
    if not any(isinstance(try_to_load_from_cache(name, file), str) for file in files):
        size = f" (about {DEFAULT_SIZE})" * (name == DEFAULT_MODEL)
        say(f"Downloading {name}{size} from huggingface.co into {constants.HF_HUB_CACHE}, once.")


@contextmanager
def _refusing(kind: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise _refusal(str(error), kind) from error


def _roots() -> list[Path]:
    roots = [records.local_folder(), models_folder()]
    return roots + [root / records.EDITED for root in roots]


def _record(name: str) -> Record | None:
    """The record with this path, name or key. Of several, one of the paper's method comes first."""
    roots = *_roots(), records.published_folder()
    folders = [Path(name).expanduser().absolute()]
    folders += [
        root / f"{start}{name}" for root in roots for start in ("", "reader-", "generator-")
    ]
    opened = [Record.open(one) for one in folders if (one / "record.json").is_file()]
    return max(opened, key=lambda one: (one.has_local, not one.edits), default=None)


def _checked(record: Record) -> Path:
    """The folder of a record's weights, if they are whole. Says if edited code made them."""
    folder = record.local()
    if record.warning:
        say(f"Warning: {record.warning}")
    return folder


def _source(name: str, kind: str) -> str:
    """The folder of weights, or the hub name, that `name` stands for."""
    path = Path(name).expanduser().absolute()
    in_record = path.name == "local" and (path.parent / "record.json").is_file()
    if record := _record(str(path.parent) if in_record else name):
        if record.info["stage"] != kind:
            raise _refusal(f"{name} is not a {kind}: its job was to {record.info['about']}.", kind)
        if not record.has_local:
            raise _refusal(f"{name} has no weights here, since weights are never published.", kind)
        return str(_checked(record))
    if name and path.is_dir():
        return str(path)
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not re.search("-[0-9a-f]{16}$", name)
    if on_hub:
        announce(name)
        return name
    raise _refusal(f"There is no {kind} or folder called {name!r}.", kind)


def _refusal(cause: str, kind: str) -> UserError:
    models = local(kind)
    listed = "; ".join(f"{name_of(record)} ({about(record)})" for record in models[:3])
    more = f"; and {len(models) - 3} more in `mcqbook models`" * (len(models) > 3)
    return UserError(
        f"{cause} `mcqbook train {KINDS[kind]}` trains a {kind}. "
        f"On this machine: {listed or 'none yet'}{more}."
    )
