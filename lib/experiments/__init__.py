"""The experiments by name. Each is a function from a profile to its stages."""

from collections.abc import Callable, Iterable

from lib.errors import UserError
from lib.experiments import distractor_plans, exam_plan, plans, prompted_plans
from lib.profiles import Profile
from lib.stages.stage import Stage, with_inputs

OVERVIEW = "overview"  # the verdicts, which read all of the experiments
EXPERIMENTS: dict[str, Callable[[Profile], Iterable[Stage]]] = {
    "benchmarks": plans.benchmarks,
    "main_table": plans.main_table,
    "duma": plans.duma,
    "correlation": plans.correlation,
    "retraining": plans.retraining,
    "case_studies": plans.case_studies,
    "study": plans.study,
    "evidence": prompted_plans.evidence,
    "strong_readers": prompted_plans.strong_readers,
    "distractor_data": distractor_plans.distractor_data,
    "distractor_results": distractor_plans.distractor_results,
    "ablations": distractor_plans.ablations,
    "validity": exam_plan.validity,
    "exam": exam_plan.exam,
}


def plan(profile: Profile, names: Iterable[str] = ()) -> list[Stage]:
    """The stages that these experiments read (by default all), grouped by the model they use.

    So a model's inference comes straight after its training, while its weights are at hand.
    """
    groups: dict[str, dict[str, Stage]] = {}
    names = list(names)
    for name in EXPERIMENTS if OVERVIEW in names or not names else names:
        if name not in EXPERIMENTS:
            raise UserError(f"There is no experiment {name!r}. Choose {', '.join(EXPERIMENTS)}.")
        for stage in EXPERIMENTS[name](profile):
            models = [one for one in with_inputs([stage]) if one.trains]
            groups.setdefault(models[-1].key if models else stage.key, {})[stage.key] = stage
    return [stage for group in groups.values() for stage in group.values()]
