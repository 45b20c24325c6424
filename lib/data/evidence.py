"""Questions on which people marked the sentences behind an option. Each paragraph is a sentence."""

import json
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lib.config import digest
from lib.data import benchmarks, files, paragraphs, sources
from lib.data.question import Question

EVIDENCE = "evidence"  # for the right option
TEMPTING = "tempting"  # the span that a wrong option was written from
UNSUPPORTED = "unsupported"  # that same span, for an option that has no support in the text
LEVEL = "Ele"  # the easiest of OneStopQA's three wordings of each paragraph


class Mark(NamedTuple):
    """The sentences that someone tied to an option."""

    kind: str
    option: int
    sentences: tuple[int, ...]


class Marked(NamedTuple):
    """A question, the article that its passage comes from, and its marks."""

    question: Question
    article: str
    marks: tuple[Mark, ...]
    reworded: str = ""  # the evidence in other words, which would be a second right option


def onestop() -> Iterator[Marked]:
    """OneStopQA. Its right answer always comes first, so the options are shuffled by the id."""
    for a, article in enumerate(_json("onestop", "onestop_qa.json")["data"]):
        for p, paragraph in enumerate(article["paragraphs"]):
            text = paragraph[LEVEL]
            sentences = tuple(paragraphs.sentences(text["context"], glued=False))
            owners = [i for i, sentence in enumerate(sentences) for _ in sentence.split()]
            for n, item in enumerate(paragraph["qas"]):
                name = f"{a + 1}-{p + 1}#{n}"
                places = random.Random(name).sample(range(4), 4)  # of the answers, in their order
                options = tuple(item["answers"][places.index(j)] for j in range(4))
                critical, source = (
                    tuple(sorted({i for lo, hi in _pairs(spans[n]) for i in owners[lo : hi + 1]}))
                    for spans in (text["a_spans"], text["d_spans"])
                )
                marks = (
                    Mark(EVIDENCE, places[0], critical),
                    Mark(TEMPTING, places[2], source),
                    Mark(UNSUPPORTED, places[3], source),
                )
                question = Question(name, sentences, item["question"], options, (places[0],))
                words, spans = paragraph["Adv"]["context"].split(), paragraph["Adv"]["a_spans"][n]
                reworded = " ".join(w for lo, hi in _pairs(spans) for w in words[lo : hi + 1])
                yield Marked(question, str(a + 1), marks, reworded)


def race() -> Iterator[Marked]:
    """RACE-M's dev questions for which at least one of two people found evidence."""
    people = [_json("race-evidence", f"*annotator{n}.json") for n in (1, 2)]
    for question in benchmarks.load("race", "dev"):
        article, _, n = question.id.partition("#")
        sentences = tuple(paragraphs.sentences("\n".join(question.paragraphs)))
        chosen = [_locate(one[article][int(n)], sentences) for one in people if article in one]
        if marks := tuple(Mark(EVIDENCE, question.correct[0], own) for own in chosen if own):
            yield Marked(replace(question, paragraphs=sentences), article, marks)


def multirc() -> Iterator[Marked]:
    """MultiRC's dev questions, with their right options alone: the evidence is for those."""
    document = _json("multirc", "dev_*-fixedIds.json")
    items = (item for entry in document["data"] for item in entry["paragraph"]["questions"])
    for question, item in zip(benchmarks.multirc(document), items, strict=True):
        right = tuple(question.options[j] for j in question.correct)
        used = tuple(i for i in sorted(item["sentences_used"]) if i < len(question.paragraphs))
        if right and used:
            question = replace(question, options=right, correct=tuple(range(len(right))))
            marks = tuple(Mark(EVIDENCE, j, used) for j in question.correct)
            yield Marked(question, question.passage_id, marks)


def sample() -> Iterator[Marked]:
    """The bundled sample's test questions, by paragraph. Their marks are model-labelled."""
    marks = json.loads(Path(__file__).with_name("sample-marks.json").read_bytes())
    for question in files.read(Path(__file__).with_name("sample.jsonl")):
        if own := marks.get(question.id):
            made = tuple(Mark(kind, option, tuple(where)) for kind, option, *where in own)
            yield Marked(question, question.passage_id, made, question.paragraphs[own[0][2]])


MARKED = {
    "onestop": onestop,
    "race-evidence": race,
    "multirc-evidence": multirc,
    "sample-evidence": sample,
}


def load(name: str) -> tuple[Marked, ...]:
    """One of `MARKED`: downloaded if need be, and checked against its fingerprint."""
    return _load(name, sources.folder())


@cache
def _load(name: str, folder: Path) -> tuple[Marked, ...]:
    try:
        marked = tuple(MARKED[name]())
    except benchmarks.MALFORMED as error:
        raise sources.damaged(folder, f"its copy of {name} has another format") from error
    if content(marked) != benchmarks.fingerprint(name, "test"):
        raise sources.damaged(folder, f"its {len(marked):,} questions differ from {name}'s")
    return marked


def content(marked: tuple[Marked, ...]) -> str:
    """A digest of the questions and their marks."""
    return digest([benchmarks.content(one.question for one in marked), [one[1:] for one in marked]])


def _json(source: str, pattern: str) -> Any:
    path = sources.fetch(source)
    for name, lines in sources.members(path, pattern):
        try:
            return json.loads(b"".join(lines))
        except ValueError as error:
            raise sources.damaged(path, f"{name} is not JSON") from error
    raise sources.damaged(path, f"it has no file {pattern}")


def _pairs(numbers: list[int]) -> Iterable[tuple[int, int]]:
    return zip(numbers[::2], numbers[1::2], strict=True)


def _locate(quotations: list[str], sentences: tuple[str, ...]) -> tuple[int, ...]:
    """The sentences that the quotations overlap. Spaces and punctuation are ignored."""
    letters = [_letters(sentence) for sentence in sentences]
    spans = [*pairwise(accumulate(map(len, letters), initial=0))]
    text = "".join(letters)
    quoted = [(at, at + len(q)) for q in map(_letters, quotations) if (at := text.find(q)) >= 0]
    return tuple(i for i, (lo, hi) in enumerate(spans) if any(a < hi and lo < b for a, b in quoted))


def _letters(text: str) -> str:
    return re.sub(r"-[lr][rsc]b-|[\W_]", "", text.lower())  # "-LRB-" is a tokenised bracket
