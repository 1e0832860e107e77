"""A network from the user's own function."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.data.sources import DatasetInfo
from gensweep.worker.debugger import is_quit
from gensweep.worker.memory import is_out_of_memory
from gensweep.worker.precision import hold_switches_during_forward, switches, use_repeatable_float32
from gensweep.worker.tracebacks import describe_error

RETURNED = "_gensweep_returned"  # an attribute that marks a tensor; a weak reference could keep torch from moving it


def user_network(config: RunConfig, info: DatasetInfo) -> nn.Module:
    """It is tried on two images, which also gives lazy layers their weights."""
    height, width, channels = info.shape
    try:
        network = plugins.call(config.arguments("model"), shape=(channels, height, width), classes=info.classes)
        if not isinstance(network, nn.Module):
            raise InputError(f"The network {config.model} returns {type(network).__name__}; return an nn.Module.")
        if isinstance(network, torch.jit.ScriptModule):  # which takes no hooks
            raise InputError(f"The network {config.model} is compiled by TorchScript; return the plain nn.Module.")
        network = _unshared(network, config.model)
        if network.cpu().eval() is not network:
            raise InputError(f"The network {config.model} has a `train` method that does not return self; add that.")
        network.register_forward_pre_hook(_in_torchs_layout, prepend=True)
        use_repeatable_float32()
        float32 = switches()
        logits = _first_pass(network, torch.ones(2, channels, height, width))
        if switches() != float32:
            hold_switches_during_forward(network)
        use_repeatable_float32()
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The network {config.model} raised {describe_error(error)}; mend it.") from error
    found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    if found != (2, info.classes):
        raise InputError(
            f"The network {config.model} gives {found} for 2 images of {info.classes} classes; "
            "make it return one logit for each image and class."
        )
    if not any(weight.requires_grad for weight in network.parameters()):
        raise InputError(f"The network {config.model} has no weight to train; give it one.")
    return network.train()


def is_refusal(error: BaseException) -> bool:
    """A network can refuse an input in any way. But a full device, or a debugger that was quit, says nothing of it."""
    return not (is_out_of_memory(error) or is_quit(error))


def python_numbers(network: nn.Module) -> list[float]:
    """The counters and flags that its layers keep outside tensors."""
    return [value for module in network.modules() for value in vars(module).values() if isinstance(value, int | float)]


def _unshared(network: nn.Module, name: str) -> nn.Module:
    """A function may keep its layers in a cache or a global, where one run would go on from another's weights."""
    tensors = [*network.parameters(), *network.buffers()]
    shared = [tensor for tensor in tensors if getattr(tensor, RETURNED, None) == id(tensor)]
    for tensor in tensors:
        setattr(tensor, RETURNED, id(tensor))  # which a copy's does not match
    if any(tensor.requires_grad for tensor in shared):
        raise InputError(
            f"The network {name} returns the same weights on every call, so runs would train each other's; "
            "make the layers inside the function, or return a copy.deepcopy of pretrained ones."
        )
    return copy.deepcopy(network) if shared else network


@torch.no_grad()
def _first_pass(network: nn.Module, images: Tensor) -> Any:
    """A layer that fits itself to the first batch that it sees, as ActNorm does, must not keep these images' fit."""
    before = {name: tensor.clone() for name, tensor in _tensors(network).items()}
    numbers = python_numbers(network)
    logits = network(images)
    after = _tensors(network)
    # If it has set a flag or made a tensor too, putting values back would leave it half set up.
    if python_numbers(network) == numbers and _shapes(after) == _shapes(before):
        for name, tensor in after.items():
            if not torch.equal(tensor, before[name]):
                tensor.copy_(before[name])
    return logits


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    named = (*network.named_parameters(), *network.named_buffers())
    return {name: tensor for name, tensor in named if not is_lazy(tensor) and tensor.layout == torch.strided}


def _shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _in_torchs_layout(network: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Our batches are channels-last, on which `x.view(...)` fails. And a copy is the network's own to change."""
    if not inputs or not isinstance(inputs[0], Tensor):  # a user's measure may call it in any way
        return inputs
    return inputs[0].clone(memory_format=torch.contiguous_format), *inputs[1:]
