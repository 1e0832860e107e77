"""Batches that fit: sized by the memory that an example takes in the network, and halved if it runs out even so."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import Inputs, Network, copy_of, count_of, outputs_of, tensors_of

# For one batch's activations. Fixed, so that batches, and with them rounding, are the same on every GPU.
BATCH_BYTES = {"cpu": 1 << 30, "cuda": 2 << 30}
# Beside torch.OutOfMemoryError: the words of the CPU's allocator, of CUDA, and of cuBLAS and cuDNN.
OUT_OF_MEMORY = ("can't allocate memory", "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class _Try:
    """One try of a function under `halving_batches`."""

    halvings: int
    can_halve: bool = False  # whether it has used a size that is not yet the least


_current_try: ContextVar[_Try | None] = ContextVar("current_try", default=None)
_example_bytes: weakref.WeakKeyDictionary[Network, dict[tuple, int]] = weakref.WeakKeyDictionary()


def halving_batches(function: Callable[P, T]) -> Callable[P, T]:
    """Whenever `function` runs out of memory, call it again with every size that it takes from `halved` halved."""

    @wraps(function)
    def retried(*arguments: P.args, **named: P.kwargs) -> T:
        if _current_try.get():  # a caller does the retrying
            return function(*arguments, **named)
        this_try = _Try(halvings=0)
        while True:
            token = _current_try.set(this_try)
            try:
                return function(*arguments, **named)
            except (RuntimeError, MemoryError) as error:
                if not (is_out_of_memory(error) and this_try.can_halve):
                    raise
            finally:
                _current_try.reset(token)
            torch.cuda.empty_cache()  # only here has the error let go of the failed try's tensors
            this_try = _Try(this_try.halvings + 1)

    return retried


def halved(size: int, least: int = 1) -> int:
    """`size`, halved once for each time that the work in hand has run out of memory."""
    if this_try := _current_try.get():
        size >>= this_try.halvings
        this_try.can_halve |= size > least
    return max(size, least)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(text in str(error) for text in OUT_OF_MEMORY)


def fitting_batch(network: Network, examples: Examples, most: int, backward: bool = False, copies: int = 1) -> int:
    """How many inputs to take at a time, for work that holds `copies` of their activations.

    More than `most` would be no faster. Fewer are a power of two, so that a slight change in a network or in torch
    leaves the batches as they are.
    """
    fitting = max(1, BATCH_BYTES[examples.device.type] // (copies * bytes_of_example(network, examples, backward)))
    return halved(min(most, 1 << (fitting.bit_length() - 1)), least=examples.view_count)


def bytes_of_example(network: Network, examples: Examples, backward: bool) -> int:
    """`example_bytes`, found once for a network and a shape of inputs."""
    known = _example_bytes.setdefault(network, {})
    key = (*(tensor.shape[1:] for tensor in tensors_of(examples.inputs)), backward)
    if key not in known:
        known[key] = max(1, example_bytes(network, examples.first_inputs(2), backward))
    return known[key]


def example_bytes(network: Network, inputs: Inputs, backward: bool) -> int:
    """The most that a forward pass holds at once for each example, with what it keeps for a backward pass."""
    gpus = [tensor.device for tensor in tensors_of(inputs)[:1] if tensor.is_cuda]
    with torch.random.fork_rng(gpus), torch.set_grad_enabled(backward), _LiveBytes() as live:
        outputs_of(network, copy_of(inputs))
    return live.peak // count_of(inputs)


class _LiveBytes(TorchDispatchMode):
    """Counts the bytes of the tensors that operations make, for as long as they live."""

    now = peak = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch loads its compiler, which takes seconds in every run's process

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        if not any(output.alias_info for output in operation._schema.returns):  # a view takes no memory
            for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, count: int) -> None:
        self.now += count
        self.peak = max(self.peak, self.now)
