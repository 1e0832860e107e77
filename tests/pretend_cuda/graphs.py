"""CUDA graphs: a capture records operations with their addresses and numbers, and a replay runs no Python."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes

from tests.pretend_cuda.tensor import DeviceTensor, contents_of, map_tensors, tensors_in


class Graph:
    """Stands in for `torch.cuda.CUDAGraph`."""

    def __init__(self, gpu):
        self.gpu = gpu
        self.operations = []
        self.before = {}  # by address: each storage that the capture used, and a copy from before its first use

    @contextmanager
    def capture(self):
        """A real capture computes nothing. This one has to, to learn the shapes, and then puts everything back."""
        random_state, self.gpu.capturing = self.gpu.generator.get_state(), self
        try:
            yield
        finally:
            self.gpu.capturing = None
            self.gpu.generator.set_state(random_state)
            with _on_the_cpu():
                for storage, saved in self.before.values():
                    storage.copy_(saved)
            self.before.clear()

    def record(self, op, args, kwargs):
        """Compute an operation, keep it for the replays, and return its result."""
        kept = map_tensors(self._keep, (args, kwargs))
        result = self.gpu.compute(op, *map_tensors(contents_of, (args, kwargs)))
        self.operations.append((op, *kept, [tensor.detach() for tensor in tensors_in(result)]))
        return result

    def replay(self):
        self.gpu.replays += 1
        with _on_the_cpu():
            for op, args, kwargs, places in self.operations:
                for place, result in zip(places, tensors_in(self.gpu.compute(op, args, kwargs)), strict=True):
                    place.copy_(result)

    def _keep(self, tensor):
        if not isinstance(tensor, DeviceTensor):
            return tensor.clone()  # a number on the CPU is frozen into the graph
        storage = tensor.untyped_storage()
        if storage._cdata not in self.before:
            self.before[storage._cdata] = storage, storage.clone()
        return tensor.contents.detach()


@contextmanager
def _on_the_cpu():
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield
