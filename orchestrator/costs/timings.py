"""What the store says of how long its runs took."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gensweep.orchestrator.costs.measuring import measuring_work, trainings
from gensweep.worker.config import Run
from gensweep.worker.store.survey import RunState


class Timing(NamedTuple):
    run: Run
    epoch_seconds: float
    measure_seconds: float | None = None  # for as much work as the thesis's seven
    epochs: int | None = None  # if it has ended
    device: str = ""
    is_earlier: bool = False  # than the launch in hand, and so perhaps from other hardware


def timings(runs: Iterable[Run], states: Mapping[str, RunState]) -> list[Timing]:
    """Of the runs that have begun; or, if none has, of the earlier runs from which they go on."""
    runs = list(runs)
    if found := [timing for run in runs if (timing := timing_of(run, states[run.run_id]))]:
        return found
    origins = ((run, states.get(run.origins[0].config.run_id)) for run in runs if run.origins)
    # Under another stopping rule, an origin's length says nothing.
    return [timing._replace(epochs=None) for run, state in origins if state and (timing := timing_of(run, state))]


def timing_of(run: Run, state: RunState, before: RunState | None = None) -> Timing | None:
    """Reused epochs are among a run's seconds as well as its epochs. Measures that it had `before` are left out."""
    if state.state in ("converged", "max_epochs"):
        measuring = _measure_seconds(run, state, before or RunState())
        return Timing(run, state.row["train_seconds"] / state.epoch, measuring, state.epoch, state.row["device"])
    if not state.row and state.epoch and state.attempt.get("seconds"):
        return Timing(run, state.attempt["seconds"] / state.epoch)
    return None


def _measure_seconds(run: Run, state: RunState, before: RunState) -> float | None:
    if state.is_active and not state.measures.issuperset(run.measures):  # it gets them one by one, after its row
        return None
    held = state.measures or (run.measures if state.attempt.get("state") == "done" else ())
    taken = [request for request in held if request not in before.measures]
    seconds = (state.row["measure_seconds"] or 0) - (before.row.get("measure_seconds") or 0)
    work = 0 if trainings(taken) else measuring_work(taken)  # how much of it was retraining is not known
    return seconds / work if seconds > 0 and work else None
