"""A data set from the user's own function."""

import random
from collections.abc import Iterable

import numpy as np
import torch

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import DatasetSpec
from gensweep.worker.data.sources import Images
from gensweep.worker.tracebacks import describe_error

MOST_CLASSES = 100_000


def read_own(dataset: DatasetSpec, data: str | None) -> Images:
    random.seed(0), np.random.seed(0), torch.manual_seed(0)  # so that a function that draws gives every node the same
    try:
        returned = plugins.call(dict(dataset.settings), data=data)
        things = returned if isinstance(returned, Iterable) else [returned]
        arrays = [np.array(array, order="C") for array in map(np.asarray, things)]
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The data set {dataset.name} raised {describe_error(error)}; mend it.") from error
    if problem := _problem(arrays):
        raise InputError(
            f"The data set {dataset.name} returns {problem}; it must return train images, train labels, test images "
            "and test labels, the images as uint8 (count, height, width[, 1 to 4 channels]) and the labels from 0."
        )
    images = [array if array.ndim == 4 else array[..., None] for array in arrays[::2]]
    return Images(images[0], arrays[1].astype(np.int64), images[1], arrays[3].astype(np.int64))


def _problem(arrays: list[np.ndarray]) -> str | None:
    if len(arrays) != 4:
        return "1 thing" if len(arrays) == 1 else f"{len(arrays)} things"
    for images, labels in (arrays[:2], arrays[2:]):
        if images.dtype != np.uint8 or images.ndim not in (3, 4) or images.shape[3:] > (4,) or not images.size:
            return f"images of {images.dtype} and shape {images.shape}"
        if labels.dtype.kind not in "iu" or labels.shape != images.shape[:1]:
            return f"labels of {labels.dtype} and shape {labels.shape} for {len(images)} images"
        if labels.min() < 0 or not 0 < arrays[1].max() < MOST_CLASSES:
            return f"labels from {labels.min()} to {labels.max()}"
    return "train and test images of different shapes" if arrays[0].shape[1:] != arrays[2].shape[1:] else None
