"""The pretend GPU's random numbers. As on a real one, a seed gives other numbers than it does on the CPU."""

from contextlib import contextmanager
from weakref import WeakValueDictionary

import torch

from tests.pretend_cuda.tensor import CUDA

HostGenerator = torch.Generator
SEED_MASK = 0x5EED

# An operation is handed a new Python object for its generator, so only the address tells whose it is.
_by_address = WeakValueDictionary()


class DeviceGenerator(HostGenerator):
    device = CUDA

    def __init__(self):
        _by_address[self._cdata] = self

    def manual_seed(self, seed):
        return super().manual_seed(seed ^ SEED_MASK)

    def initial_seed(self):
        return super().initial_seed() ^ SEED_MASK

    def graphsafe_set_state(self, other):
        self.set_state(other.get_state())

    @contextmanager
    def as_default(self):
        """Many random operations take no generator, so the CPU's own is lent this one's state."""
        host_state = torch.get_rng_state()
        torch.set_rng_state(self.get_state())
        try:
            yield
        finally:
            self.set_state(torch.get_rng_state())
            torch.set_rng_state(host_state)


class _AnyGenerator(type):
    def __instancecheck__(cls, instance):
        return isinstance(instance, HostGenerator)


class Generator(metaclass=_AnyGenerator):
    """Stands in for `torch.Generator`."""

    def __new__(cls, device="cpu"):
        return DeviceGenerator() if torch.device(device).type == "cuda" else HostGenerator(device)


def check_generator(generator, device_type):
    if generator is not None:
        found = "cuda" if generator._cdata in _by_address else "cpu"
        if found != device_type:
            raise RuntimeError(f"Expected a '{device_type}' device type for generator but found '{found}'")
