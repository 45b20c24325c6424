"""How long stages will take, from the published records' rates. It needs no torch or benchmark.

A stage's work is counted from its settings. Its rate is the median seconds per unit of work of
the published records that are most like it.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from lib import data, records
from lib.data.distractors import CORPORA
from lib.errors import UserError
from lib.records import Record
from lib.stages.stage import Stage

START = 0.5  # seconds that any stage takes to load its model and write its record
GPU_SPEED = 130  # a T4 over one CPU core: a guess, for the kinds of stage that no GPU has published
TOKENS_PER_WORD = 1.3
PROMPT = 50  # tokens of a prompt's instruction and other options
MARKED = {  # samples, and the mean of their options, sentences and tokens
    "onestop": (486, 4, 6, 145),
    "race-evidence": (454, 4, 17, 265),
    "multirc-evidence": (2075, 1, 14, 345),
    "sample-evidence": (12, 4, 4, 90),
}
# Millions of weights that a token passes through, by the first pattern in a model's name.
WEIGHTS = {
    r"^tiny(-t5|-llama)?$": 0.5,
    r"t5.*large": 705,
    r"t5.*base": 198,
    r"t5.*small": 44,
    r"xxlarge": 2416,
    r"xlarge": 1208,
    r"large": 302,
    r"minilm-l6": 10.6,
    r"minilm|small|mini": 21,
    r"distil": 42,
    r"": 85,
}
Settings = dict[str, Any]


class Work(NamedTuple):
    """`traits` go from the one that matters most to the least. `scale` is the model's size."""

    traits: tuple[Any, ...]
    amount: float = 1
    scale: float = 1


class Estimate(NamedTuple):
    """`doubt` is empty, or says why no published record is a good guide."""

    seconds: float
    doubt: str = ""


def describe(stages: Sequence[Stage], device: str = "cpu") -> str:
    """How many stages there are to compute, and about how long they take."""
    estimates = [estimate(stage, device) for stage in stages]
    text = (
        f"{len(stages)} stage{'s are' if len(stages) != 1 else ' is'} missing: "
        f"{duration(sum(one.seconds for one in estimates))} on one "
        f"{'GPU' if device == 'cuda' else 'CPU core'}, at the published records' rates."
    )
    if doubts := dict.fromkeys(one.doubt for one in estimates if one.doubt):
        text += f" That is rough, since {' and '.join(doubts)}."
    return text


def duration(seconds: float) -> str:
    """A time in words, to at most two digits."""
    for unit, size, least in (("day", 86400, 3), ("hour", 3600, 1.5), ("minute", 60, 1)):
        if (count := seconds / size) >= least:
            count = round(2 * count) / 2 if count < 3 else float(f"{round(count):.2g}")
            return f"about {count:,g} {unit}{'s' * (count != 1)}"
    return "under a minute"


def estimate(stage: Stage, device: str = "cpu") -> Estimate:
    """A stage's seconds on one CPU core, or on one GPU if `device` is "cuda"."""
    return from_rates(work(stage.name, stage.settings()), rates(), device)


def from_rates(wanted: Work, known: Sequence[tuple[Work, float, str]], device: str) -> Estimate:
    """The same for any work, given the (work, seconds, device) of finished stages."""
    kind = [one for one in known if one[0].traits[0] == wanted.traits[0]]
    on_gpu = [one for one in kind if one[2] == "cuda" == device]
    alike = on_gpu or [one for one in kind if one[2] == "cpu"]
    if not alike:
        return Estimate(START, "stages of a kind that was never published are not counted")
    for depth in range(2, len(wanted.traits) + 1):
        alike = [one for one in alike if one[0].traits[:depth] == wanted.traits[:depth]] or alike
    rate = median(seconds / (done.amount * done.scale) for done, seconds, _ in alike)
    seconds = float(rate * wanted.amount * wanted.scale)
    if device == "cuda" and not on_gpu:
        doubt = f"some stages have no record from a GPU (a T4 is guessed to be {GPU_SPEED} cores)"
        return Estimate(START + seconds / GPU_SPEED, doubt)
    resized = all(not 0.5 < wanted.scale / done.scale < 2 for done, _, _ in alike)
    doubt = "no record was made with models of this size" * (resized and seconds > 30)
    return Estimate(START + seconds, doubt or "GPUs differ widely in speed" * bool(on_gpu))


