"""The arithmetic of a run: its `precision` within a training step, and repeatable float32 everywhere else.

torch keeps these choices in switches of the whole process, which a user's code may set at any time. So they are set
again wherever such code has run.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

EPSILON = {"float32": 2.0**-23, "tf32": 2.0**-10, "bf16": 2.0**-7}  # the gap between 1 and the next number
_backends: Any = torch.backends
_ON_GPU = (_backends.cuda.matmul, _backends.cudnn.conv, _backends.cudnn.rnn)
_ON_CPU = (_backends.mkldnn.matmul, _backends.mkldnn.conv, _backends.mkldnn.rnn)


def use_repeatable_float32() -> None:
    torch.backends.cudnn.benchmark = False  # its choice of kernels changes from run to run
    torch.backends.cudnn.deterministic = True
    _set_tf32(False)


@contextmanager
def keeping_switches() -> Iterator[None]:
    """Puts the switches back afterwards, for work in a process that is the user's."""
    cudnn, newer = torch.backends.cudnn, switches()
    benchmark, deterministic, allow_tf32, matmul = cudnn.benchmark, cudnn.deterministic, True, "highest"
    # An older switch cannot be read once a newer one has been set against it. It is then at its default.
    with suppress(RuntimeError):
        allow_tf32 = cudnn.allow_tf32
    with suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()
    try:
        yield
    finally:
        cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32 = benchmark, deterministic, allow_tf32
        torch.set_float32_matmul_precision(matmul)
        for operation, precision in zip((*_ON_GPU, *_ON_CPU), newer, strict=True):
            operation.fp32_precision = precision


@contextmanager
def training_arithmetic(precision: str) -> Iterator[None]:
    """For a whole step, with its backward pass."""
    _set_tf32(precision == "tf32")
    try:
        yield
    finally:
        _set_tf32(False)


def autocast(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    """For a step's forward pass. The weights, and so their updates, stay float32."""
    if precision != "bf16":
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)  # a CUDA graph must cast at every replay


def lacks_tf32(device: torch.device) -> bool:
    return device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0)


def switches() -> list[str]:
    """How each kind of operation multiplies float32 numbers just now."""
    return [operation.fp32_precision for operation in (*_ON_GPU, *_ON_CPU)]


def hold_switches_during_forward(network: nn.Module) -> None:
    """For a network that turns TF32 on in its own forward pass, where nothing else could turn it off in time."""
    mode = _HeldSwitches()

    def enter(*_: object) -> None:
        mode.tf32 = _backends.cudnn.conv.fp32_precision == "tf32"
        mode.__enter__()

    def leave(*_: object) -> None:
        mode.__exit__(None, None, None)
        _set_tf32(mode.tf32)

    network.register_forward_pre_hook(enter, prepend=True)
    network.register_forward_hook(leave, always_call=True)


class _HeldSwitches(TorchFunctionMode):
    tf32 = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        _set_tf32(self.tf32)
        return function(*args, **kwargs or {})


def _set_tf32(allowed: bool) -> None:
    # torch has an older and a newer set of switches, and raises an error where they disagree.
    torch.backends.cudnn.allow_tf32 = allowed
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    for operation in _ON_GPU:
        operation.fp32_precision = "tf32" if allowed else "ieee"
    for operation in _ON_CPU:
        operation.fp32_precision = "ieee"
