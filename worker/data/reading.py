"""A user's data, in any of PyTorch's usual forms, as tensors on the host."""

import tempfile
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, Dataset, IterableDataset

from gensweep.errors import InputError
from gensweep.worker.inputs import Inputs, map_inputs, tensors_of

BATCH_SIZE = 64  # in which a Dataset is read
TARGET_KEYS = ("labels", "label", "targets", "target")  # of a batch that is one dict
FORMS = "a pair (inputs, targets) of tensors or arrays, a Dataset or a DataLoader"


def read_tensors(data: Any, name: str, progress: Any = iter) -> tuple[Inputs, Tensor]:
    """The inputs and targets of `data`, which errors call `name`. Nothing is rescaled; whole targets become int64.

    A Dataset or a DataLoader is read once, so one that shuffles or augments gives every measure the same examples.
    `progress` wraps its batches.
    """
    if isinstance(data, Mapping) or (isinstance(data, tuple | list) and len(data) == 2):
        inputs, targets = _as_pair(data, name)
    elif isinstance(data, Tensor | np.ndarray | str) or not isinstance(data, Dataset | Iterable):
        raise InputError(f"{name} is a {type(data).__name__}; give {FORMS}.")
    else:
        inputs, targets = _read_batches(progress(_batches_of(data, name)), name)
    if not len(targets):
        raise InputError(f"{name} has no examples; give it some.")
    return inputs, targets if targets.is_floating_point() or targets.is_complex() else targets.long()


def _batches_of(data: Any, name: str) -> Iterable[Any]:
    if type(data) is DataLoader and data.drop_last:  # the network was trained on those examples too, in other epochs
        sampler = None if isinstance(data.dataset, IterableDataset) else data.sampler
        workers: Any = {"num_workers": data.num_workers, "worker_init_fn": data.worker_init_fn}
        return DataLoader(data.dataset, data.batch_size, sampler=sampler, collate_fn=data.collate_fn, **workers)
    if isinstance(data, list | tuple) and data and _may_be_a_batch(data[0]):
        raise InputError(
            f"{name} is a list, which may hold batches or examples; give `iter(batches)`, or a DataLoader of examples."
        )
    return DataLoader(data, BATCH_SIZE) if isinstance(data, Dataset) or hasattr(data, "__getitem__") else data


def _may_be_a_batch(item: Any) -> bool:
    """Whether its inputs and targets all have the same number of rows."""
    parts = tree_leaves(dict(item) if isinstance(item, Mapping) else item)
    rows = {np.shape(part)[:1] if isinstance(part, Tensor | np.ndarray) else () for part in parts}
    return len(rows) == 1 and () not in rows


def _as_pair(batch: Any, name: str) -> tuple[Inputs, Tensor]:
    if isinstance(batch, Mapping):
        keys = [key for key in TARGET_KEYS if key in batch]
        if len(keys) != 1:
            raise InputError(f"{name} gives a dict of {', '.join(map(str, batch))}; put its targets under `labels`.")
        batch = {key: value for key, value in batch.items() if key != keys[0]}, batch[keys[0]]
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        found = f"{len(batch)} things" if isinstance(batch, tuple | list) else f"a {type(batch).__name__}"
        raise InputError(f"{name} gives {found} at a time; make it give inputs and targets, several inputs as a dict.")
    if isinstance(batch[0], Mapping):
        inputs: Inputs = {key: _as_tensor(value, f"the input {key!r} of {name}") for key, value in batch[0].items()}
    else:
        inputs = _as_tensor(batch[0], f"the inputs of {name}")
    targets = _as_tensor(batch[1], f"the targets of {name}")
    if (counts := {len(tensor) for tensor in tensors_of(inputs)}) != {len(targets)}:
        listed = " and ".join(f"{count:,}" for count in sorted(counts)) or "no"
        raise InputError(f"{name} has {listed} inputs for {len(targets):,} targets; give a row an example in each.")
    return inputs, targets


def _as_tensor(value: Any, what: str) -> Tensor:
    if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
        # A DataLoader turns an example's list inside out, so its rows would not be examples.
        raise InputError(f"A list of tensors stands for {what}; give one tensor, or a dict of them for several inputs.")
    try:
        tensor = value.detach() if isinstance(value, Tensor) else _from_array(np.asarray(value))
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot make a tensor of {what}; give numbers, as many for each example.") from error
    if not tensor.ndim:
        raise InputError(f"A single number stands for {what}; give a row an example.")
    return tensor.to_dense()


def _from_array(array: np.ndarray) -> Tensor:
    """With no copy, so that a memory-mapped array stays on disk."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing writes to it
        return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)


def _read_batches(batches: Iterable[Any], name: str) -> tuple[Inputs, Tensor]:
    columns = None
    for batch in batches:
        inputs, targets = _as_pair(batch, name)
        form = map_inputs(_form, inputs), _form(targets)
        if columns is None:
            first_form, columns = form, (map_inputs(_Column, inputs), _Column(targets))
        if form != first_form:
            raise InputError(
                f"The examples of {name} differ in shape or type: {first_form}, then {form}; make them alike, as a "
                'tokenizer does with padding="max_length".'
            )
        if isinstance(inputs, dict):
            for key, tensor in inputs.items():
                columns[0][key].append(tensor)
        else:
            columns[0].append(inputs)
        columns[1].append(targets)
    if columns is None:
        raise InputError(f"{name} has no examples; give it some.")
    return map_inputs(_Column.tensor, columns[0]), columns[1].tensor()  # type: ignore[arg-type]


def _form(tensor: Tensor) -> tuple[tuple[int, ...], torch.dtype]:
    return tuple(tensor.shape[1:]), tensor.dtype


class _Column:
    """A tensor that grows in a temporary file, so that it may be larger than the machine's memory."""

    def __init__(self, like: Tensor) -> None:
        self._shape, self._dtype = _form(like)
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def append(self, rows: Tensor) -> None:
        try:
            rows.cpu().contiguous().flatten().view(torch.uint8).numpy().tofile(self._file)
        except OSError as error:
            raise InputError(
                f"Cannot keep the examples in {tempfile.gettempdir()} ({error}); set TMPDIR to a folder with room."
            ) from error

    def tensor(self) -> Tensor:
        with self._file:  # the mapping keeps the file's space until the tensor is freed
            return torch.from_numpy(np.memmap(self._file, np.uint8, "r+")).view(self._dtype).view(-1, *self._shape)
