"""What a network's layers keep outside its state_dict: Python numbers, plain tensors and non-persistent buffers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Unsaved = dict[str, Tensor | float | None]  # by dotted name, as in a state_dict


def unsaved_state(network: nn.Module) -> Unsaved:
    """A copy, on the CPU. Plain tensors count, since a flag may say that one has been made."""
    state: Unsaved = {}
    for prefix, layer in network.named_modules():
        buffers = {name: layer._buffers.get(name) for name in sorted(layer._non_persistent_buffers_set)}
        for name, value in (vars(layer) | buffers).items():
            key = f"{prefix}.{name}" if prefix else name
            if _is_dense(value):
                state[key] = value.detach().to("cpu", copy=True)
            elif isinstance(value, np.floating | np.integer | np.bool_):
                state[key] = value.item()
            elif name != "training" and (value is None or type(value) in (bool, int, float)):
                state[key] = value
    return state


@torch.no_grad()
def load_unsaved(network: nn.Module, state: Unsaved, device: torch.device) -> None:
    layers = dict(network.named_modules())
    for key, value in state.items():
        prefix, _, name = key.rpartition(".")
        if (layer := layers.get(prefix)) is None:  # one that the network makes as it trains
            continue
        home = layer._buffers if name in layer._non_persistent_buffers_set else vars(layer)
        if _is_same(present := home.get(name), value):
            continue
        if not isinstance(value, Tensor):
            home[name] = value
        elif is_writable(present) and (present.shape, present.dtype) == (value.shape, value.dtype):
            present.copy_(value)  # in place, where a captured step reads it
        else:
            home[name] = value.to(present.device if isinstance(present, Tensor) else device, copy=True)


def forget_added(network: nn.Module, state: Unsaved) -> None:
    """Remove what has been added since `state`, such as a count that an objective keeps on the network."""
    for key in unsaved_state(network).keys() - state.keys():
        prefix, _, name = key.rpartition(".")
        vars(network.get_submodule(prefix)).pop(name, None)


def unsaved_buffers(network: nn.Module) -> list[str]:
    """The non-persistent buffers that a step could write to."""
    saved = network.state_dict().keys()
    return [name for name, buffer in network.named_buffers() if name not in saved and is_writable(buffer)]


def differing(first: Unsaved, second: Unsaved) -> list[str]:
    return [name for name in first | second if not _is_same(first.get(name), second.get(name))]


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return _is_dense(first) and first.dtype == second.dtype and torch.equal(first.cpu(), second.cpu())
    return not isinstance(first, Tensor) and not isinstance(second, Tensor) and np.array_equal(first, second)


def _is_dense(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta


def is_writable(value: Any) -> bool:
    """An expanded tensor is not, since its elements share their memory."""
    return _is_dense(value) and all(step or size < 2 for step, size in zip(value.stride(), value.shape, strict=True))
