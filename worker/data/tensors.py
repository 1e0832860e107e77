"""A data set of any tensors, on the host."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gensweep.worker.inputs import Inputs, map_inputs, rows_of
from gensweep.worker.task import are_labels

MOST_CHANNELS = 4


class Split(NamedTuple):
    inputs: Inputs
    targets: Tensor

    def rows(self, index: Tensor) -> "Split":
        return Split(rows_of(self.inputs, index), self.targets[index])

    def named(self) -> dict[str, Tensor]:
        """Every tensor, under the name that an error gives it."""
        if isinstance(self.inputs, dict):
            return {f"inputs {key!r}": tensor for key, tensor in self.inputs.items()} | {"targets": self.targets}
        return {"inputs": self.inputs, "targets": self.targets}

    def narrowed(self) -> "Split":
        """With float64 as float32, which is what networks are trained in."""
        return Split(map_inputs(_narrowed, self.inputs), _narrowed(self.targets))


@dataclass(frozen=True, eq=False)
class Tensors:
    train: Split
    test: Split

    def fingerprint(self) -> str:
        """A hash of the values, shapes, types and keys. Labelled images leave out the last two, as they always have."""
        are_labelled_images = are_images(self.train.inputs) and are_labels(self.train.targets)
        digest = hashlib.sha256()
        for split in (self.train, self.test):
            if are_labelled_images:
                split = split._replace(inputs=with_channels(split.inputs))
            for name, tensor in sorted(split.named().items()):
                if not are_labelled_images:
                    digest.update(f"{name} {tensor.dtype}".encode())
                digest.update(repr(tuple(tensor.shape)).encode())
                digest.update(tensor.contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]

    def sample(self, count: int) -> Split:
        """A copy of a few examples. Those with the largest token ids and classes come first, from both sets."""
        parts = []
        for split in (self.train, self.test):
            whole = [tensor for tensor in split.named().values() if tensor.dtype in (torch.int32, torch.int64)]
            parts += [split.rows(tensor.reshape(len(tensor), -1).amax(1).argmax()[None]) for tensor in whole]
        parts.append(self.train.rows(torch.arange(min(count, len(self.train.targets)))))
        if isinstance(self.train.inputs, dict):
            inputs: Inputs = {key: torch.cat([part.inputs[key] for part in parts]) for key in self.train.inputs}
        else:
            inputs = torch.cat([part.inputs for part in parts])
        return Split(inputs, torch.cat([part.targets for part in parts]))


def are_images(inputs: Inputs) -> bool:
    """Whether they are uint8, and (count, height, width) or (count, height, width, 1 to 4 channels)."""
    if not isinstance(inputs, Tensor) or inputs.dtype != torch.uint8:
        return False
    return inputs.ndim == 3 or (inputs.ndim == 4 and inputs.shape[3] <= MOST_CHANNELS)


def with_channels(images: Tensor) -> Tensor:
    return images if images.ndim == 4 else images[..., None]


def form_of(tensor: Tensor) -> str:
    """As in "float32 (count, 8)"."""
    sizes = ", ".join(["count", *map(str, tensor.shape[1:])])
    return f"{str(tensor.dtype).removeprefix('torch.')} ({sizes})"


def _narrowed(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype == torch.float64 else tensor