@cache
def published(folder: Path) -> list[Record]:
    """The readable records of this book and of the one that came with the package."""
    readable = {}
    for root in dict.fromkeys([records.bundled_book() / "book" / "records", folder]):
        for path in sorted(root.glob("[a-z]*-*/")):
            with suppress(UserError):
                readable[path.name] = Record.open(path, published=True)
    return list(readable.values())


def rates() -> list[tuple[Work, float, str]]:
    """The work, the seconds on one core or GPU, and the device of each published record."""
    return _rates(records.published_folder())


@cache
def _rates(folder: Path) -> list[tuple[Work, float, str]]:
    known = []
    for info in (record.info for record in published(folder)):
        machine = info["hardware"]
        seconds = info["processor_seconds" if machine["device"] == "cpu" else "seconds"]
        with suppress(UserError, LookupError, TypeError):  # data that isn't here, or old settings
            done = work(info["stage"], info["config"])
            known.append((done, seconds * machine["processes"], machine["device"]))
    return known


def work(kind: str, settings: Settings) -> Work:
    """What a stage of this kind has to do, in units that only serve to compare like with like."""
    if kind in ("measure", "marks"):
        return Work(("measure",), _samples(settings["questions"])["tokens"].sum())
    if kind in ("scores", "attributions", "flaws") and "reader" not in settings["model"]:
        return _prompting(kind, settings)
    if kind in ("erased", "validity"):
        count = min(len(_samples(settings["questions"])), _questions(settings["corpus"], "test"))
        name = settings["model" if kind == "erased" else "judge"]["model"]
        tokens = count * (7000 if kind == "erased" else 600)  # as a prompted reader reads them
        return Work(("attributions", "prompted"), tokens, weights(name) / (1 + ("t5" in name)))
    if kind in ("reader", "scores", "attributions", "exam"):
        return _reading(kind, settings)
    if kind == "corpus":
        judged = settings["relevance_encoder"]
        rows = sum(_questions(settings, split) for split in data.SPLITS)
        judging = 7 * rows * weights(judged) if judged else 0  # in questions filtered
        return Work((kind,), len(_split(_dataset(settings), "train")) + judging)
    if kind == "annotations":  # never published, but it reads text as a reader does
        corpus, frozen = settings["corpus"], settings["kind"] == "frozen"
        tokens = _questions(corpus, "train") * _article(corpus) / 3
        return Work(("scores",), tokens, weights(settings["annotator"]) if frozen else 3)
    if kind == "metrics":
        traits = kind, isinstance(settings["outputs"], str)
        return Work(traits, _questions(settings["corpus"], "test"), weights(settings["encoder"]))
    if kind in ("generator", "perplexity", "distractors") and (
        "generator" in settings.get("model", settings)
    ):
        return _generating(kind, settings)
    return Work((kind,))


