"""The measures of the caller's model, as a table."""

import numbers
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import pandas as pd
import torch

from gensweep.errors import InputError
from gensweep.progress import progress_bar
from gensweep.worker.debugger import is_quit
from gensweep.worker.library.model import RefusingWeightsOf, copies_of, device_of, unwrapped
from gensweep.worker.library.names import Chosen, choose
from gensweep.worker.library.retraining import OwnRetrainer, require_usable
from gensweep.worker.library.tasks import named_loss, read_splits
from gensweep.worker.measures import TrainedRun, compute_measure, free_passes
from gensweep.worker.measures.trained_run import Reasons
from gensweep.worker.precision import keeping_switches, use_repeatable_float32
from gensweep.worker.seeds import seeded
from gensweep.worker.tracebacks import describe_error

REASONS = Reasons(
    no_test_set="it needs a test set; pass one as `test`",
    no_losses="it needs each epoch's training loss; pass them as `losses`",
    no_batch_size="it needs the batch size of training; pass it as `batch_size`",
    no_retraining="it trains again; pass a function (network, seed) that trains in place as `retrain`, and `initial`",
    not_finite="the model's loss on the training set is not finite",
)
CALLER = 3  # the frame that called `gensweep.measure`, for warnings


def measure_model(
    model: Any,
    train: Any,
    names: Any,
    test: Any,
    loss: Any,
    initial: Any,
    losses: Any,
    seed: Any,
    retrain: Any,
    settings: Mapping[str, Any],
) -> pd.DataFrame:
    """`gensweep.measure` describes the arguments."""
    model, chosen, loss = unwrapped(model), choose(names, settings), named_loss(loss)
    losses, known = _epoch_losses(losses), {"seed": _whole("seed", seed, least=0)}
    if settings.get("batch_size") is not None:
        known["batch_size"] = _whole("batch_size", settings["batch_size"], least=1)
    if retrain is not None:
        require_usable(retrain)
    with _as_in_a_sweep(device_of(model)):
        networks = copies_of(model, initial)
        data = {"train": train} if test is None else {"train": train, "test": test}
        splits = read_splits(networks("final"), data, loss, known["seed"], RefusingWeightsOf(model))
        again = None if retrain is None else OwnRetrainer(retrain, networks, splits["train"], known["seed"])
        run = TrainedRun(
            networks,
            *splits.values(),
            losses=losses,
            settings=known,
            seed=known["seed"],
            reasons=REASONS,
            retrain=again,
        )
        rows = _measure_each(chosen, run)
    notes = [f"{note[0].upper()}{note[1:]}." for note in sorted(run.notes)]
    for note in notes:
        warnings.warn(note, stacklevel=CALLER)
    table = pd.DataFrame(rows, columns=["measure", "value", "standard_error", "reason", "seconds"]).set_index("measure")
    table.attrs["notes"] = notes
    return table.astype({"value": float, "standard_error": float})


def _measure_each(chosen: list[Chosen], run: TrainedRun) -> list[dict[str, Any]]:
    """A measure that raises is null, so that the others are not lost."""
    rows = []
    for place, (request, function) in enumerate(bar := progress_bar(chosen, unit="measure")):
        bar.set_description(request.name)
        started = time.perf_counter()
        try:
            rows.append(compute_measure(request, run, function))
        except Exception as error:
            if is_quit(error):
                raise
            reason = f"it raised {describe_error(error)}"
            run.notes.add(f"the measure {request.name} is null, because {reason}")
            rows.append({"measure": request.name, "reason": reason, "seconds": time.perf_counter() - started})
        free_passes(run, [later.request for later in chosen[place + 1 :]])
    return rows


@contextmanager
def _as_in_a_sweep(device: torch.device) -> Iterator[None]:
    """With gradients and repeatable float32, whatever the caller has chosen. All of that is put back afterwards."""
    with (
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        keeping_switches(),
        seeded(0, device),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        use_repeatable_float32()
        yield


def _epoch_losses(losses: Any) -> list[float] | None:
    if losses is None:
        return None
    try:
        if isinstance(losses, str | Mapping | pd.DataFrame):
            raise TypeError(f"it is a {type(losses).__name__}")
        values = [float(loss.detach() if isinstance(loss, torch.Tensor) else loss) for loss in losses]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot read `losses` ({error}); give a list with one number an epoch.") from error
    if not values:
        raise InputError("`losses` is empty; give a list with one number an epoch, or leave it out.")
    return values


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number at least {least}.")
    return int(value)
