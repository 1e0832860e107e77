"""The part of a data set that a run trains on, and the labels that it is given."""

from dataclasses import replace

import torch

from gensweep.errors import InputError
from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.seeds import generator


def training_set(config: RunConfig, everything: Examples, classes: int) -> Examples:
    """The confusion set comes last. With one seed, a larger set holds a smaller one, under the same labels."""
    if not config.draws_training_set:
        return everything
    total = len(everything)
    size = clean_size(config, total)
    draws = generator(config.effective_data_seed, "training set")
    order = torch.randperm(total, generator=draws)
    index = order[: size + config.confusion_size]
    if not (config.random_labels or config.confusion_size):
        return everything.subset(index)
    drawn = torch.randint(classes, (total,), generator=draws)
    is_random = torch.rand(total, generator=draws) < config.random_labels
    is_random[order[size:]] = True
    device = everything.targets.device
    labels = torch.where(is_random.to(device), drawn.to(device), everything.targets)
    return replace(everything, targets=labels).subset(index)


def clean_size(config: RunConfig, total: int) -> int:
    """The examples outside the confusion set, if the data set's `total` is enough for both."""
    size = config.train_size or max(1, total - config.confusion_size)
    if size + config.confusion_size > total:
        raise InputError(
            f"A run wants {size + config.confusion_size:,} training examples, and {config.dataset} has {total:,}; "
            "lower `train_size` or `confusion_size`."
        )
    return size
