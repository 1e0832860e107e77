"""Images as examples: standardised, and cropped and flipped on the device."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import RESIDENT_SHARE, Examples
from gensweep.worker.data.sources import Images
from gensweep.worker.data.tensors import Split, Tensors, with_channels


@dataclass(frozen=True)
class ImageExamples(Examples):
    """`inputs` is (count, height, width, channels) and standardised, so a batch is channels-last with no copy.

    `views` is (count, views, 3): each view's shift down, its shift right, and whether it is flipped.
    """

    black: Tensor  # what a pixel of zeros becomes, and so the colour of the padding

    def transformed(self, config: RunConfig, generator: torch.Generator) -> Self:
        if not config.transforms_images:
            return self
        shape, padding = (len(self), config.views), config.crop_padding
        shifts = torch.randint(-padding, padding + 1, (*shape, 2), generator=generator)
        flips = torch.randint(2 if config.flip else 1, (*shape, 1), generator=generator)
        return replace(self, views=torch.cat([shifts, flips], dim=2).to(self.inputs.device))

    def _views_of(self, index: Tensor) -> Tensor:
        if self.views is None:
            pixels = self.inputs.index_select(0, index).unsqueeze(1)
        else:
            pixels = self._crop_and_flip(index, self.views.index_select(0, index))
        return pixels.permute(0, 1, 4, 2, 3)

    def _moved(self, device: torch.device) -> Self:
        return replace(super()._moved(device), black=self.black.to(device))

    def _crop_and_flip(self, index: Tensor, views: Tensor) -> Tensor:
        _, height, width, channels = self.inputs.shape
        down, right, flipped = views[..., None, None].unbind(2)
        across = torch.arange(width, device=index.device)
        rows = down + torch.arange(height, device=index.device)[:, None]
        columns = right + torch.where(flipped == 1, width - 1 - across, across)
        near_rows, near_columns = rows.clamp(0, height - 1), columns.clamp(0, width - 1)
        position = (index[:, None, None, None] * height + near_rows) * width + near_columns
        pixels = self.inputs.view(-1, channels).index_select(0, position.flatten()).view(*position.shape, channels)
        inside = (rows == near_rows) & (columns == near_columns)
        return torch.where(inside[..., None], pixels, self.black)


def to_device(images: Images | Tensors, device: torch.device, scale: float = 1) -> tuple[ImageExamples, ImageExamples]:
    """The training and the test set. Each channel of the training set gets mean 0 and standard deviation `scale`."""
    tensors = images.tensors() if isinstance(images, Images) else images
    means, deviations = _moments(with_channels(tensors.train.inputs))

    def standardised(split: Split) -> ImageExamples:
        # As floats they take four times the room, so what will be streamed must not pass through the device.
        room = RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else math.inf
        place = device if 4 * split.inputs.numel() <= room else torch.device("cpu")
        mean, deviation = (torch.tensor(x, dtype=torch.float32, device=place) for x in (means, deviations / scale))
        values = with_channels(split.inputs).to(place).float().contiguous().sub_(mean).div_(deviation)
        return ImageExamples(values, split.narrowed().targets.to(place), black=-mean / deviation).placed_on(device)

    return standardised(tensors.train), standardised(tensors.test)


def _moments(images: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, from exact counts, so that every machine gets the same."""
    channels = images.flatten(0, 2).unbind(1)
    shares = np.stack([channel.bincount(minlength=256).numpy() / len(channel) for channel in channels])
    levels = np.arange(256)
    mean = (shares * levels).sum(1)
    deviation = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1))
    return mean, np.where(deviation > 0, deviation, 1)
