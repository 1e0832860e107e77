"""The spectra beside WeightWatcher, on the same matrices."""

import contextlib
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch import nn

from gensweep.worker.measures.spectra.eigenvalues import layer_spectra
from gensweep.worker.measures.spectra.power_law import fit_tail
from gensweep.worker.measures.weights.weight_layers import weight_layers
from scripts.benchmark.peers.race import Race, taking_turns
from scripts.benchmark.peers.subjects import Subject, take

NAMES = ("alpha", "alpha_weighted", "stable_rank")
LEAST_FOR_RIVAL = 20  # values, under which WeightWatcher fits by another rule


def races(subject: Subject, repeats: int) -> Iterator[Race]:
    with contextlib.redirect_stdout(io.StringIO()):  # or its greeting would be in the table
        from weightwatcher import WeightWatcher

    subject, found = subject.first(128), dict[str, Any]()
    matrices = as_linear_layers(subject)

    def from_the_network() -> Callable[[], object]:
        return partial(take, subject.run(), *NAMES)

    def from_the_matrices() -> Callable[[], object]:
        weight_layers(run := subject.run())
        return partial(take, run, *NAMES)

    def theirs() -> Callable[[], object]:
        watcher = WeightWatcher(model=matrices)
        return lambda: found.update(theirs=watcher.analyze())

    with contextlib.redirect_stdout(io.StringIO()):  # it prints a line for each small layer
        WeightWatcher(model=matrices[:1]).analyze()  # either's first call loads code
        from_the_network()()
        alone, whole, rival = taking_turns(repeats, from_the_matrices, from_the_network, theirs)
    remark = f"both are given the {len(matrices)} matrices, kernels flattened; {_agreement(subject, found['theirs'])}"
    yield Race("`spectra`", subject.name, None, "WeightWatcher", alone, rival, remark)
    remark = "ours also copies the network, looks for unused layers and folds batch norm, which `jiang` shares"
    yield Race("`spectra`, from the network", subject.name, None, "WeightWatcher", whole, rival, remark)


def as_linear_layers(subject: Subject) -> nn.Sequential:
    """Our matrices, folded off the rival's clock. By itself it would cut a kernel into one matrix for each pixel."""
    layers = []
    for matrix in (layer.matrix for layer in weight_layers(subject.run()).values()):
        layers.append(nn.Linear(matrix.shape[1], len(matrix), bias=False))
        layers[-1].weight.data = matrix.contiguous()
    return nn.Sequential(*layers)


def _agreement(subject: Subject, theirs: Any) -> str:
    """Layer by layer."""
    spectra, apart = list(layer_spectra(subject.run()).values()), []
    for values, layer in zip(spectra, theirs.itertuples(), strict=True):
        apart.append(values.sum() / values.max() / layer.stable_rank - 1)
        if len(values) >= LEAST_FOR_RIVAL and (tail := fit_tail(values)):
            apart.append(tail.alpha / layer.alpha - 1)
    return f"layers agree to {max(map(abs, apart)):.0e}, but for α of under {LEAST_FOR_RIVAL} values"
