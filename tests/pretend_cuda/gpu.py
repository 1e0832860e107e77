"""The pretend GPU's state."""

from functools import cache

import torch

from tests.pretend_cuda.generators import DeviceGenerator
from tests.pretend_cuda.memory import Memory
from tests.pretend_cuda.tensor import STAND_IN


class Gpu:
    def __init__(self):
        self.memory = Memory()
        self.generator = DeviceGenerator()
        self.capturing = None  # the graph that is being captured
        self.replays = 0

    def compute(self, op, args, kwargs):
        """Run an operation of the device on CPU tensors."""
        if kwargs.get("device") == STAND_IN:
            kwargs = kwargs | {"device": torch.device("cpu")}
        if _is_random(op) and kwargs.get("generator") is None:
            with self.generator.as_default():
                return op(*args, **kwargs)
        return op(*args, **kwargs)

    def wait(self, reason):
        """The host waits for the device, which a capture does not allow."""
        if self.capturing:
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({reason})")


@cache
def _is_random(op):
    return torch.Tag.nondeterministic_seeded in op.tags
