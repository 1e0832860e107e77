"""Measures from one pass of the examples' gradients gᵢ."""

import torch

from worker.measures.layerwise import Sums, layerwise_sums
from worker.measures.outcome import Estimate, mean_of
from worker.measures.per_example import example_gradients, per_example_sums, why_not_vectorised
from worker.measures.registry import measure
from worker.measures.trained import TrainedRun, shared
from worker.networks import NETWORKS


@measure("thesis", "Jiang et al. 2020", passes=4)
def initial_grad_variance(run: TrainedRun, *, gradient_examples: int | None) -> Estimate:
    """mean ‖gᵢ‖² − ‖mean gᵢ‖² over the training set, after epoch 1."""
    return _variance(run, "epoch1", gradient_examples)


@measure("thesis", "Jiang et al. 2020", passes=4)
def final_grad_variance(run: TrainedRun, *, gradient_examples: int | None) -> Estimate:
    """mean ‖gᵢ‖² − ‖mean gᵢ‖² over the training set, at the final weights."""
    return _variance(run, "final", gradient_examples)


@measure("transfer", "Smith et al. 2021", passes=4)
def implicit_regulariser(run: TrainedRun) -> float:
    """The mean squared norm of a batch's gradient, over all batches of the run's size.

    That is ‖mean gᵢ‖² plus the variance of a mean of B out of N, so no batch has to be drawn.
    """
    total, size = len(run.train), min(run.config.batch_size, len(run.train))
    shrinking = (total - size) / size / max(total - 1, 1)
    of_the_mean = (_sums(run, "final", None).total / total).square().sum().item()
    return of_the_mean + shrinking * _variance(run, "final", None).value


@measure("transfer", "Liang et al. 2019", passes=4)
def fisher_rao_norm(run: TrainedRun) -> float:
    """√(mean (θ·gᵢ)²) over the training set."""
    return _sums(run, "final", None).along.square().mean().sqrt().item()


@shared
def needs_loop(run: TrainedRun) -> bool:
    why = None if run.config.model in NETWORKS else why_not_vectorised(run.network(), run.train)
    if why is not None:
        run.notes.add(f"its gradients are taken an example at a time, which is slower: it cannot be vectorised ({why})")
    return why is not None


@shared
def _sums(run: TrainedRun, moment: str, sample: int | None) -> Sums:
    network, index = run.network(moment), run.sample(run.train, sample, "gradient examples")
    if run.config.model in NETWORKS:
        chunks = layerwise_sums(network, run.train, index)
    else:
        chunks = per_example_sums(network, run.train, index, needs_loop(run))
    squares, along, total = [], [], torch.zeros((), dtype=torch.float64, device=index.device)
    for chunk in chunks:
        squares.append(chunk.squares)
        along.append(chunk.along)
        total = total + chunk.total.double()
    return Sums(torch.cat(squares), total, torch.cat(along))


def _variance(run: TrainedRun, moment: str, sample: int | None) -> Estimate:
    sums = _sums(run, moment, sample)
    count, total = len(sums.squares), len(run.train)
    mean = sums.total / count
    variance = (sums.squares.mean() - mean.square().sum()).item()
    if count == total:
        return Estimate(variance)
    # Drawn without replacement, and this takes out the sample's bias.
    unbiased = variance * count / (count - 1) * (total - 1) / total
    # The variance is a mean of ‖gᵢ − mean g‖², whose spread takes a second pass, now that the mean is known.
    index, centre = run.sample(run.train, sample, "gradient examples"), mean.float()
    chunks = example_gradients(run.network(moment), run.train, index, needs_loop(run))
    distances = torch.cat([(torch.cat(chunk, 1) - centre).norm(dim=1) for chunk in chunks])
    return Estimate(unbiased, mean_of(distances.double().square(), total).standard_error)
