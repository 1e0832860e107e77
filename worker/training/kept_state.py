"""What a user's code keeps from call to call where no checkpoint looks: a count, a running mean, a generator.

If a loss or objective does, a CUDA graph would freeze it, and the next run in the process starts from it.
"""

import itertools
from collections import deque
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from functools import partial
from numbers import Number
from types import FunctionType, NoneType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from gensweep.worker import plugins
from gensweep.worker.config import RunConfig
from gensweep.worker.training.generators import generator_state, is_unseeded_generator, plugin_globals

MOST_MEMBERS = 100  # of a container; a change to the others shows only in its length
MOST_LEVELS = 4
STEPPING_SLOTS = ("model", "optimizer", "loss", "objective")
SAVED_TYPES = (bool, int, float, np.float64, NoneType)  # as attributes of a layer or an optimiser

KeptState = dict[str, list[object]]  # by the name of a global, marks that change when its value does


def kept_state(config: RunConfig, slots: tuple[str, ...] = ("loss", "objective")) -> KeptState:
    """Of the modules of the run's own code in those slots. It reads nothing back from a GPU."""
    state: KeptState = {}
    for slot in slots:
        if digest := config.arguments(slot).get("code"):
            code = plugins.code_of(digest)
            for name, value in plugin_globals(digest):
                if not name.rpartition(".")[2].startswith("__"):  # such as Python's record of warnings
                    state[name] = list(_marks(value, {code.module, *code.files}, MOST_LEVELS))
    return state


def state_beside_checkpoint(config: RunConfig, network: nn.Module, optimizers: list[Optimizer]) -> KeptState:
    """The globals of the user's code, and the attributes of layers, weights and optimisers that no checkpoint holds."""
    digests = [digest for slot in STEPPING_SLOTS if (digest := config.arguments(slot).get("code"))]
    if not digests:
        return {}
    layers, weights = dict(network.named_modules(prefix="network")), dict(network.named_parameters(prefix="network"))
    attributes = {f"{type(each).__name__}.{key}": value for each in optimizers for key, value in vars(each).items()}
    for name, layer in layers.items():
        attributes |= {f"{name}.{key}": value for key, value in vars(layer).items() if not isinstance(value, Tensor)}
    attributes = {name: value for name, value in attributes.items() if type(value) not in SAVED_TYPES}
    for name, weight in weights.items():
        attributes |= {f"{name}.{key}": value for key, value in vars(weight).items()}
        attributes[f"{name}.requires_grad"] = weight.requires_grad
    saved = [*layers.values(), *weights.values(), *network.buffers(), *optimizers]
    saved += [vars(each).get(key) for each in optimizers for key in ("state", "param_groups")]
    modules = {name for code in map(plugins.code_of, digests) for name in (code.module, *code.files)}
    left_out = set(map(id, saved))
    marks = {name: list(_marks(value, modules, MOST_LEVELS, left_out)) for name, value in attributes.items()}
    return kept_state(config, STEPPING_SLOTS) | marks


def changed(before: KeptState, after: KeptState) -> list[str]:
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _marks(value: Any, modules: set[str], levels: int, left_out: Container[int] = ()) -> Iterator[object]:
    if id(value) in left_out:
        return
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
            yield from _marks(member, modules, levels - 1, left_out)


def _members(value: Any, modules: set[str]) -> Collection[Any]:
    """Libraries' objects are not looked into, except for torch's modules and schedulers."""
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
    if type(value).__module__ in modules or isinstance(value, nn.Module | LRScheduler | SimpleNamespace):
        return getattr(value, "__dict__", {}).values()
    return ()
