"""What a network, a trial of it and an estimate of its cost need to know of a data set."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

from gensweep.worker.data.tensors import Split, Tensors, are_images, with_channels
from gensweep.worker.inputs import Inputs, map_inputs, tensors_of
from gensweep.worker.task import are_labels

SAMPLE_EXAMPLES = 32


class Targets(Enum):
    LABELS = auto()  # one whole number an example: its class
    TOKEN_LABELS = auto()  # several: a class at each token or pixel
    PROBABILITIES = auto()  # floats that add up to 1 in each row
    NUMBERS = auto()  # any other floats


@dataclass(frozen=True)
class DatasetInfo:
    shape: tuple[int, ...]  # of an example's input: (height, width, channels) for images, and () for a dict
    classes: int  # or, where the targets are floats, how many an example has
    train_examples: int
    targets: Targets = Targets.LABELS
    has_images: bool = True  # which are standardised, and can be cropped and flipped
    # Of a data set of the user's: some real examples, for which the fingerprint stands when two of these are compared.
    sample: Split | None = field(default=None, compare=False, repr=False)
    fingerprint: str | None = None

    @property
    def has_classes(self) -> bool:
        return self.targets is Targets.LABELS

    @property
    def input_shape(self) -> Any:
        """Of one example's input as a network gets it: a tuple, or a dict of them."""
        return map_inputs(lambda tensor: tuple(tensor.shape[1:]), self.some_inputs(1))

    @property
    def input_size(self) -> int:
        """How many numbers one example's input has."""
        return sum(tensor.numel() for tensor in tensors_of(self.some_inputs(1)))

    def some_inputs(self, count: int) -> Inputs:
        """A batch as a network gets it. Images are blank, so that none has to be downloaded; all else is real."""
        if self.has_images:
            return torch.ones(count, self.shape[2], *self.shape[:2])
        assert self.sample is not None
        # From the end, which has no test example: a layer may fit itself to its first batch.
        return self.sample.rows(-1 - torch.arange(count) % len(self.sample.targets)).inputs

    def repeated_sample(self, count: int) -> Split:
        assert self.sample is not None
        return self.sample.rows(torch.arange(count) % len(self.sample.targets))


def info_of(tensors: Tensors, fingerprint: str, as_is: bool) -> DatasetInfo:
    """`as_is` takes uint8 images for any other tensor, and leaves float64 as it is."""
    (inputs, targets), test_targets = tensors.train, tensors.test.targets
    has_images = are_images(inputs) and not as_is
    if has_images:
        inputs = with_channels(inputs)
    if targets.is_floating_point():
        classes = math.prod(targets.shape[1:])
        kind = Targets.PROBABILITIES if all(map(_are_probabilities, (targets, test_targets))) else Targets.NUMBERS
    else:
        classes = 1 + int(max(targets.max(), test_targets.max()))
        kind = Targets.LABELS if are_labels(targets) else Targets.TOKEN_LABELS
    shape = () if isinstance(inputs, dict) else tuple(inputs.shape[1:])
    sample = tensors.sample(SAMPLE_EXAMPLES)
    label = f"{fingerprint} as it is" if as_is else fingerprint
    return DatasetInfo(shape, classes, len(targets), kind, has_images, sample if as_is else sample.narrowed(), label)


def _are_probabilities(targets: Tensor) -> bool:
    if targets.ndim != 2 or targets.shape[1] < 2:
        return False
    return bool((targets >= 0).all() and ((targets.double().sum(1) - 1).abs() < 1e-3).all())
