"""A data set that lives on the device, and is cropped and flipped there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gensweep.worker.config import RunConfig
from gensweep.worker.data.sources import Images


@dataclass(frozen=True)
class Examples:
    images: Tensor  # (count, height, width, channels), standardised; a batch of them is channels-last with no copy
    labels: Tensor
    black: Tensor  # what a pixel of zeros becomes, and so the colour of the padding
    views: Tensor | None = None  # (count, views, 3): each view's shift down, its shift right, and whether it is flipped

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> torch.device:
        return self.images.device

    @property
    def view_count(self) -> int:
        return 1 if self.views is None else self.views.shape[1]

    def first(self, count: int) -> "Examples":
        views = None if self.views is None else self.views[:count]
        return Examples(self.images[:count], self.labels[:count], self.black, views)

    def transformed(self, config: RunConfig, generator: torch.Generator) -> "Examples":
        """The same images under newly drawn crops and flips, if `config` has any."""
        if not config.transforms_images:
            return self
        shape, padding = (len(self), config.views), config.crop_padding
        shifts = torch.randint(-padding, padding + 1, (*shape, 2), generator=generator)
        flips = torch.randint(2 if config.flip else 1, (*shape, 1), generator=generator)
        return replace(self, views=torch.cat([shifts, flips], dim=2).to(self.device))

    def batch(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs as (examples, views, channels, height, width), and labels. Reads nothing back to the host."""
        if self.views is None:
            pixels = self.images.index_select(0, index).unsqueeze(1)
        else:
            pixels = self._crop_and_flip(index, self.views.index_select(0, index))
        return pixels.permute(0, 1, 4, 2, 3), self.labels.index_select(0, index)

    def batches(self, size: int, index: Tensor | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """All examples, or those of `index`, in order, with about `size` images (views included) at a time."""
        index = torch.arange(len(self), device=self.device) if index is None else index
        return (self.batch(part) for part in index.split(max(1, size // self.view_count)))

    def _crop_and_flip(self, index: Tensor, views: Tensor) -> Tensor:
        _, height, width, channels = self.images.shape
        down, right, flipped = views[..., None, None].unbind(2)
        across = torch.arange(width, device=self.device)
        rows = down + torch.arange(height, device=self.device)[:, None]
        columns = right + torch.where(flipped == 1, width - 1 - across, across)
        near_rows, near_columns = rows.clamp(0, height - 1), columns.clamp(0, width - 1)
        position = (index[:, None, None, None] * height + near_rows) * width + near_columns
        pixels = self.images.view(-1, channels).index_select(0, position.flatten()).view(*position.shape, channels)
        inside = (rows == near_rows) & (columns == near_columns)
        return torch.where(inside[..., None], pixels, self.black)


def to_device(images: Images, device: torch.device) -> tuple[Examples, Examples]:
    """The training and the test set, both standardised per channel by the training set."""
    mean, deviation = (torch.tensor(x, dtype=torch.float32, device=device) for x in _moments(images.train_images))

    def standardised(pixels: np.ndarray, labels: np.ndarray) -> Examples:
        values = torch.from_numpy(pixels).to(device).float().contiguous().sub_(mean).div_(deviation)
        return Examples(values, torch.from_numpy(labels).to(device), black=-mean / deviation)

    return standardised(images.train_images, images.train_labels), standardised(images.test_images, images.test_labels)


def _moments(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, from exact counts, so that every machine gets the same."""
    channels = torch.from_numpy(images).flatten(0, 2).unbind(1)
    shares = np.stack([channel.bincount(minlength=256).numpy() / len(channel) for channel in channels])
    levels = np.arange(256)
    mean = (shares * levels).sum(1)
    deviation = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1))
    return mean, np.where(deviation > 0, deviation, 1)
