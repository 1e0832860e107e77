"""Whether a checkpoint can hold a value. Reading one never unpickles, so only tensors and plain values come back."""

from collections.abc import Iterator

from torch import Tensor
from torch.utils._pytree import tree_map

from gensweep.worker.memory import is_out_of_memory
from gensweep.worker.store.tensors import dump_tensors, parse_tensors


def unstorable_type(value: object) -> str | None:
    """The name of a type within `value` that would not come back, if there is one."""
    if _comes_back(value):
        return None
    return next(filter(None, map(unstorable_type, _members(value))), type(value).__name__)


def _members(value: object) -> Iterator[object]:
    if isinstance(value, dict):
        yield from value.values()
    if isinstance(value, dict | list | tuple | set):
        yield from value


def _comes_back(value: object) -> bool:
    """It is tried without its plain tensors, which makes it cheap enough for every epoch."""
    try:
        parse_tensors(dump_tensors(tree_map(lambda leaf: None if type(leaf) is Tensor else leaf, value)))
    except Exception as error:  # pickle refuses in many ways
        if is_out_of_memory(error):
            raise
        return False
    return True
