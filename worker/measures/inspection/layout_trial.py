"""Whether a network's convolutions can run channels-last, which is faster. Its own code may not allow it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gensweep.worker.inputs import Inputs, copy_of, outputs_of, tensors_of
from gensweep.worker.measures.inspection.behaviour import noise_like, with_noise
from gensweep.worker.measures.inspection.usage import gradients_of
from gensweep.worker.networks import trainable
from gensweep.worker.networks.layouts import Layout, as_built, channels_last, channels_last_until_the_head
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.seeds import seeded

# Shares that count as other kernels' rounding. That may tip a ReLU, which a gradient feels far more than an output.
OF_OUTPUTS, OF_GRADIENT = 1e-4, 0.05


def fastest_layout(make_copy: Callable[[], nn.Module], inputs: Inputs) -> Layout:
    """The first that gives the outputs and the gradient of the network as it is built."""
    if (expected := _results(make_copy(), inputs)) is not None:
        for layout in (channels_last, channels_last_until_the_head):
            found = _results(layout(make_copy()), inputs)
            if found and _is_near(found[0], expected[0], OF_OUTPUTS) and _is_near(found[1], expected[1], OF_GRADIENT):
                return layout
    return as_built


def _results(network: nn.Module, inputs: Inputs) -> tuple[Tensor, Tensor] | None:
    """Near its weights, where a shut branch is open. None if the network fails."""
    try:
        with with_noise(network), seeded(0, tensors_of(inputs)[0].device), torch.enable_grad():
            outputs = outputs_of(network, copy_of(inputs))
            mix = (outputs * noise_like(outputs, torch.Generator().manual_seed(0))).sum()
            gradient = torch.cat([part.flatten() for part in gradients_of(mix, trainable(network))])
    except Exception as error:
        if not is_refusal(error):
            raise
        return None
    return outputs.detach().nan_to_num(0, 0, 0), gradient


def _is_near(found: Tensor, expected: Tensor, share: float) -> bool:
    return found.shape == expected.shape and bool((found - expected).norm() <= share * expected.norm())
