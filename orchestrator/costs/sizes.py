"""How large a run is: its examples, its weights, and the work of an epoch."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import cache, wraps
from operator import attrgetter
from typing import TypeVar

import torch
from torch.utils.flop_counter import FlopCounterMode

from gensweep.format.settings import SEEDS
from gensweep.worker.config import FULLY_CONNECTED, RunConfig
from gensweep.worker.data.cache import describe
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.inputs import outputs_of
from gensweep.worker.networks import NETWORKS, architecture, build_network, count_parameters

T = TypeVar("T")

NO_BEARING = (*SEEDS, "lr", "weight_decay", "stop_on", "milestone", "max_epochs")  # on what an epoch costs
# Equal for runs whose epochs cost the same. A large sweep has few such values.
size_of = attrgetter(*(field.name for field in fields(RunConfig) if field.name not in NO_BEARING))


def _cached_by_size(function: Callable[[RunConfig, str | None], T]) -> Callable[..., T]:
    known: dict[object, T] = {}

    @wraps(function)
    def cached(config: RunConfig, data: str | None = None) -> T:
        if (found := known.get(key := (size_of(config), data))) is None:
            found = known[key] = function(config, data)
        return found

    return cached


@_cached_by_size
def parameters(config: RunConfig, data: str | None = None) -> int:
    return count_parameters(config, describe(config.dataset_spec, data))


@_cached_by_size
def epoch_work(config: RunConfig, data: str | None = None) -> float:
    """Roughly, the multiply-adds of a forward pass over the training set."""
    info = describe(config.dataset_spec, data)
    return _example_work(architecture(config), info) * config.views * trained_on(config, info)


def trained_on(config: RunConfig, info: DatasetInfo) -> int:
    return config.train_size + config.confusion_size if config.train_size else info.train_examples


@cache
def _example_work(config: RunConfig, info: DatasetInfo) -> float:
    if config.model not in NETWORKS:
        network = build_network(config, torch.device("cpu"), info).eval()
        with FlopCounterMode(display=False) as counter:
            outputs_of(network, info.some_inputs(2))  # it may not take a single example
        return max(1, counter.get_total_flops() / 4)  # two examples, and two operations a multiply-add
    if config.model in FULLY_CONNECTED:
        return count_parameters(config, info)
    # With convolutions the three stages cost the same, and the last has 16/21 of the weights and 1/16 of the pixels.
    return count_parameters(config, info) * (math.prod(info.shape[:2]) / 7)
