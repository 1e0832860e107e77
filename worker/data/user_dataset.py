"""A data set from the user's own function."""

import random
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from gensweep.errors import InputError
from gensweep.worker import plugins
from gensweep.worker.config import DatasetSpec
from gensweep.worker.data.reading import FORMS, read_tensors
from gensweep.worker.data.tensors import Split, Tensors, are_images, form_of, with_channels
from gensweep.worker.inputs import map_inputs
from gensweep.worker.task import IGNORED, are_labels
from gensweep.worker.task_checks import refuse_examples_without_targets
from gensweep.worker.tracebacks import describe_error

MOST_CLASSES = 100_000
SPLITS = ("training", "test")
WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)  # which torch can hardly compute with


def read_own(dataset: DatasetSpec, data: str | None) -> Tensors:
    random.seed(0), np.random.seed(0), torch.manual_seed(0)  # so that a function that draws gives every node the same
    try:
        parts = _train_and_test(plugins.call(dict(dataset.settings), data=data), dataset.name)
        train, test = map(_read, parts, (f"{dataset.name}'s {split} set" for split in SPLITS))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"The data set {dataset.name} raised {describe_error(error)}; mend it.") from error
    if are_images(train.inputs) and are_images(test.inputs) and train.inputs.ndim != test.inputs.ndim:
        train, test = (split._replace(inputs=with_channels(split.inputs)) for split in (train, test))
    if problem := _difference(train, test) or _bad_values(train, test) or _bad_labels(train.targets, test.targets):
        raise InputError(f"The data set {dataset.name} has {problem}.")
    return Tensors(train, test)


def _train_and_test(returned: Any, name: str) -> list[Any]:
    is_several = isinstance(returned, Iterable) and not isinstance(
        returned, Mapping | Tensor | np.ndarray | str | Dataset | DataLoader
    )
    things = list(returned) if is_several else [returned]
    if len(things) == 4:
        return [tuple(map(_as_array, things[:2])), tuple(map(_as_array, things[2:]))]
    if len(things) == 2 and not any(isinstance(thing, Tensor | np.ndarray) for thing in things):
        return things
    found = f"{len(things)} things" if is_several else type(returned).__name__
    raise InputError(
        f"The data set {name} returns {found}; make it return training inputs, training targets, test inputs and test "
        f"targets, or else (train, test), each {FORMS}."
    )


def _as_array(thing: Any) -> Any:
    """Whatever numpy takes, such as a list of tensors, or big-endian numbers from a file."""
    if isinstance(thing, Tensor | Mapping):
        return thing
    array = np.asarray(thing)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read(data: Any, name: str) -> Split:
    inputs, targets = read_tensors(data, name)
    refuse_examples_without_targets(targets, name)
    return Split(map_inputs(_on_host, inputs), _on_host(targets))


def _on_host(tensor: Tensor) -> Tensor:
    """A copy, since the function may keep its arrays and change them on its next call."""
    kind = torch.int64 if tensor.dtype in WIDE_UNSIGNED else tensor.dtype
    return tensor.to("cpu", kind, copy=True, memory_format=torch.contiguous_format)


def _difference(train: Split, test: Split) -> str | None:
    first, second = ({name: form_of(tensor) for name, tensor in split.named().items()} for split in (train, test))
    for name in first | second:
        if first.get(name) != second.get(name):
            found = f"{first.get(name, 'missing')} in its training set, but {second.get(name, 'missing')}"
            return f"{name} that are {found} in its test set; give both sets the same form"
    return None


def _bad_values(train: Split, test: Split) -> str | None:
    for split, tensors in zip(SPLITS, (train, test), strict=True):
        for name, tensor in tensors.named().items():
            if not tensor.numel():
                return f"empty {split} {name}, of shape {tuple(tensor.shape)}; give each example some numbers"
            if tensor.is_floating_point() and not (finite := tensor.isfinite()).all():
                row = int(finite.reshape(len(tensor), -1).all(1).int().argmin())
                return (
                    f"NaN or infinity in its {split} {name}, first in row {row}; drop those examples, or fill them in"
                )
    return None


def _bad_labels(train: Tensor, test: Tensor) -> str | None:
    if train.is_complex():
        return "complex targets; give their real and imaginary parts as floats, with `torch.view_as_real`"
    if train.is_floating_point():
        return None
    for split, labels in zip(SPLITS, (train, test), strict=True):
        if not are_labels(labels):
            labels = labels[labels != IGNORED]
        least, most = int(labels.min()), int(labels.max())
        if least < 0 or (are_labels(train) and (most >= MOST_CLASSES or int(train.max()) == 0)):
            return (
                f"{split} labels from {least} to {most}; number two or more classes from 0, or for regression give "
                "the targets as floats and set `loss: mse`"
            )
    return None
