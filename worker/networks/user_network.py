"""A network from the user's own function."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.debugger import is_quit
from gensweep.worker.inputs import Inputs, as_outputs
from gensweep.worker.memory import is_out_of_memory
from gensweep.worker.precision import hold_switches_during_forward, switches, use_repeatable_float32
from gensweep.worker.tracebacks import describe_error

RETURNED = "_gensweep_returned"  # an attribute that marks a tensor; a weak reference could keep torch from moving it


def user_network(config: RunConfig, info: DatasetInfo) -> nn.Module:
    """It is tried on two examples, which also gives lazy layers their weights."""
    try:
        network = plugins.call(config.arguments("model"), shape=info.input_shape, classes=info.classes)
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
        returned = _first_pass(network, info.some_inputs(2))
        if switches() != float32:
            hold_switches_during_forward(network)
        use_repeatable_float32()
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The network {config.model} raised {describe_error(error)}; mend it.") from error
    if problem := misfit(returned, 2, info):
        raise InputError(f"The network {config.model} {problem}.")
    if not any(weight.requires_grad for weight in network.parameters()):
        raise InputError(f"The network {config.model} has no weight to train; give it one.")
    return network.train()


def misfit(returned: Any, count: int, info: DatasetInfo) -> str | None:
    """What is wrong with what a network returned for `count` examples. Without classes, the loss judges the rest."""
    try:
        shape = tuple(as_outputs(returned).shape)
    except InputError:
        return (
            f"returns {type(returned).__name__}; make it return only the logits, as one tensor or as `.logits` "
            "(torchvision's networks take aux_logits=False)"
        )
    hint = " (`squeeze()` drops a batch of one, and `flatten(1)` keeps it)" if count == 1 else ""
    if not info.has_classes:
        return None if shape[:1] == (count,) else f"gives {shape} for {count} examples; make it give a row each{hint}"
    # Only a built-in data set says how many classes there are. Of any other, we know those that occur.
    most = info.classes if info.sample is None else math.inf
    if len(shape) == 2 and shape[0] == count and info.classes <= shape[1] <= most:
        return None
    if info.sample is not None and shape in ((count,), (count, 1)):
        hint = ", or for regression give the targets as floats"
    found = str(shape)
    if count > 1:
        found += f" for {count} {'images' if info.has_images else 'examples'} of {info.classes} classes"
    return f"gives {found}; make it give {(count, info.classes)}, a logit for each example and class{hint}"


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
def _first_pass(network: nn.Module, inputs: Inputs) -> Any:
    """A layer that fits itself to the first batch that it sees, as ActNorm does, must not keep these examples' fit."""
    before = {name: tensor.clone() for name, tensor in _tensors(network).items()}
    numbers = python_numbers(network)
    returned = network(**inputs) if isinstance(inputs, dict) else network(inputs)
    after = _tensors(network)
    # If it has set a flag or made a tensor too, putting values back would leave it half set up.
    if python_numbers(network) == numbers and _shapes(after) == _shapes(before):
        for name, tensor in after.items():
            if not torch.equal(tensor, before[name]):
                tensor.copy_(before[name])
    return returned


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
