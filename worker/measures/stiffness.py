"""Gradient transfer: how far one example's gradient points along another's, on a sample of pairs."""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.evaluation import for_each_example
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.example_gradients.directions import factors_of
from gensweep.worker.measures.example_gradients.gradient_paths import by_fastest_path
from gensweep.worker.measures.example_gradients.gram import block_size, gram_matrix
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients
from gensweep.worker.measures.registry import LABELS, Need, Setting, measure
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.task import Task

MOST_LOST = 0.01  # of a sample
NEEDS: dict[str, Need] = {"train": "labels", "test": "test data"}
PairExamples = Annotated[int, Setting(256, ge=3, le=8192)]


class Products(NamedTuple):
    """gᵢ·gⱼ = scalesᵢ · scalesⱼ · gramᵢⱼ."""

    gram: Tensor
    scales: Tensor
    is_lost: Tensor  # whether rounding has taken an example's direction
    rows: dict[str, slice]  # of the "train" and the "test" examples


def _stiffness(kind: str, first: str, second: str, run: TrainedRun, *, pair_examples: PairExamples) -> Estimate:
    sizes = [len(getattr(run, split)) for split in (first, second)]
    gram, _, is_lost, rows = _products(run, pair_examples)
    if not gram[rows[first], rows[second]].isfinite().all():
        raise Undefined("some examples' gradients are not finite")
    if max(is_lost[rows[split]].double().mean().item() for split in (first, second)) > MOST_LOST:
        raise Undefined(
            "examples are fitted so well that their gradients' directions are lost in rounding; only the built-in "
            "cross-entropy, with a whole number for each class, keeps them"
        )
    norms = gram.diagonal().sqrt().clamp_min(1e-150)  # a gradient of zero agrees with none, and opposes none
    values = (gram.sign() if kind == "sign" else gram / norms / norms[:, None])[rows[first], rows[second]]
    if min(values.shape) < 3:
        raise Undefined("there are under three examples to pair")
    # The shares of the two sets that the sample leaves out.
    left = [1 - size / whole for size, whole in zip(values.shape, sizes, strict=True)]
    return _mean_within(values, left[0]) if first == second else _mean_between(values, *left)


for _kind, (_first, _second) in itertools.product(
    ("sign", "cosine"), itertools.combinations_with_replacement(("train", "test"), 2)
):
    measure(
        "transfer",
        "Fort et al. 2019",
        passes=0.5,
        shares="pairs",
        direction="falls",
        needs=tuple(dict.fromkeys(NEEDS[split] for split in (_first, _second))),
        own_network_version=2,
        name=f"{_kind}_stiffness_{_first}_{_second}",
        formula=f"The mean {_kind} of gᵢ·gⱼ, i ≠ j, with i from the {_first} set and j from the {_second} set.",
    )(partial(_stiffness, _kind, _first, _second))


@measure("transfer", "Sankararaman et al. 2020", passes=0.5, needs=LABELS, own_network_version=2, shares="pairs")
def gradient_confusion(run: TrainedRun, *, pair_examples: PairExamples) -> float:
    """max(0, −min gᵢ·gⱼ) over the pairs of a sample of the training set."""
    gram, scales, _, rows = _products(run, pair_examples)
    return (gram * scales * scales[:, None])[rows["train"], rows["train"]].min().neg().clamp_min(0).item()


def _mean_within(values: Tensor, left: float) -> Estimate:
    """A U-statistic. The rows' means show the variance that examples bring, and twice what single pairs do."""
    count = len(values)
    pairs = values[~torch.eye(count, dtype=torch.bool)].view(count, -1)
    of_pairs = 2 * pairs.var().item() / pairs.numel()
    of_examples = max(4 * pairs.mean(1).var().item() / count - 2 * of_pairs * (1 - 2 / count), 0)
    return Estimate(pairs.mean().item(), math.sqrt(left * (of_examples + of_pairs)) if left else None)


def _mean_between(values: Tensor, left_rows: float, left_columns: float) -> Estimate:
    rows, columns = values.mean(1), values.mean(0)
    of_pairs = (values - rows[:, None] - columns).var().item() / values.numel()
    of_means = left_rows * rows.var().item() / len(rows) + left_columns * columns.var().item() / len(columns)
    both = left_rows * left_columns * of_pairs  # which `of_means` holds twice
    return Estimate(values.mean().item(), math.sqrt(max(of_means - both, both)) if left_rows or left_columns else None)


@shared
def _products(run: TrainedRun, size: int) -> Products:
    network = copy_for_example_gradients(run)
    samples = [(part, run.sample(part, size, f"{split} pairs")) for split, part in run.splits.items()]
    inputs, targets = run.train.plain_batch(samples[0][1][:2])
    loss, find_scales = factors_of(run.train.task, outputs_of(network, inputs).detach(), targets)
    found = [for_each_example(find_scales, network, part, index) for part, index in samples]
    scales, is_lost = (torch.cat(parts).cpu() for parts in zip(*found, strict=True))
    surrogates = [(replace(part, task=Task(loss, has_classes=False)), index) for part, index in samples]
    gram = by_fastest_path(run, "final", lambda path: gram_matrix(path, surrogates, block_size(path, *surrogates[0])))
    trained = len(samples[0][1])
    return Products(gram, scales, is_lost, {"train": slice(trained), "test": slice(trained, None)})
