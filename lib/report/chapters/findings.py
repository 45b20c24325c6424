"""What page one and the README lead with: one picture, and the findings in plain sentences."""

from collections.abc import Iterable

from lib.experiments import generator_scores, illogical, plans, reader_scores
from lib.experiments.distractor_plans import TRIVIAL
from lib.experiments.generator_scores import Row
from lib.experiments.lab import Lab
from lib.experiments.verdicts import EXPLAINED, SUPPORTED
from lib.metrics.intervals import Estimate
from lib.profiles.readers import ReaderSetup
from lib.report import claims
from lib.report.chapters import cases, gpu, prompted

Finding = tuple[str, str]
"""A paragraph of Markdown, and the chapter behind it."""


def picture(lab: Lab) -> list[cases.Case]:
    """The sample's most illogical question, as the first prompted reader explains it. Where none
    has been published, the profile's own baseline stands in."""
    shown = prompted.cases(with_prompted(lab))
    shown = shown or cases.cases(lab, plans.case_rows(lab.profile)[0], "sample")
    return [
        case._replace(explanations=dict([*case.explanations.items()][:1])) for case in shown[:1]
    ]


def with_prompted(lab: Lab) -> Lab:
    """This lab, or if it has no prompted reader, the published part of `long`."""
    return lab if lab.profile.prompted.models else Lab.open("long", "read").only_published()


def findings(lab: Lab) -> list[Finding]:
    """Those whose runs exist."""
    parts = [
        (_retraining(lab), "main_table"),
        (_shrinking(lab), "retraining"),
        (_correlation(lab), "correlation"),
        *((_on_a_gpu(other), "main_table") for other in gpu.labs(lab)),
        (prompted.finding(with_prompted(lab).results("evidence")), "evidence"),
        (_generators(lab), "distractor_results"),
    ]
    return [(text, chapter) for text, chapter in parts if text]


def _retraining(lab: Lab) -> str:
    check = claims.j1(lab).checks[0]
    rows = [row for row in plans.judged_rows(lab.profile) if reader_scores.gain(lab, row)]
    if not (gain := check.estimate):
        return ""
    lead = _effect(gain, enough=not check.shortage)
    names = _listed(map(reader_scores.dataset, rows))
    text = (
        f"**Retraining {lead}.** On {'average over ' * (len(rows) > 1)}{names}, it changed the "
        f"benchmark score by {_with_interval(gain, '+.1f', ' points')}."
    )
    if check.paper:
        theirs = _listed(sorted({*map(reader_scores.paper_encoder, rows)}))
        text += f" The paper reports a gain of {check.paper:.1f} with {theirs}."
    return text + (_limits(lab, rows) if lab.profile.name != "paper" else "")


def _effect(gain: Estimate, enough: bool) -> str:
    """Without `enough` seeds and training, no interval shows a change."""
    if enough and (gain.high < 0 or gain.low > 0):
        return "made the reader worse" if gain.high < 0 else "improved the reader"
    return "showed no gain" if gain.value < 0 else "made no clear difference"


def _on_a_gpu(lab: Lab) -> str:
    """A sentence for each reader that a GPU profile has results for."""
    claim = claims.j1(lab)
    if not (check := claim.checks[0]).estimate:
        return ""
    effect = _effect(check.estimate, enough=not check.shortage)
    text = f"**In the larger runs of the `{lab.profile.name}` profile, retraining {effect}.**"
    said = ""
    for row in gpu.rows(lab):
        column = reader_scores.columns(row)[-1]
        before, after = reader_scores.paired(lab, column, (row, "baseline"), (row, "retrained"))
        gain, theirs = reader_scores.gain(lab, row) or after - before, gpu.paper(lab, row, column)
        reader = (
            f"After {row.epochs} epochs on all of {column.dataset}, `{reader_scores.encoder(row)}`"
        )
        subject, said = "The same encoder" if reader == said else reader, reader
        head = " with DUMA, an extra layer of attention," * (row.head == "duma")
        text += (
            f" {subject}{head} has a {column.split} {column.metric} of {before.value:.1f}%. "
            f"Retraining changes that by {_with_interval(gain, '+.1f', ' points')}, where the "
            f"paper reports {theirs[1] - theirs[0]:+.1f} with {reader_scores.paper_encoder(row)}."
        )
    return (
        f"{text} On these runs, the claim that retraining helps is {claim.verdict}. We kept the "
        "paper's weight for the penalty, and another might do better."
    )


