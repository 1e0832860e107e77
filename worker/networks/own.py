"""A network from the user's own function."""

import torch
from torch import Tensor, nn

from worker import parts
from worker.config import RunConfig
from worker.data.sources import Facts
from worker.errors import InputError, describe_error
from worker.precision import hold_switches_during_forward, switches, use_repeatable_float32


def own_network(config: RunConfig, facts: Facts) -> nn.Module:
    """It is tried on two images, which also gives lazy layers their weights."""
    height, width, channels = facts.shape
    try:
        network = parts.call(config.arguments("model"), shape=(channels, height, width), classes=facts.classes)
        if not isinstance(network, nn.Module):
            raise InputError(f"The network {config.model} returns {type(network).__name__}; return an nn.Module.")
        network.register_forward_pre_hook(_in_torchs_layout, prepend=True)
        use_repeatable_float32()
        float32 = switches()
        with torch.no_grad():
            logits = network.cpu().eval()(torch.ones(2, channels, height, width))
        if switches() != float32:
            hold_switches_during_forward(network)
        use_repeatable_float32()
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The network {config.model} raised {describe_error(error)}; mend it.") from error
    found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    if found != (2, facts.classes):
        raise InputError(
            f"The network {config.model} gives {found} for 2 images of {facts.classes} classes; "
            "make it return one logit for each image and class."
        )
    if not any(weight.requires_grad for weight in network.parameters()):
        raise InputError(f"The network {config.model} has no weight to train; give it one.")
    return network.train()


def _in_torchs_layout(network: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Our batches are channels-last, on which `x.view(...)` fails."""
    return inputs[0].clone(memory_format=torch.contiguous_format)
