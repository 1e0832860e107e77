"""Weights that were saved elsewhere, into a network."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from gensweep.errors import InputError

WRAPPERS = ("module", "_orig_mod")  # the attributes under which DataParallel and torch.compile keep a network
KEYS_SHOWN = 5


def load_weights(network: nn.Module, state: Mapping[str, Any], name: str) -> None:
    """Load a state dict, with or without the wrappers' prefixes. If it does not fit, the error calls it `name`."""
    own = network.state_dict()
    if state.keys() != own.keys():
        own_keys = {_unwrapped(key): key for key in own}
        state = {own_keys.get(_unwrapped(key), key): value for key, value in state.items()}
    reshaped = [
        f"{key} ({tuple(value.shape)}, not {tuple(own[key].shape)})"
        for key, value in state.items()
        if isinstance(value, Tensor) and isinstance(own.get(key), Tensor) and value.shape != own[key].shape
    ]
    if reshaped:
        raise InputError(f"{name} does not fit its model: it has another shape for {_listed(reshaped)}.")
    try:
        missing, unexpected = network.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise InputError(f"{name} does not fit its model: {' '.join(str(error).split()[:60])}") from error
    # A file may hold tied weights only once.
    tensors = network.state_dict(keep_vars=True)
    loaded = {id(tensors[key]) for key in state if key in tensors}
    missing = [key for key in missing if id(tensors.get(key)) not in loaded]
    faults = [f"it lacks {_listed(missing)}"] if missing else []
    if unexpected:
        faults.append(f"the model has no {_listed(unexpected)}")
    if faults:
        raise InputError(f"{name} does not fit its model: {'; and '.join(faults)}.")


def _unwrapped(key: str) -> str:
    *layers, last = str(key).split(".")
    return ".".join([*(layer for layer in layers if layer not in WRAPPERS), last])


def _listed(keys: Sequence[str]) -> str:
    more = f" and {len(keys) - KEYS_SHOWN} more" if len(keys) > KEYS_SHOWN else ""
    return ", ".join(keys[:KEYS_SHOWN]) + more
