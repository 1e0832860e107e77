"""Twins: two trainings that are the run's up to epoch k, and then differ in the order of the examples."""

import math
from typing import Annotated, Any

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.evaluation import for_each_example
from gensweep.worker.measures.estimate import Estimate, WithCurve, mean_of
from gensweep.worker.measures.inspection.copies import copy_for_outputs
from gensweep.worker.measures.registry import Setting, measure
from gensweep.worker.measures.retraining.line import SHARES, StateDict, losses_on_line
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.train_again import Retraining
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.seeds import derived_seed

RetrainingEpoch = Annotated[int, Setting(0, ge=0, le=1_000_000)]
TwinPairs = Annotated[int, Setting(1, ge=1, le=32)]
DIVERGED = "it diverged when it was trained again in another order"


def _two_a_pair(settings: dict[str, Any]) -> int:
    return 2 * settings["twin_pairs"]


@measure(
    "retraining",
    "Frankle et al. 2020",
    passes=22,
    needs=("labels", "first weights", "retraining"),
    trainings=_two_a_pair,
)
def instability(run: TrainedRun, *, retraining_epoch: RetrainingEpoch, twin_pairs: TwinPairs) -> WithCurve:
    """The greatest training loss on the line between two trainings from epoch k in other orders, less their mean."""
    pairs = _twins(run, retraining_epoch, twin_pairs)
    losses = torch.stack([losses_on_line(run, *pair) for pair in pairs])
    barriers = losses.amax(1) - (losses[:, 0] + losses[:, -1]) / 2
    curve = [{"share": share, "loss": loss} for share, loss in zip(SHARES, losses.mean(0).tolist(), strict=True)]
    return WithCurve(mean_of(barriers) if twin_pairs > 1 else Estimate(barriers.item()), curve)


@measure(
    "retraining",
    "Jiang et al. 2022",
    passes=0.4,
    needs=("labels", "test data", "first weights", "retraining"),
    trainings=_two_a_pair,
)
def disagreement(run: TrainedRun, *, retraining_epoch: RetrainingEpoch, twin_pairs: TwinPairs) -> Estimate:
    """The share of test inputs to which those two trainings give different classes. It reads no test label."""
    run.require_classes()
    test = run.test
    pairs = _twins(run, retraining_epoch, twin_pairs)
    differ = torch.stack(
        [_answers(run, first, test) != _answers(run, second, test) for first, second in pairs]
    ).double()
    return Estimate(differ.mean().item(), _standard_error(differ))


def twin_seed(seed: int, twin: int) -> int:
    """The order seed of a run's twin, from 0. numpy takes no more than 32 bits."""
    return derived_seed(seed, "twin", twin) % 2**32


def _twins(run: TrainedRun, epoch: int, pairs: int) -> list[tuple[StateDict, StateDict]]:
    copy_for_outputs(run)  # a network that it refuses is not worth training
    found = []
    for twin in range(2 * pairs):
        if (weights := _twin(run, epoch, twin)) is None:
            raise Undefined(DIVERGED)
        found.append(weights)
    if all(torch.equal(weight, found[1][name]) for name, weight in found[0].items() if isinstance(weight, Tensor)):
        run.notes.add("training again in two orders gave the same weights, so the seed seems to change nothing")
    return list(zip(found[::2], found[1::2], strict=True))


@shared
def _twin(run: TrainedRun, epoch: int, twin: int) -> StateDict | None:
    return run.retrained(Retraining(after=epoch, order_seed=twin_seed(run.seed, twin))).weights


def _answers(run: TrainedRun, weights: StateDict, examples: Examples) -> Tensor:
    network = copy_for_outputs(run)
    network.load_state_dict(weights)
    best, answers = for_each_example(lambda outputs, _: outputs.max(1), network, examples)
    if not best.isfinite().all():
        raise Undefined(DIVERGED)
    return answers


def _standard_error(table: Tensor) -> float | None:
    """Of the mean, where the rows (pairs) and the columns (inputs) are both samples. One row hides its own luck."""
    pairs, inputs = table.shape
    if inputs == 1:
        return None
    of_inputs = table.mean(0).var().item() / inputs
    if pairs == 1:
        return math.sqrt(of_inputs)
    of_pairs = table.mean(1).var().item() / pairs
    residuals = table - table.mean(0) - table.mean(1, keepdim=True) + table.mean()
    in_both = residuals.square().sum().item() / ((pairs - 1) * (inputs - 1) * table.numel())
    return math.sqrt(of_inputs + of_pairs - min(in_both, of_inputs, of_pairs))
