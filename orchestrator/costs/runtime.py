"""What runs will cost, in work and time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gensweep.format.settings import SEEDS
from gensweep.orchestrator.costs.fit import Case, predict, seconds_by_work
from gensweep.orchestrator.costs.measuring import measuring_work
from gensweep.orchestrator.costs.remainder import Remainder
from gensweep.orchestrator.costs.sizes import NO_BEARING, epoch_work
from gensweep.orchestrator.costs.timings import Timing
from gensweep.worker.config import Run, RunConfig
from gensweep.worker.values import as_tuples

# An array of three is least, likely, most.
MEASURING_EPOCHS = np.array([2, 5, 9])  # what the thesis's measures cost, until a run has been measured
SPREAD = np.array([0.8, 1, 1.3])  # of an epoch's time, between runs and along one
LENGTH_SPREAD = np.array([0.7, 1, 1.5])
OVERRUN = np.array([1, 1.2, 1.5])  # a run that has outlasted its guess ends at this multiple of its epochs so far
SNAPSHOT_EPOCHS = 0.4  # a forward pass over both sets, where an epoch takes about three over the larger
LR_POWER = -0.5  # until timings say otherwise, a run's epochs go with this power of its learning rate

Work = Callable[[RunConfig], float]  # of an epoch

_without_seeds = attrgetter(*(field.name for field in fields(RunConfig) if field.name not in SEEDS))


class Seconds(NamedTuple):
    """Of one device."""

    least: float
    likely: float
    most: float
    lengths_are_known: bool  # if not, `likely` takes some runs to need all their epochs


def can_converge(config: RunConfig) -> bool:
    return bool(config.milestone) or config.stop_on == "error"


def most_work(left: Remainder, data: str | None = None) -> float:
    return epoch_work(left.run.config, data) * left.most_epochs


def estimate(remainders: Iterable[Remainder], timed: Sequence[Timing], work_of: Work = epoch_work) -> Seconds:
    """The time that unfinished runs need together."""
    kinds = _alike(remainders)
    each, lengths_are_known = estimate_each([kind[0] for kind in kinds], timed, work_of)
    least, likely, most = (np.array([len(kind) for kind in kinds]) @ each).tolist()
    return Seconds(least, likely, most, lengths_are_known)


def estimate_each(remainders: Sequence[Remainder], timed: Sequence[Timing], work_of: Work) -> tuple[np.ndarray, bool]:
    """A row of seconds for each unfinished run, and whether the lengths are known, as in `Seconds`."""
    paces, measuring = _paces(timed, [left.run for left in remainders], work_of)
    lengths, lengths_are_known = _lengths(timed, remainders)
    work = np.array([_work_range(left, row) for left, row in zip(remainders, lengths.tolist(), strict=True)])
    epochs, measures = work.reshape(-1, 3, 2).transpose(2, 0, 1)
    return epochs * paces + measures * measuring, lengths_are_known


def seconds_taken(left: Remainder, timing: Timing) -> float:
    """What `left` cost, by the run's own timing now that it has ended."""
    epochs, measures = _work(left, timing.epochs or left.done, left.to_repeat)
    return epochs * timing.epoch_seconds + measures * (timing.measure_seconds or 0)


def _alike(remainders: Iterable[Remainder]) -> list[list[Remainder]]:
    """By kind: most of a large sweep's runs differ only in their seed."""
    kinds: dict[object, list[Remainder]] = defaultdict(list)
    for left in remainders:
        run, held = left.run, left.held
        asked = (run.group, run.measures, run.snapshots, run.measure_at)
        has = held and (held.has_diverged, tuple(held.weights), tuple(held.snapshots.items()), *held.measures.items())
        kinds[asked, _without_seeds(run.config), _reused(run), left.done, left.to_train, has].append(left)
    return list(kinds.values())


def _work_range(left: Remainder, lengths: Sequence[float]) -> list[tuple[float, float]]:
    least, most = left.sure_to_repeat, left.to_repeat
    return [_work(left, *each) for each in zip(lengths, (least, (least + most) / 2, most), strict=True)]


