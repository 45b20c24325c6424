"""Part II's last stage: every metric, for each question, so that tables need no references."""

from collections import Counter
from typing import ClassVar, Literal

import pandas as pd

from lib.data import lexicons
from lib.data.lexicons import GloVe
from lib.data.submissions import as_scored
from lib.data.triplet import Triplet
from lib.metrics import embeddings, generation
from lib.models.hmd.switches import NamesModels
from lib.models.selection import by_rank
from lib.stages.corpus import Corpus
from lib.stages.erased import Erased
from lib.stages.generating import SELECTIONS, Generate, identify
from lib.stages.job import Job
from lib.stages.stage import Output, Stage
from lib.stages.submitted import Submitted

Trivial = Literal["copy the answer", "commonest distractors", "ends of close sentences"]


def sentence_ends(triplet: Triplet) -> list[str]:
    """The last eight tokens of the three sentences closest to the question, by Jaccard index."""
    question, sentences = triplet.question.lower(), map(str.lower, triplet.sentences)
    closest = sorted(sentences, key=lambda sentence: -generation.jaccard(sentence, question))
    return by_rank([[" ".join(sentence.split()[-8:]) for sentence in closest]])


def written(
    job: Job, source: Generate | Erased | Submitted | Trivial, corpus: Corpus
) -> dict[str, dict[str, list[str]]]:
    """The test questions' three distractors as lower-case tokens, by selection and then by id."""
    test = corpus.triplets(job, "test")
    if isinstance(source, Generate):
        table = job.record(source).table("questions").set_index("id")
        return {name: table[name].map(list).to_dict() for name in SELECTIONS}
    if isinstance(source, Erased):  # it writes for the exam's questions alone
        rows = job.record(source).table("questions")[["id", "texts"]].to_numpy()
        texts = {name: [*map(as_scored, three)] for name, three in rows}
    elif isinstance(source, Submitted):
        texts = source.texts([t.id for t in test])
    elif source == "copy the answer":
        texts = {t.id: [t.answer.lower()] * 3 for t in test}
    elif source == "ends of close sentences":
        texts = {t.id: sentence_ends(t) for t in test}
    else:
        counts = Counter(d.lower() for t in corpus.triplets(job, "train") for d in t.distractors)
        commonest = by_rank([sorted(counts, key=lambda text: (-counts[text], text))])
        texts = {t.id: commonest for t in test}
    return dict.fromkeys(SELECTIONS, texts)


class Judge(Stage, NamesModels):
    """Scores a generator's output, a file's or a trivial rule's. The record holds no text.

    `positions` has a row per selection, position and question; `pairs`, per selection and
    question. `lib.metrics.generation.corpus_scores` turns any part of either into scores.
    """

    name: ClassVar = "metrics"
    version: ClassVar = 1
    needs_local: ClassVar = ("corpus",)
    models: ClassVar = ("encoder",)
    outputs: Generate | Erased | Submitted | Trivial
    corpus: Corpus
    meteor: bool = True
    glove: GloVe | None = "6B.300d"
    encoder: str = "bert-base-uncased"  # for BERT-CS

    def describe(self) -> str:
        who = self.outputs if isinstance(self.outputs, str) else self.outputs.title()
        return f"score {who} on {self.corpus.source.title()} test"

    def check(self) -> None:
        if self.meteor:
            lexicons.require_wordnet()

    def compute(self, job: Job) -> Output:
        by_id = written(job, self.outputs, self.corpus)
        test = [t for t in self.corpus.triplets(job, "test") if t.id in by_id["jaccard"]]
        chosen, ids = {name: [by_id[name][t.id] for t in test] for name in by_id}, identify(test)
        places = [(name, position) for name in chosen for position in range(3)]
        cases = [(n, three[p]) for name, p in places for n, three in enumerate(chosen[name])]
        distinct = {case: row for row, case in enumerate(dict.fromkeys(cases))}
        scores = self._score(job, [text for _, text in distinct], [test[n] for n, _ in distinct])

        positions = pd.concat(
            [ids.assign(selection=name, position=p + 1) for name, p in places], ignore_index=True
        ).join(scores.iloc[[distinct[case] for case in cases]].reset_index(drop=True))
        pairs = pd.concat(
            ids.assign(selection=name).join(generation.similarity(threes).round(2))
            for name, threes in chosen.items()
        )
        first = generation.corpus_scores(positions[: len(test)])
        summary = {"questions": len(test)} | {name: float(x[0]) for name, x in first.items()}
        return Output({"positions": positions, "pairs": pairs}, summary)

    def _score(self, job: Job, texts: list[str], triplets: list[Triplet]) -> pd.DataFrame:
        from lib.models.features import Frozen

        references = [list(dict.fromkeys(map(str.lower, t.distractors))) for t in triplets]
        everything = texts + [gold for golds in references for gold in golds]
        table = generation.statistics(texts, references)
        if self.meteor:
            lexicons.require_wordnet()
            table["METEOR (NLTK)"] = generation.meteor(texts, references)
        if self.glove:
            vectors = lexicons.glove(self.glove, " ".join(everything).split())
            table = table.join(embeddings.word_vector_scores(texts, references, vectors))
        vectors = job.place(Frozen(self.encoder, job.device)).sentences(everything)
        table["BERT-CS"] = embeddings.bert_cs(texts, references, vectors)
        table["copies answer"] = [
            100.0 * generation.same_words(text, triplet.answer)
            for text, triplet in zip(texts, triplets, strict=True)
        ]
        return table.round(1)  # a corpus's mean moves by about 0.001, and the record is far smaller
