"""A trained HMD-Net at work on one question, for the walk-through."""

from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lib import data
from lib.data.distractors import RACE_DG
from lib.data.triplet import Triplet, as_prose, detokenise, length
from lib.errors import UserError
from lib.experiments import distractor_plans
from lib.experiments.distractor_plans import Run
from lib.experiments.lab import Lab
from lib.metrics.words import overlap
from lib.models.selection import by_jaccard
from lib.stages.inspecting import unpack

if TYPE_CHECKING:
    from lib.models.hmd.generator import Inspection


class Case(NamedTuple):
    """A training question, what the model looks at for its first distractor, and some output."""

    triplet: Triplet
    distractor: str
    seen: "Inspection"
    written: pd.DataFrame
    recited: float  # the share of its output for training questions that is in its training rows


def case(lab: Lab, run: Run, example: int) -> Case | None:
    """None unless the model's weights are here."""
    from lib.models.generator import Generator
    from lib.models.hmd.generator import HmdGenerator

    record, corpus = lab.record(run.model), lab.record(run.model.corpus)
    if not (record and corpus and record.has_local):
        return None
    model, search = HmdGenerator.read(record.local()), run.outputs
    train, test = (search.corpus.read(corpus, split) for split in ("train", "test"))
    if example >= len(train):
        raise UserError(f"example can't be {example}: there are {len(train)} training questions.")
    some = [("Trained on", t) for t in train[:2]] + [("Held out", t) for t in test[:3]]
    searched = Generator(model).write(
        [triplet for _, triplet in some], search.beam, search.max_length
    )
    written = pd.DataFrame(
        {
            "": split,
            "Question and answer": detokenise(f"{t.question} {t.answer}"),
            "Its three distractors": " / ".join(as_prose(x, t) for x in by_jaccard(searches)),
        }
        for (split, t), searches in zip(some, searched, strict=True)
    )
    gold = {text.lower() for triplet in train for text in triplet.distractors}
    recited = [text in gold for one in searched[: len(train[:2])] for text in by_jaccard(one)]
    triplet, text = train[example], train[example].distractors[0]
    return Case(triplet, text, model.inspect(triplet, text), written, float(np.mean(recited)))


def published(example: int) -> Case | None:
    """A question of the sample, as the `long` profile's HMD-Net sees it. It writes nothing here."""
    lab, test = Lab.open("long", "read").only_published(), data.load("sample", "test")
    if example >= len(test):
        raise UserError(f"example can't be {example}: the sample has {len(test)} test questions.")
    run = distractor_plans.run(lab.profile.distractors, RACE_DG, "HMD-Net")
    if (table := lab.table(distractor_plans.inspection(run), "questions")) is None:
        return None
    triplet = Triplet.of(test[example])
    seen = unpack(table.set_index("id").loc[triplet.id], triplet)
    return Case(triplet, triplet.distractors[0], seen, pd.DataFrame(), 0)


def shown(triplet: Triplet) -> pd.DataFrame:
    """A triplet as a table."""
    parts = {
        "Article": " ".join(triplet.sentences),
        "Question": triplet.question,
        "Answer": triplet.answer,
    }
    rows = [*parts.items(), *(("Real distractors", text) for text in triplet.distractors)]
    return pd.DataFrame({"Part": part, "Text": detokenise(text)} for part, text in rows)


def evidence(case: Case) -> str:
    """The sentence that gets the most weight from the question, and from the answer."""
    sentences = case.triplet.sentences
    starts = np.cumsum([0, *map(length, sentences)])[:-1]
    q, a = (np.add.reduceat(case.seen.softsel[name].sum(0), starts).argmax() for name in "qa")
    holder = _holder(case)
    return (
        f"The question gives most weight to the sentence “{detokenise(sentences[q])}” The answer "
        f"gives most to “{detokenise(sentences[a])}”, which is "
        f"{'also' if a == holder else 'not'} the sentence that shares most words with it."
    )


def scores(case: Case) -> str:
    """Where the sentence that holds the answer stands by its η."""
    eta, holder = np.asarray(case.seen.eta), _holder(case)
    place = 1 + int((eta > eta[holder]).sum())
    follows = "as the design intends" if place > len(eta) / 2 else "although it should come low"
    return (
        f"The sentence that shares most words with the answer is “"
        f"{detokenise(case.triplet.sentences[holder])}” It ranks {place} of {len(eta)}, {follows}."
    )


def agreement(case: Case) -> str:
    """What the first decoder looks at most, and how much the decoders' attention has in common."""
    pairs = combinations(case.seen.attention, 2)
    shared = np.mean([np.minimum(a, b).sum(-1) for a, b in pairs])
    first, words = case.seen.attention[0][:-1], " ".join(case.triplet.sentences).split()
    reading = "at much the same words" if shared > 0.5 else "at different words"
    step, word = np.unravel_index(first.argmax(), first.shape)
    return (
        f"Decoder 1 looks hardest at “{words[word]}”, as it predicts “"
        f"{case.distractor.split()[step]}”. On average, two decoders have {shared:.0%} of their "
        f"attention in common, so they look {reading}."
    )


def _holder(case: Case) -> int:
    return int(overlap(case.triplet.answer, case.triplet.sentences).argmax())


def learnt(lab: Lab, run: Run) -> str:
    """What the model's perplexity says about those outputs."""
    model, check = lab.record(run.model), lab.record(run.perplexity)
    if not model or not check:
        return ""
    dev = check.summary
    reading = (
        "So it has learnt something that carries over."
        if dev["beats_unigram"]
        else "So whatever it has learnt from its training rows doesn't carry over."
    )
    return (
        f"This model has seen {model.summary['rows']:,} distractors. On held-out ones its "
        f"perplexity, for which lower is better, is {dev['perplexity']:,.0f}; guessing each word "
        f"by its frequency gives {dev['unigram_perplexity']:,.0f}. {reading}"
    )
