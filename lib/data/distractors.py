"""The distractor datasets: filters that make them from exams, and Gao et al.'s released files."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from lib.config import digest
from lib.data import sources
from lib.data.benchmarks import MALFORMED
from lib.data.triplet import BLANK, Triplet, length

RACE_DG, RACE_PLUS, OFFICIAL = "race-dg", "race++-dg", "race-dg-official"
CORPORA = (RACE_DG, RACE_PLUS, OFFICIAL)

Filter = Callable[[Triplet, str], bool]
"""Whether to keep one distractor of a triplet."""

_STOP_WORDS = """
    a about above after again against all also am an and any are as at be because been before being
    below between both but by ca can could did do does doing down during each few for from had has
    have having he her here hers herself him himself his how i if in into is it its itself just may
    me might more most must my myself no nor not now of off on once only or other our ours out over
    own same shall she should so some such than that the their theirs them themselves then there
    these they this those through to too under until up us very was we were what when where which
    while who whom why will with wo would you your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
_OTHER_OPTIONS = re.compile(
    r"\b(?:all|none|both|neither|either)(?: \w+){0,3} above\b"
    r"|\b(?:all|none|both|neither|either)(?: of)? (?:[b-e]|a (?:and|or|nor|,) [b-e])(?!\S)"
    r"|(?<!\S)(?<!vitamin )(?<!vitamins )[a-e] (?:and|or|nor|&) [a-e](?: \.)?$"
)


def no_inner_blank(triplet: Triplet, distractor: str) -> bool:
    """The question has no blank, other than a final one."""
    return BLANK not in triplet.question


def draws_on_article(triplet: Triplet, distractor: str) -> bool:
    """The distractor's content words occur five times or more in the article, all told."""
    counts = _content_words(triplet.sentences)
    return sum(counts[word] for word in distractor.lower().split()) >= 5


def stands_alone(triplet: Triplet, distractor: str) -> bool:
    """The distractor is not like "all of the above" or "both A and B"."""
    return not _OTHER_OPTIONS.search(distractor.lower())


def long_enough(triplet: Triplet, distractor: str) -> bool:
    """Question, answer and distractor have three tokens or more."""
    return min(map(length, (triplet.question, triplet.answer, distractor))) >= 3


FILTERS: dict[str, dict[str, Filter]] = {
    RACE_DG: {"inner blank": no_inner_blank, "little in the article": draws_on_article},
    RACE_PLUS: {
        "refers to other options": stands_alone,
        "under three tokens": long_enough,
        "inner blank": no_inner_blank,
    },
}


def within(cap: int) -> Filter:
    """The limits on training rows: under 40 sentences of under 60 tokens, and `cap` in all."""

    def fits(triplet: Triplet, distractor: str) -> bool:
        sentences = _lengths(triplet.sentences)
        rest = sum(map(length, (triplet.question, triplet.answer, distractor)))
        return len(sentences) < 40 and max(sentences) < 60 and sum(sentences) + rest < cap

    return fits


def keep(triplets: Iterable[Triplet], test: Filter) -> list[Triplet]:
    """The distractors that pass, and the triplets that still have one."""
    passed = ((t, tuple(d for d in t.distractors if test(t, d))) for t in triplets)
    return [replace(triplet, distractors=kept) for triplet, kept in passed if kept]


def without_repeats(triplets: Iterable[Triplet]) -> list[Triplet]:
    """Each distractor once, and none that is empty or is the answer."""
    once = (
        replace(t, distractors=tuple({d.lower(): d for d in t.distractors}.values()))
        for t in triplets
    )
    return keep(once, lambda triplet, text: text.lower() not in ("", triplet.answer.lower()))


def opening(triplet: Triplet) -> str:
    """An article's first 150 letters and digits, by which reprints of it are known."""
    return _opening(triplet.sentences)


def take(triplets: Sequence[Triplet], longest: int | None, questions: int | None) -> list[Triplet]:
    """Some `questions` on articles of at most `longest` tokens, drawn article by article."""
    pool = [t for t in triplets if not longest or sum(_lengths(t.sentences)) <= longest]
    return sorted(pool, key=lambda triplet: triplet.passage_id)[:questions]  # the ids are hashes


def statistics(triplets: Sequence[Triplet]) -> dict[str, float]:
    """Counts, and the means over rows that the slides give, under the slides' names."""
    totals: Counter[str] = Counter()
    for triplet in triplets:
        count = len(triplet.distractors)
        totals["avg_article_tokens"] += count * sum(_lengths(triplet.sentences))
        totals["avg_question_tokens"] += count * length(triplet.question)
        totals["avg_answer_tokens"] += count * length(triplet.answer)
        totals["avg_distractor_tokens"] += sum(map(length, triplet.distractors))
        totals["avg_sentences"] += count * len(triplet.sentences)
    rows = sum(len(triplet.distractors) for triplet in triplets)
    return {
        "articles": len({triplet.passage_id for triplet in triplets}),
        "questions": len(triplets),
        "rows": rows,
        **{name: round(total / rows, 2) for name, total in totals.items()},
        "avg_distractors_per_question": round(rows / max(len(triplets), 1), 2),
    }


def official(path: Path, split: str) -> list[Triplet]:
    """A split of the released RACE DG, from its archive or folder: the "original" if it has two."""
    files = {}
    for name, lines in sources.members(path, f"*{split}*.json"):
        try:
            files[name] = _gather(json.loads(line) for line in lines if line.strip())
        except MALFORMED as error:
            raise sources.damaged(path, f"{name} is not in the format of RACE DG") from error
    if not files:
        raise sources.damaged(path, f"it has no {split} split")
    return files[min(files, key=lambda name: ("updated" in name, name))]


def _gather(rows: Iterable[Any]) -> list[Triplet]:
    def join(tokens: list[str]) -> str:
        return " ".join(" ".join(tokens).split())

    triplets: dict[str, Triplet] = {}
    for row in rows:
        name = f"{row['id']['file_id']}#{row['id']['question_id']}"
        if name not in triplets:
            sentences = tuple(filter(None, map(join, row["sent"]))) or (BLANK,)
            question, answer = (join(row[key]) or BLANK for key in ("question", "answer_text"))
            triplets[name] = Triplet(name, digest(sentences)[:10], sentences, question, answer)
        more = (*triplets[name].distractors, join(row["distractor"]))
        triplets[name] = replace(triplets[name], distractors=more)
    return list(triplets.values())


@lru_cache(maxsize=16)
def _content_words(sentences: tuple[str, ...]) -> Counter[str]:
    words = " ".join(sentences).lower().split()
    return Counter(word for word in words if word.isalpha() and word not in STOP_WORDS)


@lru_cache(maxsize=16)
def _lengths(sentences: tuple[str, ...]) -> list[int]:
    return [length(sentence) for sentence in sentences]


@lru_cache(maxsize=16)
def _opening(sentences: tuple[str, ...]) -> str:
    return re.sub(r"[\W_]+", "", " ".join(sentences)[:600].lower())[:150]