def weights(model: str) -> float:
    """Millions of weights in a model's layers: from a folder's config.json, or by its name."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        shape = json.loads((Path(model) / "config.json").read_bytes())
        return 12 * shape["num_hidden_layers"] * shape["hidden_size"] ** 2 / 1e6
    name = Path(model).name.lower()
    if size := re.search(r"-([\d.]*\d)([mb])\b", name):  # as in SmolLM2-135M
        return float(size[1]) * {"m": 1, "b": 1000}[size[2]]
    return next(size for pattern, size in WEIGHTS.items() if re.search(pattern, name))


def _reading(kind: str, settings: Settings) -> Work:
    reader = settings.get("model", settings)["reader"]
    samples = _samples(settings["questions"], reader["max_tokens"])
    tokens, erasing = samples["tokens"].sum(), (samples["tokens"] * samples["paragraphs"]).sum()
    traits = kind, reader["head"], bool(settings.get("attributions"))
    if kind == "reader":
        schedule = settings["schedule"]
        steps = schedule["steps"]
        tokens *= steps * schedule["batch"] / len(samples) if steps else schedule["epochs"]
        tokens *= 1.6 if settings["attributions"] else 1  # the passes with a paragraph erased
    elif kind == "attributions":
        tokens = erasing if settings.get("method", "erasure") == "erasure" else 3 * tokens
    elif kind == "exam":
        share = min(1, _questions(settings["corpus"], "test") / len(samples))
        tokens = tokens * share + erasing * min(share, settings["attributed"] / len(samples))
    return Work(traits, tokens, weights(reader["encoder"]))


def _prompting(kind: str, settings: Settings) -> Work:
    """One sequence holds all of a question's options. T5's decoder hardly works."""
    samples, name = _samples(settings["questions"]), settings["model"]["model"]
    erasing = 1 + samples["paragraphs"] if settings.get("method") == "erasure" else 7
    passes = {"scores": 1, "flaws": 8}.get(kind, erasing)
    tokens = ((samples["length"] + PROMPT) * passes).sum()
    return Work(("attributions", "prompted"), tokens, weights(name) / (1 + ("t5" in name)))


def _generating(kind: str, settings: Settings) -> Work:
    trained, corpus = settings.get("model", settings), settings["corpus"]
    model, schedule, article = trained["generator"], trained["schedule"], _article(corpus)
    if pretrained := "name" in model:
        scale = weights(model["name"])
    else:  # the LSTMs' products for a row's share of its article, and the output layer's
        scale = model["width"] * (80 * model["width"] + model["vocabulary"]) / 1e6
    if kind == "generator":
        rows = schedule["batch"] * schedule["steps"] if schedule["steps"] else 0
        rows = rows or 3 * _questions(corpus, "train") * schedule["epochs"]
        amount = rows * (100 + article * (1 if trained["share_articles"] else 4))
    elif kind == "perplexity":
        amount = _questions(corpus, "dev") * article
    else:
        amount = _questions(corpus, "test") * (article + 25 * settings["beam"])
    switches = model.get("switches", {})
    traits = kind, pretrained, switches.get("inputs"), corpus["source"]["name"], switches
    return Work(traits, amount, scale)


def _dataset(corpus: Settings) -> str:
    return "race" if (name := corpus["source"]["name"]) in CORPORA else name


def _questions(corpus: Settings, split: str) -> float:
    """A corpus's size. The filters of those made from RACE keep about half of it."""
    kept = 0.5 if corpus["source"]["name"] in CORPORA else 1
    whole = kept * len(_split(_dataset(corpus), split))
    return min(whole, corpus[f"{split}_questions"] or whole)


def _article(corpus: Settings) -> float:
    """The mean tokens of a corpus's articles."""
    lengths = _split(_dataset(corpus), "dev")["length"]
    short = lengths[lengths <= (corpus["article_tokens"] or lengths.max())]
    return float(short.mean() if len(short) else lengths.min())


def _samples(questions: Settings, window: int = 512) -> pd.DataFrame:
    """Rows like those of a slice, with the `tokens` of all of a sample's sequences."""
    table, rule = _split(questions["dataset"], questions["split"]), questions["rule"]
    table = table[table["length"] <= max(rule["fits"] or 10**9, table["length"].min())]
    if (size := (rule["size"] or 10**9) * max(1, len(rule["levels"]))) < len(table):
        table = table.sample(size, random_state=0)
    sequences = table["options"].where(table["option"] < 0, 1)
    return table.assign(tokens=sequences * table["length"].clip(upper=window))


def _split(dataset: str, split: str) -> pd.DataFrame:
    """Each sample's size: from a benchmark's published measures, or from a file's words."""
    if dataset in MARKED:
        count, *means = MARKED[dataset]
        table = pd.DataFrame([means] * count, columns=["options", "paragraphs", "length"])
        return table.assign(option=-1)
    if dataset in data.BENCHMARKS:
        return _measured(records.published_folder(), dataset, split)
    return _counted(data.dataset(dataset), split)


@lru_cache(maxsize=16)
def _counted(dataset: data.Dataset, split: str) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "option": -1,
            "options": len(q.options),
            "paragraphs": len(q.paragraphs),
            "length": TOKENS_PER_WORD * len(" ".join([*q.paragraphs, q.text]).split()) + 10,
        }
        for q in dataset.load(split)
    )


@cache
def _measured(folder: Path, dataset: str, split: str) -> pd.DataFrame:
    """A benchmark that was never measured counts as RACE's dev split."""
    whole = {
        (questions["dataset"], questions["split"]): record
        for record in published(folder)
        if record.info["stage"] == "measure"
        and not any((questions := record.info["config"]["questions"])["rule"].values())
    }
    return (whole.get((dataset, split)) or whole["race", "dev"]).table("samples")
