"""A training or a test set: any tensors, with the task that they pose. They live on the device if they fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from gensweep.worker.config import RunConfig
from gensweep.worker.inputs import Inputs, map_inputs, rows_of, tensors_of
from gensweep.worker.task import Task

RESIDENT_SHARE = 0.5  # of a GPU's free memory; a larger set stays on the host


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    targets: Tensor
    task: Task = field(default=Task(), kw_only=True)
    views: Tensor | None = field(default=None, kw_only=True)  # only images have any
    streamed_to: torch.device | None = field(default=None, kw_only=True)  # if the tensors stay on the host
    float_type: torch.dtype | None = field(default=None, kw_only=True)  # of batches, if the tensors have another

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def device(self) -> torch.device:
        """Where its batches are."""
        return self.streamed_to or self.targets.device

    @property
    def view_count(self) -> int:
        return 1 if self.views is None else self.views.shape[1]

    def placed_on(self, device: torch.device) -> Self:
        """On the device, or streamed to it a batch at a time if it would take too much of a GPU."""
        size = sum(tensor.nbytes for tensor in [*tensors_of(self.inputs), self.targets] if tensor.device != device)
        if device.type == "cuda" and size > RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            return replace(self._moved(torch.device("cpu")), streamed_to=device)
        return replace(self._moved(device), streamed_to=None)

    def subset(self, index: Tensor | slice) -> Self:
        index = index.to(self.targets.device) if isinstance(index, Tensor) else index
        views = None if self.views is None else self.views[index]
        return replace(self, inputs=rows_of(self.inputs, index), targets=self.targets[index], views=views)

    def first(self, count: int) -> Self:
        return self.subset(slice(count))

    def transformed(self, config: RunConfig, generator: torch.Generator) -> Self:
        """The same examples under newly drawn crops and flips, if they are images and `config` has any."""
        return self

    def batch(self, index: Tensor) -> tuple[Inputs, Tensor]:
        """Copies of the inputs, as (examples, views, ...), and of the targets. Only streaming waits for the device."""
        index = index.cpu() if self.streamed_to else index
        inputs, targets = self._views_of(index), self.targets.index_select(0, index)
        return map_inputs(self._delivered, inputs), self._delivered(targets)

    def batches(self, size: int, index: Tensor | None = None) -> Iterator[tuple[Inputs, Tensor]]:
        """All examples, or those of `index`, in order, with about `size` inputs (views included) at a time."""
        index = torch.arange(len(self), device=self.device) if index is None else index
        return (self.batch(part) for part in index.split(max(1, size // self.view_count)))

    def plain_batch(self, index: Tensor) -> tuple[Inputs, Tensor]:
        """The inputs as a network takes them, neither cropped nor flipped, and the targets."""
        inputs, targets = replace(self, views=None).batch(index)
        return map_inputs(lambda tensor: tensor[:, 0], inputs), targets

    def first_inputs(self, count: int) -> Inputs:
        return self.plain_batch(torch.arange(min(count, len(self)), device=self.device))[0]

    def _views_of(self, index: Tensor) -> Inputs:
        return map_inputs(lambda tensor: tensor.index_select(0, index).unsqueeze(1), self.inputs)

    def _delivered(self, tensor: Tensor) -> Tensor:
        if self.float_type and tensor.is_floating_point():
            tensor = tensor.to(self.float_type)
        return tensor.to(self.streamed_to) if self.streamed_to else tensor

    def _moved(self, device: torch.device) -> Self:
        inputs = map_inputs(lambda tensor: tensor.to(device), self.inputs)
        return replace(self, inputs=inputs, targets=self.targets.to(device))
