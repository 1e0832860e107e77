"""Examples on which a network can be tried or timed before its run, with no download."""

import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import ImageExamples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.loading import task_of
from gensweep.worker.seeds import generator


def stand_in_examples(config: RunConfig, info: DatasetInfo, count: int, device: torch.device) -> Examples:
    """Images are random pixels. Anything else cannot be made up, so a few real examples are repeated."""
    task = task_of(config, info)
    if not info.has_images:
        return Examples(*info.repeated_sample(count), task=task).placed_on(device)
    draws = generator(0, "trial")
    images = torch.randn(count, *info.shape, generator=draws)
    if info.has_classes:
        targets = torch.randint(info.classes, (count,), generator=draws)
    else:
        targets = info.repeated_sample(count).targets
    return ImageExamples(images, targets, black=torch.zeros(info.shape[2]), task=task).placed_on(device)
