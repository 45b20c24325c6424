"""Blinded, shuffled sheets for raters, and the key that says which system wrote what."""

import os
import random
from pathlib import Path
from string import ascii_uppercase

from lib.config import digest
from lib.data import Question, sheets
from lib.data.triplet import Triplet, as_prose, detokenise
from lib.errors import UserError
from lib.experiments import distractor_plans
from lib.experiments.lab import Lab
from lib.tools.ratings.protocols import KEY, PROTOCOLS
from lib.tools.text import printable

PER_ARTICLE = 3


def export(
    lab: Lab,
    folder: Path,
    protocol: str,
    questions: int | None = None,
    sets: int | None = None,
    raters: int | None = None,
    seed: int = 0,
) -> list[Path]:
    """Write `key.csv` and a file in `sheets/` for each rater, and return the sheets.

    The numbers default to the slides'. The folder must be new or empty.
    """
    if protocol not in PROTOCOLS:
        raise UserError(f"There is no protocol {protocol!r}. Choose {' or '.join(PROTOCOLS)}.")
    real = Path(os.path.realpath(folder))  # new/../study doesn't exist until new is made
    if real.exists() and (not real.is_dir() or any(real.iterdir())):
        raise UserError(f"{folder} is not an empty folder, and may hold ratings. Choose a new one.")
    plan, rng = PROTOCOLS[protocol], random.Random(seed)
    setup = lab.profile.distractors
    if not setup.corpora:
        raise UserError("There is no corpus for distractors. Set `dataset` to race or to a file.")
    first = {system: _first_distractors(lab, system) for system in plan.systems}
    source = distractor_plans.corpus(setup, setup.corpora[0]).source
    typed = {question.id: question for question in source.questions("test")}
    written = {
        triplet: {system: as_prose(texts[triplet.id], triplet) for system, texts in first.items()}
        for triplet in source.triplets("test")
        if all(triplet.id in texts for texts in first.values())
    }
    chosen = _choose(list(written), questions or plan.questions)
    sets, raters = sets or plan.sets, min(raters or plan.raters, len(chosen))
    # Items carry a tag of this export, so a sheet from another can't be tallied with its key.
    tag = "".join(
        "BCDFGHJKLMNPQRST"[int(digit, 16)]
        for digit in digest([protocol, seed, sets, [(t.id, written[t]) for t in chosen]])[:4]
    )
    letters, key, files = ascii_uppercase[: len(plan.systems)], [], []
    offered = letters if protocol == "comparative" else ["distractor"]
    header = ["item", "passage", "question", "answer", *offered, *plan.columns]
    for group in range(1, sets + 1):
        pages: list[list[list[str]]] = [[] for _ in range(raters)]
        for n, triplet in enumerate(chosen):
            code, systems = f"{tag}-{group}-{n + 1}", rng.sample(plan.systems, len(letters))
            items: dict[str, list[str]] = {}
            for letter, system in zip(letters, systems, strict=True):
                item = code if protocol == "comparative" else code + letter
                items.setdefault(item, [item, *_texts(triplet, typed.get(triplet.id))])
                items[item].append(written[triplet][system])
                key.append([item, protocol, group, printable(triplet.id), letter, system])
            blanks = [""] * len(plan.columns)
            pages[n * raters // len(chosen)] += [
                [*map(printable, row), *blanks] for row in items.values()
            ]
        for rater, rows in enumerate(pages, 1):
            files.append(folder / "sheets" / f"set{group}-rater{rater:02}.csv")
            sheets.write_rows(files[-1], header, rows)
    sheets.write_rows(folder / "key.csv", KEY, key)
    return files


def _first_distractors(lab: Lab, system: str) -> dict[str, str]:
    """A system's first distractor for each test question of the main corpus, by id."""
    setup = lab.profile.distractors
    table = lab.table(distractor_plans.run(setup, setup.corpora[0], system).outputs, "questions")
    if table is None:
        command = lab.command("distractor_results")
        raise UserError(f"{system} has not written its distractors yet. Run: {command}")
    return dict(zip(table["id"], table["jaccard"].str[0], strict=True))


def _texts(triplet: Triplet, typed: Question | None) -> list[str]:
    """Passage, question and answer as they were typed, unless the corpus only has their tokens."""
    if typed:
        return ["\n".join(typed.paragraphs), typed.text, typed.options[typed.correct[0]]]
    return [*map(detokenise, (" ".join(triplet.sentences), triplet.question, triplet.answer))]


def _choose(triplets: list[Triplet], count: int) -> list[Triplet]:
    """Three questions of each article, in a fixed order. Articles with fewer come last."""
    articles: dict[str, list[Triplet]] = {}
    for triplet in sorted(triplets, key=lambda triplet: triplet.passage_id):
        articles.setdefault(triplet.passage_id, []).append(triplet)
    groups = sorted((group[:PER_ARTICLE] for group in articles.values()), key=len, reverse=True)
    return [triplet for group in groups for triplet in group][:count]
