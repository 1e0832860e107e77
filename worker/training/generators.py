"""Generators that the user's modules keep, which no run's seed reaches. They are only watched: data sets use them."""

import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from gensweep.worker import plugins

KINDS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)


class GeneratorWatch:
    def __init__(self) -> None:
        self._found: dict[str, tuple[Any, bytes]] = {}  # by name, each with its state when it was found

    def add(self, digest: str) -> None:
        """Watch those of a plugin. It must have been called, so that its import has drawn under the usual seed."""
        for name, value in plugin_globals(digest):
            if is_unseeded_generator(value):
                self._found.setdefault(name, (value, generator_state(value)))

    def notes(self) -> list[str]:
        return [
            f"it draws from the generator {name}, which is not seeded for each run, so its numbers may depend on the "
            "runs before it; draw from torch.*, np.random.* or random.*, which are"
            for name, (generator, state) in sorted(self._found.items())
            if generator_state(generator) != state
        ]


def is_unseeded_generator(value: Any) -> bool:
    seeded = (np.random.mtrand._rand, torch.default_generator, *torch.cuda.default_generators)
    return issubclass(type(value), KINDS) and not isinstance(value, random.SystemRandom) and value not in seeded


def plugin_globals(digest: str) -> Iterator[tuple[str, Any]]:
    """Those of a plugin's modules, and the attributes of their classes."""
    plugins.load(digest)  # which puts its modules in sys.modules
    code = plugins.code_of(digest)
    for module in {code.module, *code.files} & sys.modules.keys():
        for name, value in list(vars(sys.modules[module]).items()):
            yield f"{module}.{name}", value
            if issubclass(type(value), type) and value.__module__ == module:
                yield from ((f"{module}.{name}.{key}", member) for key, member in vars(value).items())


def generator_state(generator: Any) -> bytes:
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator.get_state(False))
