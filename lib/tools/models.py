"""Trained models: list those on this machine, load one by name, or train one."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lib import records
from lib.devices import Runtime
from lib.errors import UserError
from lib.experiments import distractor_plans, plans
from lib.models.hmd.switches import SYSTEMS
from lib.profiles import Profile
from lib.profiles.distractors import T5
from lib.records import Record
from lib.stages.stage import Stage
from lib.stages.store import Store

if TYPE_CHECKING:
    from lib.models.generator import Generator
    from lib.models.reader import Reader

READERS = {"reader": "baseline", "retrained": "retrained"}
KINDS = {"reader": "reader", "generator": T5}  # and what to train to get one


def models_folder() -> Path:
    """Where `train` keeps its records. Among the book's, new weights under a published key would
    put that model's published scores and attributions out of date."""
    return records.local_folder() / "models"


def local(*kinds: str) -> list[Record]:
    """The readers and generators whose weights are on this machine, newest first."""
    found = {}
    for root in (models_folder(), records.local_folder()):
        for folder in (one for kind in kinds or KINDS for one in root.glob(f"{kind}-*")):
            with suppress(UserError):
                if (record := Record.open(folder)).has_local:
                    found[folder.name] = record
    return sorted(found.values(), key=lambda record: -record.info["created"])


def about(record: Record) -> str:
    """What a model is, and what it was trained on."""
    return record.info["about"].removeprefix("train ")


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


def train(profile: Profile, system: str) -> Record:
    """One model's record, with weights. It is only trained if this machine doesn't have it."""
    stage, store = (
        recipe(profile, system),
        Store(models_folder(), records.local_folder(), profile.runtime),
    )
    record = store.find(stage)
    return record if record and record.has_local else store.redo(stage)


def reader(name: str | Path) -> "Reader":
    """A reader by record folder, name or key, or a Transformers folder or hub name."""
    source = _source(str(name), "reader")
    from lib.models.reader import Reader

    loaded = _load(Reader, source, "reader")
    # A third party's tokeniser may not know its model's limit. RoBERTa counts from padding + 1.
    if (positions := getattr(loaded.model.config, "max_position_embeddings", None) or 0) > 0:
        embeddings = getattr(loaded.model.base_model, "embeddings", None)
        positions -= getattr(embeddings, "padding_idx", -1) + 1
        loaded.assembler.max_tokens = min(loaded.assembler.max_tokens, positions)
    return loaded


def generator(name: str | Path) -> "Generator":
    """A generator by record folder, name or key."""
    source = _source(str(name), "generator")
    from lib.models.generator import Generator

    return _load(Generator, source, "generator")


def _load(loader: Any, source: str, kind: str) -> Any:
    try:
        model = loader.load(source)
    except UserError as error:
        raise _refusal(str(error), kind) from error
    model.budget = Runtime().budget()
    return model.to(Runtime().start().device)


def _source(name: str, kind: str) -> str:
    """The folder of weights, or the hub name, that `name` stands for."""
    roots = records.local_folder(), models_folder(), records.published_folder()
    path = Path(name).expanduser().absolute()
    named = [root / f"{start}{name}" for root in roots for start in ("", "reader-", "generator-")]
    found = [Record.open(one) for one in (path, *named) if (one / "record.json").is_file()]
    if record := max(found, key=lambda one: one.has_local, default=None):
        if record.info["stage"] != kind:
            raise _refusal(f"{name} is not a {kind}: its job was to {record.info['about']}.", kind)
        if not record.has_local:
            raise _refusal(f"{name} has no weights here, since weights are never published.", kind)
        return str(record.local())
    if name and path.is_dir():
        return str(path)
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not re.search("-[0-9a-f]{16}$", name)
    if kind == "reader" and on_hub:
        return name
    raise _refusal(f"There is no {kind} or folder called {name!r}.", kind)


def _refusal(cause: str, kind: str) -> UserError:
    found = local(kind)
    listed = "; ".join(f"{record.folder.name} ({about(record)})" for record in found[:3])
    more = f"; and {len(found) - 3} more in `mcqbook models`" * (len(found) > 3)
    return UserError(
        f"{cause} `mcqbook train {KINDS[kind]}` trains a {kind}. "
        f"On this machine: {listed or 'none yet'}{more}."
    )
