"""What `gensweep measures` says of each measure is so: which changes of scale it survives, and what it needs."""

import copy
from dataclasses import replace
from functools import cache

import pytest
import torch
from torch import nn

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.measures import TrainedRun
from gensweep.worker.seeds import seeded
from tests.worker.samples import CPU, FEW, WITHOUT_RETRAINING, digits, measured

# The factor of each of the four layers. Powers of two change no rounding.
FACTORS = {"rescaling": [(4, 1 / 4, 1, 1), (1, 1, 1 / 2, 2)], "logit scale": [(1, 1, 1, 2), (1, 1, 1, 1 / 16)]}
every_measure = pytest.mark.parametrize("name", WITHOUT_RETRAINING)


@cache
def learnt():
    """A chain of ReLU layers at each moment, and its two sets."""
    train, test = (Examples(*split.plain_batch(torch.arange(100))) for split in digits(100))
    with seeded(0, CPU):
        hidden = [layer for _ in range(3) for layer in (nn.Linear(64, 64, bias=False), nn.ReLU())]
        network = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(64, 10, bias=False))
    optimizer, networks = torch.optim.Adam(network.parameters(), 0.003), {"initial": copy.deepcopy(network)}
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(train.inputs), train.targets).backward()
        optimizer.step()
        networks.setdefault("epoch1", copy.deepcopy(network))
    return networks | {"final": network}, train, test


@cache
def run_with(factors=(1, 1, 1, 1), without=None):
    networks, train, test = learnt()

    def network_at(moment):
        if without == {"initial": "first weights", "epoch1": "epoch 1"}.get(moment, moment):
            raise Undefined("it needs other weights")
        network = copy.deepcopy(networks[moment]).eval()
        for weight, factor in zip(network.parameters(), factors, strict=True):
            weight.data *= factor
        return network

    if without == "labels":
        train = replace(train, targets=train.targets.roll(1))
    if without == "inputs":
        train = replace(train, inputs=train.inputs.flip(-1))
    known = {"losses": None if without == "losses" else [2.0, 1.0], "settings": {"batch_size": 16}}
    return TrainedRun(network_at, train, None if without == "test data" else test, **known)


@cache
def value(name, *arguments, **named):
    return measured(name, run_with(*arguments, **named), **FEW)["value"]


def is_unchanged(name, *arguments, **named):
    assert value(name) is not None
    return value(name, *arguments, **named) == pytest.approx(value(name), rel=1e-6, abs=0)


@pytest.mark.slow
@every_measure
def test_it_survives_the_changes_that_it_claims_to_and_no_others(name):
    survived = {change for change, tries in FACTORS.items() if all(is_unchanged(name, each) for each in tries)}
    if name == "alpha_weighted":  # which leaves out a last layer of ten classes, but not one of a hundred
        survived.remove("logit scale")
    assert survived == set(WITHOUT_RETRAINING[name].survives)


@pytest.mark.slow
@every_measure
def test_it_needs_what_it_says_and_nothing_else(name):
    needs = {"inputs", "labels", "test data", "first weights", "epoch 1", "losses"}
    found = {need for need in needs if not is_unchanged(name, without=need)}
    if name == "hessian_trace":  # only in a ReLU network, as here, is it all Gauss-Newton, which has no labels
        assert found == {"inputs"}
        found.add("labels")
    assert (found - {"inputs"} if "labels" in found else found) == set(WITHOUT_RETRAINING[name].needs)
