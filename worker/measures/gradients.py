"""How much the examples' gradients disagree."""

import math

import torch
from torch import nn

from worker.measures.layerwise import has_rules_for, layerwise_sums
from worker.measures.per_example import example_gradients, per_example_sums
from worker.measures.registry import Estimate, measure
from worker.measures.trained import TrainedRun


@measure
def initial_grad_variance(run: TrainedRun, *, gradient_examples: int | None) -> Estimate:
    """mean ‖gᵢ‖² − ‖mean gᵢ‖² over the training set, after epoch 1."""
    return _variance(run, run.network("epoch1"), gradient_examples)


@measure
def final_grad_variance(run: TrainedRun, *, gradient_examples: int | None) -> Estimate:
    """mean ‖gᵢ‖² − ‖mean gᵢ‖² over the training set, at the final weights."""
    return _variance(run, run.network("final"), gradient_examples)


def _variance(run: TrainedRun, network: nn.Module, sample: int | None) -> Estimate:
    total = len(run.train)
    count = min(sample or total, total)
    index = torch.randperm(total, generator=run.generator("gradient examples"))[:count].to(run.train.device)
    squares, gradient_sum = [], torch.zeros((), dtype=torch.float64, device=run.train.device)
    sums = layerwise_sums if has_rules_for(network) else per_example_sums
    for chunk_squares, chunk_sum in sums(network, run.train, index):
        squares.append(chunk_squares)
        gradient_sum = gradient_sum + chunk_sum.double()
    squared_norms = torch.cat(squares)
    variance = (squared_norms.mean() - (gradient_sum / count).square().sum()).item()
    if count == total:
        return Estimate(variance)
    # Drawn without replacement: the first factor takes out the sample's bias, the second narrows its error.
    unbiased = variance * count / (count - 1) * (total - 1) / total
    # The variance is a mean of ‖gᵢ − mean g‖², whose spread takes a second pass, now that the mean is known.
    mean = (gradient_sum / count).float()
    distances = [(torch.cat(chunk, 1) - mean).norm(dim=1) for chunk in example_gradients(network, run.train, index)]
    spread = torch.cat(distances).double().square().std().item()
    return Estimate(unbiased, spread * math.sqrt((1 - count / total) / count))
