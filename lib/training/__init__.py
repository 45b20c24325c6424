"""Training: `fit` for readers and generators, over one loop. Importing this loads no torch."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from lib.devices import Runtime
from lib.errors import UserError
from lib.functions import resolve
from lib.training.schedule import Schedule

if TYPE_CHECKING:
    from lib.attribution import Explanation

PENALTIES = ("paper", "margin")
READER_SCHEDULE = {"lr": 2e-5, "batch": 24, "epochs": 3, "warmup": 0.1}


def penalty_of(given: Any) -> str | Callable[..., Any]:
    """A built-in penalty's name, or else the user's function."""
    return resolve("penalty", given, PENALTIES, ("logits", "erased", "label"))


def fit[Model](
    reader: Model,
    questions: Sequence[Any],
    *,
    against: "Sequence[Explanation] | None" = None,
    alpha: float = 0.5,
    penalty: str | Callable[..., Any] = "paper",
    epochs: int | None = None,
    lr: float | None = None,
    batch: int | None = None,
    seed: int = 0,
    dev: Sequence[Any] | None = None,
    **settings: Any,
) -> Model:
    """Train a reader, or a generator, in place and on a GPU if there is one. Returns it.

    With `against`, a baseline's explanation of each question, a reader's loss is cross-entropy
    + `alpha` · `penalty`. That is "paper", "margin", "module:function", or a function
    `f(logits, erased, label)` that returns a scalar. A reader trains for 3 epochs with lr 2e-5
    and batches of 24 unless told otherwise. `settings` are any others of `Schedule` and `Runtime`,
    such as `warmup`, `mixed_precision` and `device`.

    Afterwards `reader.history` is a frame with a row for each step. With `dev` questions, each
    epoch's last row also has a reader's `dev_accuracy`, which changes nothing in the weights.
    """
    from lib.models.generator import Generator
    from lib.models.reader import Reader
    from lib.training import generators, readers

    model: Any = reader
    questions, dev = list(questions), None if dev is None else list(dev)
    if not questions or dev == []:
        raise UserError(f"There are no {'dev ' if questions else ''}questions to train with.")
    if not (isinstance(seed, int) or hasattr(seed, "__index__")) or not 0 <= seed < 2**63:
        raise UserError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    if not 0 <= alpha < float("inf"):
        raise UserError(f"alpha must be 0 or more, not {alpha!r}.")
    if against is None and penalty != "paper":
        raise UserError("A penalty needs against=, a baseline's explanations of these questions.")
    chosen = {"epochs": epochs, "lr": lr, "batch": batch}
    settings |= {name: value for name, value in chosen.items() if value is not None}

    if isinstance(model, Reader):
        schedule, runtime = _split(READER_SCHEDULE | settings)
        penalty = penalty_of(penalty)
        samples, held_out, indexes = readers.prepare(model, questions, dev, against, penalty, seed)
        model.history = readers.train(
            runtime.place(model),
            samples,
            schedule,
            seed,
            runtime,
            indexes,
            alpha,
            penalty,
            held_out,
        )
        return reader
    if not isinstance(model, Generator):
        raise UserError(f"fit trains a Reader or a Generator, not a {type(model).__name__}.")
    if against is not None:
        raise UserError("against= is for readers. A generator is trained on its distractors alone.")
    length = {"steps": None} if epochs else {}
    schedule, runtime = _split(generators.defaults(model) | length | settings)
    model.history = generators.train(runtime.place(model), questions, schedule, seed, runtime, dev)
    return reader


def _split(settings: dict[str, Any]) -> tuple[Schedule, Runtime]:
    where = {name: settings.pop(name) for name in Runtime.model_fields if name in settings}
    try:
        return Schedule(**settings), Runtime(**where)
    except ValidationError as error:
        first = error.errors()[0]
        known = ", ".join([*Schedule.model_fields, *Runtime.model_fields])
        why = f"the settings are {known}" if first["type"] == "extra_forbidden" else first["msg"]
        raise UserError(f"fit can't take {first['loc'][0]}={first['input']!r}: {why}.") from error
