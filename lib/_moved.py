"""Keeps released import paths working. Nothing in `lib` uses them."""

import runpy
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

# A released module: the modules that now hold its names, and "old=module:new" for a renamed one.
MOVED = {
    "batching": "models.batching",
    "bench": "tools.bench",
    "book": "SOURCES=report.sources:BOOK report.book report.site",
    "claims": "",
    "claims.distractors": "claims=report.claims:distractors report.claims "
    "experiments.distractor_claims",
    "claims.reading": "claims=report.claims:reading report.claims experiments.reading_claims",
    "claims.scoreboard": "report.chapters.scoreboard",
    "claims.verdicts": "report.claims experiments.verdicts",
    "experiments.accuracy": "report.chapters.accuracy experiments.reader_scores",
    "experiments.cases": "report.chapters.cases experiments.illogical",
    "experiments.corpora": "report.chapters.corpora",
    "experiments.exam": "report.chapters.exam experiments.exam_scores",
    "experiments.generators": "report.chapters.generators experiments.generator_scores",
    "experiments.inspection": "report.chapters.inspection",
    "experiments.logic": "report.chapters.attributions experiments.illogical",
    "experiments.overlap": "experiments.generator_scores",
    "experiments.plans": "plain=experiments.plans:table_rows part=experiments.plans:slice_of",
    "experiments.scale": "report.chapters.scale experiments.costs",
    "models.hmd.decoders": "models.hmd.network models.hmd.fast models.hmd.batch",
    "models.hmd.encoder": "models.hmd.network models.hmd.fast models.hmd.batch",
    "models.hmd.network": "losses models.hmd.fast",
    "models.hmd.settings": "models.hmd.switches",
    "notebook": "report.page",
    "pictures": "report.pictures",
    "plots": "report.plots",
    "plots.diagrams": "report.plots.diagrams",
    "plots.distractors": "report.plots.distractors",
    "plots.reading": "report.plots.reading",
    "plots.scoreboard": "report.plots.scoreboard",
    "ratings": "tools.ratings",
    "readme": "report.readme",
    "schedule": "training.schedule",
    "store": "stages.store",
    "tables": "report.tables",
    "tools.models": "shelf=tools.models:models_folder",
    "verify": "stages.verify",
    "widgets": "tools.playground",
}


class _Released(ModuleType):
    """A module that looks in its entry of `MOVED` for the names that it lacks."""

    def __getattr__(self, name: str) -> Any:
        if f"{self.__name__}.{name}".removeprefix("lib.") in MOVED:
            return import_module(f"{self.__name__}.{name}")
        for place in [] if name.startswith("__") else _places(self.__name__):
            old, _, target = place.rpartition("=")
            module, _, new = target.partition(":")
            if old in ("", name) and (new or name) in (
                names := vars(import_module(f"lib.{module}"))
            ):
                return names[new or name]
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class _Loader(SourceFileLoader):
    """Loads a module of `MOVED`. One whose file is gone is empty, or runs its successor."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Released(spec.name)

    def get_code(self, fullname: str) -> CodeType | None:
        if self.path:
            return super().get_code(fullname)
        source = f"if __name__ == '__main__': __import__('lib')._moved.run({fullname!r})"
        return compile(source, fullname, "exec")

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """As the first finder of `sys.meta_path`."""
        if not name.startswith("lib.") or name.removeprefix("lib.") not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:  # a folder with only a stale __pycache__ has none
            spec.loader = _Loader(name, spec.origin)
            return spec
        package = any(f"lib.{other}".startswith(f"{name}.") for other in MOVED)
        return ModuleSpec(name, _Loader(name, ""), is_package=package)


def _places(name: str) -> list[str]:
    return MOVED[name.removeprefix("lib.")].split()


def run(name: str) -> None:
    """`python -m` with a released name."""
    runpy.run_module(f"lib.{_places(name)[0]}", run_name="__main__")


def install() -> None:
    """Make the released paths importable."""
    sys.meta_path.insert(0, _Loader)
