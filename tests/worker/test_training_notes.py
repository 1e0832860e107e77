"""What a run's note says about the user's network and optimiser."""

import random
from collections import deque

import numpy as np
import pytest
import torch

from gensweep.worker.results import training_note
from gensweep.worker.training.trainer import Trainer
from tests.worker import own_optimizers as mine
from tests.worker.own_networks import net
from tests.worker.own_optimizers import own
from tests.worker.samples import digits, trained
from tests.worker.test_training_own import stored

GENERATORS = {
    "numpy": (np.random.default_rng(0), lambda rng: rng.random()),
    "older numpy": (np.random.RandomState(0), lambda rng: rng.rand()),
    "python": (random.Random(0), lambda rng: rng.random()),
    "torch": (torch.Generator(), lambda rng: torch.rand((), generator=rng)),
}


def resumed(config, checkpoint, epochs=1):
    trainer = Trainer(config, digits()[0])
    trainer.resume(stored(checkpoint))
    for _ in range(epochs):
        trainer.train_epoch()
    return trainer


@pytest.mark.parametrize("kind", GENERATORS)
def test_a_modules_generator_is_named_only_if_the_run_draws_from_it(kind, monkeypatch):
    rng, draw = GENERATORS[kind]
    for name, value in {"rng": rng, "seeded": torch.default_generator, "system": random.SystemRandom()}.items():
        monkeypatch.setattr(mine, name, value, raising=False)
    drawing = trained(own(model=net(lambda net, h: h * draw(rng) if net.training else h)), 1, digits()[0])
    assert "the generator tests.worker.own_optimizers.rng, which is not seeded" in training_note(drawing)
    assert training_note(trained(own(model=mine.noisy_network), 1, digits()[0])) is None


def test_a_state_that_cannot_be_read_back_is_not_offered_as_a_checkpoint():
    class Remembering(mine.LateUphill):
        def descend(self, closure):
            if self.count > 3:  # in the second epoch
                self.state[mine.weights_of(self)[0]]["history"] = deque([torch.ones(2)], maxlen=3)

    trainer = trained(own(optimizer=Remembering), 1, digits()[0])
    assert trainer.checkpoint() and training_note(trainer) is None
    trainer.train_epoch()
    assert trainer.checkpoint() is None
    assert "a checkpoint cannot hold the deque" in training_note(trainer)


@pytest.mark.parametrize(("optimizer", "is_mixed"), [(mine.Uphill, True), (mine.rmsprop, False), (mine.lbfgs, False)])
def test_a_run_that_gains_its_closure_on_the_way_says_so_through_every_later_resume(optimizer, is_mixed):
    config = own(optimizer=optimizer)
    first = trained(config, 1, digits()[0])
    assert training_note(resumed(config, first.checkpoint())) is None
    older = first.checkpoint() | {"optimizer": first.steps.optimizer.inner.state_dict()}
    not_yet_used = resumed(config, older, epochs=0).checkpoint()
    note = training_note(resumed(config, resumed(config, not_yet_used).checkpoint(), epochs=0))
    assert ("gave its optimiser no closure" in note) if is_mixed else note is None


def test_a_scheduler_that_started_again_is_noted():
    def warming_up(weights, lr):
        optimizer = torch.optim.SGD(weights, lr)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer)
        optimizer.register_step_post_hook(lambda *_: scheduler.step())
        return optimizer

    config = own(optimizer=warming_up)
    first = trained(config, 1, digits()[0])
    assert training_note(first) is None and training_note(resumed(config, first.checkpoint(), epochs=0)) is None
    assert "the scheduler on its optimiser then started again" in training_note(resumed(config, first.checkpoint()))
