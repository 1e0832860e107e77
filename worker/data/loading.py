"""From a run's settings to its training and test set on a device."""

from dataclasses import replace
from typing import NamedTuple

import torch

from gensweep.worker.config import Options, RunConfig
from gensweep.worker.data.cache import describe
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import to_device
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.stored import tensors_for
from gensweep.worker.data.tensors import Tensors, are_images
from gensweep.worker.data.training_set import training_set
from gensweep.worker.run_loss import loss_of
from gensweep.worker.task import Task

# The last run's data, for the next one in this process. It holds no loss, which the next run may not share.
_on_device: dict[tuple[str, torch.device, bool, float], tuple[Examples, Examples]] = {}


class Data(NamedTuple):
    train: Examples
    test: Examples
    info: DatasetInfo
    fingerprint: str


def load_data(config: RunConfig, options: Options, device: torch.device, as_is: bool = False) -> Data:
    """The examples that the run trains and is tested on, with its loss as their task. `options` gives --data.

    uint8 images are standardised and get their channels first, and float64 becomes float32. With `as_is` none of that
    happens: the network gets just what the data set's function returned.
    """
    tensors, fingerprint = tensors_for(config.dataset_spec, options)
    info = describe(config.dataset_spec, options.data, as_is)
    if (key := (fingerprint, device, as_is, config.input_scale)) not in _on_device:
        _on_device.clear()
        _on_device[key] = _placed(tensors, device, as_is, config.input_scale)
    train, test = (replace(examples, task=task_of(config, info)) for examples in _on_device[key])
    return Data(training_set(config, train, info.classes), test, info, fingerprint)


def task_of(config: RunConfig, info: DatasetInfo) -> Task:
    return Task(loss_of(config), info.has_classes)


def _placed(tensors: Tensors, device: torch.device, as_is: bool, scale: float) -> tuple[Examples, Examples]:
    if are_images(tensors.train.inputs) and not as_is:
        return to_device(tensors, device, scale)
    train, test = (Examples(*(split if as_is else split.narrowed())) for split in (tensors.train, tensors.test))
    return train.placed_on(device), test.placed_on(device)
