"""The pretend GPU's memory: the bytes of the tensors that are alive."""

import weakref

import torch


class Memory:
    def __init__(self):
        self.total = 80 << 30  # what the device reports
        self.limit = None  # lower than `total` where another process holds some
        self.live = self.peak = 0
        self.refusals = 0  # how often it has run out
        self._storages = {}

    @property
    def free(self):
        return (self.total if self.limit is None else self.limit) - self.live

    def allocate(self, tensor):
        """Count the tensor's storage until it is freed. Views share theirs, which counts once."""
        storage = tensor.untyped_storage()
        key, size = storage._cdata, storage.nbytes()
        if key in self._storages:
            return
        if size > self.free:
            self.refusals += 1
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes; {self.free} are free.")
        self._storages[key] = weakref.ref(storage, lambda _: self._release(key, size))
        self.live += size
        self.peak = max(self.peak, self.live)

    def reset_peak(self):
        self.peak = self.live

    def _release(self, key, size):
        del self._storages[key]
        self.live -= size
