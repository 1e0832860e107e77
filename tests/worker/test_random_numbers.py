"""A run of the user's network depends on its seed alone, whatever has run in the process before."""

import random
from bdb import BdbQuit
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from gensweep.errors import InputError
from gensweep.worker.measures.inspection.behaviour import try_network
from gensweep.worker.networks import build_network
from gensweep.worker.training.check import check_runs
from gensweep.worker.training.trainer import Trainer
from tests.worker.own_optimizers import own
from tests.worker.samples import digits, same, small, trained

CPU, BASE = torch.device("cpu"), small(train_size=64)


class DrawsEverywhere(nn.Linear):
    def __init__(self):
        super().__init__(64, 10)
        self.order = torch.from_numpy(np.random.permutation(64))

    def forward(self, x):
        scale = random.random() + np.random.random() if self.training else 1
        return super().forward(scale * x.flatten(1)[:, self.order])


def test_draws_from_numpy_and_python_repeat():
    config = own(BASE, model=DrawsEverywhere)
    first = trained(config, 2, digits(64)[0])
    random.random(), np.random.random()
    second = trained(config, 2, digits(64)[0])
    same(first.weights, second.weights)


def test_a_first_call_that_seeds_as_an_import_may_changes_nothing():
    on_import = cache(lambda: torch.manual_seed(7))
    config = own(BASE, model=lambda: on_import() and nn.Sequential(nn.Flatten(), nn.Linear(64, 10)))
    same(build_network(config, CPU).state_dict(), build_network(config, CPU).state_dict())


def test_trainable_layers_that_outlive_a_call_are_refused():
    body = nn.Linear(64, 16)
    with pytest.raises(InputError, match="the same weights on every call"):
        check_runs([own(BASE, model=lambda: nn.Sequential(nn.Flatten(), body, nn.Linear(16, 10)))])


def test_frozen_layers_that_outlive_a_call_are_copied():
    body = nn.BatchNorm1d(64).requires_grad_(False)
    config = own(BASE, model=lambda: nn.Sequential(nn.Flatten(), body, nn.Linear(64, 10)))
    check_runs([config])
    same(*(trained(config, 1, digits(64)[0]).weights for _ in range(2)))
    assert body.num_batches_tracked == 0


class Inspected(nn.Linear):
    def forward(self, x):
        if len(x) != 2:
            raise BdbQuit
        return super().forward(x.flatten(1))


def test_quitting_the_debugger_is_not_taken_for_a_refusal_of_the_network():
    with pytest.raises(BdbQuit):
        check_runs([own(BASE, model=lambda: Inspected(64, 10))])
    with pytest.raises(BdbQuit):
        try_network(lambda: Inspected(64, 10), torch.ones(4, 1, 8, 8))


@pytest.mark.parametrize("draws_on_device", [False, True])
def test_only_draws_on_the_device_are_captured(cuda, draws_on_device):
    class Network(nn.Linear):
        def forward(self, x):
            is_kept = torch.rand((), device=x.device if draws_on_device else "cpu") < 2  # as a trial's few draws may be
            return super().forward(x.flatten(1)) * is_kept

    trainer = Trainer(own(BASE, model=lambda: Network(64, 10)), digits(64, cuda)[0])
    assert trainer.why_eager is None if draws_on_device else "draws on the host" in trainer.why_eager