def _limits(lab: Lab, rows: list[ReaderSetup]) -> str:
    short = ", trained on short passages only" * any(row.train.fits for row in rows)
    text = f" This can't refute the paper, since our reader is `{reader_scores.encoder(rows[0])}`"
    text += f"{short}."
    level = reader_scores.score(lab, rows[0], "baseline", reader_scores.columns(rows[0])[-1])
    if isinstance(level.estimate, Estimate) and level.paper and level.paper > 0:
        text += (
            f" Before retraining it scores {level.estimate.value:.0f}% on {level.dataset}, and "
            f"the paper's reader {level.paper:.0f}%."
        )
    if untuned := [reader_scores.dataset(row) for row in rows if not _tuned(lab, row)]:
        text += f" For {_listed(untuned)}, we didn't tune the penalty's weight."
    return text


def _tuned(lab: Lab, row: ReaderSetup) -> bool:
    """Whether a study or a finished search compared values of α on this row's dataset."""
    search = [plans.scores(row, "retrained", row.seeds[0], "dev", alpha) for alpha in row.alphas]
    studied = any(one.dataset == row.dataset for one in lab.profile.study)
    return studied or (bool(search) and all(map(lab.record, search)))


def _shrinking(lab: Lab) -> str:
    claim, rows = claims.j4(lab), plans.judged_rows(lab.profile)
    if not claim.checks or not all(check.estimate for check in claim.checks[:3]):
        return ""
    cut, _, logical = (check.estimate.value for check in claim.checks[:3] if check.estimate)
    lead = {
        SUPPORTED: "Retraining does remove illogical attributions",
        EXPLAINED: "Retraining shrinks the illogical attributions, but the sensible ones too",
    }.get(claim.verdict, "Whether retraining removes illogical attributions is not settled")
    tables = illogical.before_and_after(lab, rows[0], "test")
    before, after = (illogical.share(tables, when, centred=True).value for when in ("", "_after"))
    return (
        f"**{lead}.** On {reader_scores.dataset(rows[0])} the illogical score falls by {cut:.0f}%, "
        f"and the attributions that push the right way fall by {logical:.0f}%. Counting only "
        f"what can change an answer, the illogical share goes from {before:.0f}% to {after:.0f}%."
    ) + " The reader mostly learns to lean less on every paragraph." * (claim.verdict == EXPLAINED)


def _correlation(lab: Lab) -> str:
    claim = claims.j3(lab)
    if not ((fall := claim.checks[0].estimate) and (lead := claim.checks[2].estimate)):
        return ""
    finding = {
        SUPPORTED: "The reader errs more where its illogical score is high",
        EXPLAINED: "The reader errs more where its illogical score is high, but that follows from "
        "the score's definition",
    }.get(claim.verdict, "Whether a high illogical score goes with more errors is not settled")
    return (
        f"**{finding}.** With the questions grouped by that score, its correlation with the error "
        f"rate is {fall.value:.2f}. Both are computed from the answer key, and computing both "
        f"from a random key gives {(fall - lead).value:.2f}."
    ).replace(" -", " −")


def _generators(lab: Lab) -> str:
    if not lab.profile.distractors.corpora or not (check := claims.h1(lab).checks[0]).estimate:
        return ""
    lead = "HMD-Net beats" if check.verdict == SUPPORTED else "We can't confirm that HMD-Net beats"
    text = (
        f"**{lead} the earlier generators.** Its lead in BLEU, averaged over four of them, is "
        f"{_with_interval(check.estimate, '+.1f')}, and its authors report {check.paper:+.1f}."
    )
    ours, copy = (generator_scores.estimate(lab, Row(name)) for name in ("HMD-Net", TRIVIAL[0]))
    if ours and copy and (copy - ours).low > 0:
        text += (
            f" BLEU is a poor judge here: HMD-Net scores {ours.value:.1f}, and simply copying the "
            f"right answer scores {copy.value:.1f}."
        )
    if lab.profile.name != "paper":
        text += " Our generators are smaller than theirs, and trained far less."
    return text


def _with_interval(estimate: Estimate, spec: str, unit: str = "") -> str:
    value, low, high = (format(x, spec) for x in (estimate.value, estimate.low, estimate.high))
    return f"{value}{unit} (95% interval {low} to {high})".replace("-", "−")


def _listed(names: Iterable[str]) -> str:
    *first, last = dict.fromkeys(names)
    return f"{', '.join(first)} and {last}" if first else last
