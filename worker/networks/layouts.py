"""How a network's weights lie in memory."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gensweep.worker.networks.mlp import MLP

Layout = Callable[[nn.Module], nn.Module]  # changes a network, and returns it


def as_built(network: nn.Module) -> nn.Module:
    return network


def channels_last(network: nn.Module) -> nn.Module:
    """A convolution with such a kernel gives such an output, whatever its input. So the inputs can stay as they are."""
    for kernel in _kernels(network):
        kernel.data = kernel.data.to(memory_format=torch.channels_last)
    return network


def channels_last_until_the_head(network: nn.Module) -> nn.Module:
    """For a network that flattens by `view` after its last convolution."""
    _convolutions(network)[-1].register_forward_hook(lambda layer, inputs, output: output.contiguous())
    return channels_last(network)


def is_channels_last(network: nn.Module) -> bool:
    """Also if it has no convolution."""
    return all(k.stride() == k.data.to(memory_format=torch.channels_last).stride() for k in _kernels(network))


def in_torchs_layout(network: nn.Module) -> nn.Module:
    """Changes `network`. Weights may be stored transposed or channels-last, for speed, and `view` fails on those."""
    for weight in network.parameters():
        # `is_contiguous` would pass a kernel of one input channel, whose output is then channels-last.
        if weight.layout == torch.strided and weight.stride() != torch.empty(weight.shape, device="meta").stride():
            weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    if isinstance(network, MLP):
        network.register_forward_pre_hook(_with_contiguous_gradient)
    return network


def _convolutions(network: nn.Module) -> list[nn.Module]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]


def _kernels(network: nn.Module) -> list[Tensor]:
    return [weight for layer in _convolutions(network) for weight in layer.parameters() if weight.ndim == 4]


def _with_contiguous_gradient(network: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """The MLP reads its pixels channels-last. Going back through these reshapes puts their gradient in order."""
    return inputs[0].flatten().view(inputs[0].shape) if inputs else None
