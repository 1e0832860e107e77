"""How a network's weights lie in memory."""

import torch
from torch import Tensor, nn

from gensweep.worker.networks.mlp import MLP


def in_torchs_layout(network: nn.Module) -> nn.Module:
    """Changes `network`. Weights may be stored transposed or channels-last, for speed, and `view` fails on those."""
    for weight in network.parameters():
        # `is_contiguous` would pass a kernel of one input channel, whose output is then channels-last.
        if weight.layout == torch.strided and weight.stride() != torch.empty(weight.shape, device="meta").stride():
            weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    if isinstance(network, MLP):
        network.register_forward_pre_hook(_with_contiguous_gradient)
    return network


def _with_contiguous_gradient(network: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """The MLP reads its pixels channels-last. Going back through these reshapes puts their gradient in order."""
    return inputs[0].flatten().view(inputs[0].shape) if inputs else None
