"""The flow through a network whose weights are all made positive."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.worker.inputs import Inputs, map_inputs, outputs_of, tensors_of
from gensweep.worker.measures.initialisation.batches import note_padding
from gensweep.worker.measures.initialisation.saliency import ABDELFATTAH, saliency
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients
from gensweep.worker.measures.inspection.watching import require_unscripted
from gensweep.worker.measures.registry import measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.frozen_norms import has_statistics
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.tracebacks import describe_error

LEAST = 1e-280  # under which a sum's terms lose digits
SCALES = (2.0**-960, 2.0**960)
TRIAL_SCALE = 2.0**-100
USUAL_EPSILON = 1e-5  # for a batch norm that does not show its own, as Hugging Face's frozen ones


@measure(
    "initialisation",
    ABDELFATTAH,
    direction="falls",
    is_logarithm=True,
    needs=("first weights",),
    survives=("rescaling",),
)
def synflow(run: TrainedRun) -> float:
    """ln Σ |w·∂R/∂w| at the first weights' magnitudes, where R sums the outputs for an input of ones, without batch
    norm.
    """
    note_padding(run)
    if LEAST < (flow := _flow(run, 1.0)) < math.inf:
        return math.log(flow)
    # Scaling the input, the biases and R by s scales the flow by s², which brings a very deep network's within range.
    if _is_homogeneous(run):
        for scale in SCALES:
            if LEAST < (flow := _flow(run, scale)) < math.inf:
                return math.log(flow) - 2 * math.log(scale)
    raise Undefined("the flow is zero, or past the range of float64")


@torch.enable_grad()
def _flow(run: TrainedRun, scale: float) -> float:
    network = _scaled_copy(run, scale)
    for weight in network.parameters():
        weight.detach().abs_()
    outputs = _outputs(network, _constant_input(run, scale))
    (scale * outputs.sum()).backward()
    return saliency(run, network) if outputs.isfinite().all() else math.inf


@torch.no_grad()
def _is_homogeneous(run: TrainedRun) -> bool:
    """Whether the outputs scale with the input and biases. The weights keep their signs, and so stay in range."""
    plain, scaled = (_outputs(_scaled_copy(run, scale), _constant_input(run, scale)) for scale in (1.0, TRIAL_SCALE))
    return bool(plain.any()) and bool((scaled / TRIAL_SCALE - plain).abs().max() <= 1e-9 * plain.abs().max())


def _scaled_copy(run: TrainedRun, scale: float) -> nn.Module:
    """In float64, without batch norm, and with its biases scaled."""
    network = copy_for_example_gradients(run, "initial").double()
    require_unscripted(network)
    for layer in filter(has_statistics, network.modules()):
        _neutralise(layer)
    for layer in network.modules():
        if isinstance(bias := getattr(layer, "bias", None), nn.Parameter):
            bias.detach().mul_(scale)
    return network


@torch.no_grad()
def _neutralise(norm: Any) -> None:
    """Makes a batch norm the identity. Its forward pass must stay, since timm's also applies the activation."""
    neutral = {"running_mean": 0, "running_var": 1 - getattr(norm, "eps", USUAL_EPSILON), "weight": 1, "bias": 0}
    for name, value in neutral.items():
        if isinstance(tensor := getattr(norm, name, None), Tensor):
            tensor.fill_(value)


def _constant_input(run: TrainedRun, value: float) -> Inputs:
    inputs = run.train.first_inputs(1)
    if not all(part.is_floating_point() for part in tensors_of(inputs)):
        raise Undefined("the inputs hold whole numbers, such as tokens, for which an input of ones has no meaning")
    return map_inputs(lambda part: torch.full_like(part, value, dtype=torch.float64), inputs)


def _outputs(network: nn.Module, inputs: Inputs) -> Tensor:
    try:
        return outputs_of(network, inputs)
    except Exception as error:
        if not is_refusal(error):
            raise
        raise Undefined(f"it needs a copy of the network in float64, which fails ({describe_error(error)})") from error