def _work(left: Remainder, length: float, repeated: float) -> tuple[float, float]:
    """The epochs, with snapshots counted as such, and the `measuring_work`, in a run that ends after `length`."""
    held = left.held_if_it_ends_at(round(length))
    epochs = length - left.done + repeated + left.retraining_if_it_ends_at(round(length))
    epochs += len(held.lacking_snapshots(left.run)) * SNAPSHOT_EPOCHS
    return epochs, sum(map(measuring_work, held.lacking_measures(left.run).values()))


def _paces(timed: Sequence[Timing], runs: Sequence[Run], work_of: Work) -> tuple[np.ndarray, np.ndarray]:
    """For each run, the seconds of an epoch, and those of as much measuring as the thesis's."""
    seconds, all_runs = [timing.epoch_seconds for timing in timed], [*(timing.run for timing in timed), *runs]
    works = [work_of(run.config) for run in all_runs]
    here = _of_this_launch(timed, range(len(timed)))
    by_work = seconds_by_work([works[i] for i in here], [seconds[i] for i in here], works)
    earlier = [timing.is_earlier for timing in timed] + [False] * len(runs)
    cases = [
        Case(scale, _settings(run, NO_BEARING) | {"earlier": is_earlier})
        for run, scale, is_earlier in zip(all_runs, by_work, earlier, strict=True)
    ]
    known, wanted = cases[: len(timed)], cases[len(timed) :]
    fitted = predict(known, seconds, cases, power=1)
    paces = fitted[len(known) :] * SPREAD
    measured = _of_this_launch(timed, [i for i, timing in enumerate(timed) if timing.measure_seconds is not None])
    if not measured:
        return paces, paces * MEASURING_EPOCHS
    # Measuring is fitted in epochs, since a run shows its pace long before it is measured.
    ratios = [timed[i].measure_seconds / fitted[i, 1] for i in measured]
    return paces, paces * predict([known[i] for i in measured], ratios, wanted, power=0)


def _of_this_launch(timed: Sequence[Timing], indices: Sequence[int]) -> Sequence[int]:
    """Or all, until it has any. An earlier launch may have had other hardware, and other measures."""
    return [i for i in indices if not timed[i].is_earlier] or indices


def _lengths(timed: Sequence[Timing], remainders: Sequence[Remainder]) -> tuple[np.ndarray, bool]:
    """The epoch after which each run will end, and whether the runs that have ended say so for all of them."""
    caps = np.array([left.done + left.to_train for left in remainders], dtype=float)
    lengths, are_known = np.outer(caps, np.ones(3)), True
    open_ended = [i for i, left in enumerate(remainders) if left.to_train and can_converge(left.run.config)]
    for goes_on in (False, True):
        if runs := {i: remainders[i].run for i in open_ended if bool(remainders[i].run.origins) == goes_on}:
            lengths[list(runs)], has_peers = _guess_lengths(timed, list(runs.values()))
            are_known &= has_peers
    done = np.array([left.done for left in remainders])[:, None]
    return np.clip(lengths, np.maximum(done + 1, done * OVERRUN), caps[:, None]), are_known


def _guess_lengths(timed: Sequence[Timing], runs: Sequence[Run]) -> tuple[np.ndarray, bool]:
    """For runs that go on from earlier ones, only those that got further count."""
    beyond = min(map(_reused, runs))
    ended = [t for t in timed if t.epochs and t.epochs > beyond and can_converge(t.run.config)]
    guesses = np.array([(1, run.config.max_epochs, run.config.max_epochs) for run in runs], dtype=float)
    if not ended:
        return guesses, False
    known, wanted = (
        [Case(run.config.lr, _settings(run, (*SEEDS, "lr"))) for run in some] for some in ([t.run for t in ended], runs)
    )
    fitted = predict(known, [timing.epochs or 0 for timing in ended], wanted, LR_POWER) * LENGTH_SPREAD
    # Other groups give a fair guess, but no bounds.
    groups = {timing.run.group for timing in ended}
    has_peers = np.array([run.group in groups for run in runs])
    guesses[:, 1], guesses[has_peers] = fitted[:, 1], fitted[has_peers]
    return guesses, True


def _reused(run: Run) -> int:
    return run.origins[0].epoch if run.origins else 0


def _settings(run: Run, left_out: Iterable[str]) -> dict[str, object]:
    settings = {name: as_tuples(value) for name, value in run.config.settings().items()} | {"group": run.group}
    for name in left_out:
        settings.pop(name, None)
    return settings
