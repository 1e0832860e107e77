"""What a user's loss or objective keeps from call to call: a count, a running mean, a generator of its own.

A CUDA graph would freeze it, a checkpoint lacks it, and the next run in the process starts from it.
"""

import itertools
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from numbers import Number
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.training.generators import generator_state, is_unseeded_generator, plugin_globals

MOST_MEMBERS = 100  # of a container; a change to the others shows only in its length
MOST_LEVELS = 4

KeptState = dict[str, list[object]]  # by the name of a global, marks that change when its value does


def kept_state(config: RunConfig) -> KeptState:
    """Of the modules of the run's own loss and objective. It reads nothing back from a GPU."""
    state: KeptState = {}
    for slot in ("loss", "objective"):
        if digest := config.arguments(slot).get("code"):
            code = plugins.code_of(digest)
            for name, value in plugin_globals(digest):
                if not name.rpartition(".")[2].startswith("__"):  # such as Python's record of warnings
                    state[name] = list(_marks(value, {code.module, *code.files}, MOST_LEVELS))
    return state


def changed(before: KeptState, after: KeptState) -> list[str]:
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _marks(value: Any, modules: set[str], levels: int) -> Iterator[object]:
    if isinstance(value, Number | str | itertools.count):
        yield repr(value)  # in which NaN equals itself
    elif isinstance(value, Tensor):
        yield id(value), None if value.is_inference() else value._version
    elif isinstance(value, np.ndarray):
        yield value.flat[:100_000].tobytes()
    elif is_unseeded_generator(value):
        yield generator_state(value)
    elif levels:
        members = _members(value, modules)
        yield len(members)
        for member in itertools.islice(members, MOST_MEMBERS):
            yield from _marks(member, modules, levels - 1)


def _members(value: Any, modules: set[str]) -> Collection[Any]:
    """Libraries' objects are not looked into, except for torch's modules."""
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set | deque):
        return value
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, FunctionType) and value.__module__ in modules:
        members = [*vars(value).values(), *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # an empty one
                members.append(cell.cell_contents)
        return members
    if type(value).__module__ in modules or isinstance(value, nn.Module | SimpleNamespace):
        return getattr(value, "__dict__", {}).values()
    return ()
