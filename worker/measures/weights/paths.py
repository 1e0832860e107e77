"""Sums over the paths through a network, of the product of the weights on each."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.inputs import map_inputs, outputs_of
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.folding import folded
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.tracebacks import describe_error


@torch.no_grad()
def log_path_sum(run: TrainedRun, transform: Callable[[Tensor], Tensor], from_biases: bool = False) -> float:
    """One pass of an all-ones input through the transformed weights. Paths start at inputs, or also at biases."""
    original = folded(run)
    first = run.train.first_inputs(1)
    biases: list[tuple[Tensor, Tensor]] = []  # each with its transformed value

    def outputs_at(value: float) -> Tensor:
        for bias, transformed in biases:
            bias.copy_(value * transformed)
        return outputs_of(network, map_inputs(lambda x: torch.full_like(x, value, dtype=torch.float64), first))

    try:
        network, layers = copy.deepcopy((original.network, list(original.inputs)))
        network.double()
        outputs_at(1)
    except Exception as error:
        if not is_refusal(error):
            raise
        raise Undefined(f"it needs a copy of the network in float64, which fails ({describe_error(error)})") from error
    for layer in layers:
        layer.weight.copy_(transform(layer.weight))
        if from_biases and layer.bias is not None:
            biases.append((layer.bias, transform(layer.bias)))
        else:
            layer.bias = None
    if outputs_at(0).any():
        raise Undefined("the network adds constants outside its layers")
    # The sum scales with the input and the biases, which so can be moved to keep a deep network's within range.
    for scale in (1.0, 1e-290, 1e290):
        if 1e-290 < (total := outputs_at(scale).sum().item()) < math.inf:
            return math.log(total) - math.log(scale)
    raise Undefined("the sum over paths is zero, or past the range of float64")
