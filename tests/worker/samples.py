"""Small data sets and configurations for the tests of networks, training and measures."""

import copy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.images import to_device
from gensweep.worker.data.sources import Images, read_digits
from gensweep.worker.evaluation import predict
from gensweep.worker.measures import MEASURES, MeasureConfig, TrainedRun, compute_measure, requests
from gensweep.worker.sweep_run import sweep_run
from gensweep.worker.training.trainer import Trainer

torch.set_num_threads(1)

CPU = torch.device("cpu")
GROUPS = {
    "control": {},
    "augmentation": {"augment": True},
    "logit_averaging": {"views": 4},
    "sgld": {"optimizer": "sgld", "lr": 0.01, "burn_in_steps": 4, "temperature": 0.01},
    "mlp": {"model": "mlp"},
    "resnet": {"model": "resnet"},
}
every_group = pytest.mark.parametrize("group", GROUPS)
WITHOUT_RETRAINING = {name: measure for name, measure in MEASURES.items() if not measure.retrains}
# Settings that keep a test of every measure short.
FEW = {
    "ntk_examples": 16,
    "ntk_samples": 2,
    "ntk_outputs": 2,
    "laplace_gradients": 1,
    "noise_draws": 4,
    "ascent_steps": 3,
    "condition_examples": 8,
    "trace_tolerance": 0.9,
    "adaptive_steps": 3,
    "flat_radius_directions": 3,
    "loss_to_reach": 5.0,
    "mixup_pairs": 200,
    "kv_class_examples": 20,
    "snip_batch": 8,
    "nwot_batch": 8,
    "ticket_rounds": 2,
}


def small(group="control", **changes):
    settings = {"dataset": "digits", "width": 2, "depth": 1, "lr": 0.05, "crop_padding": 1, "batch_size": 16}
    return RunConfig(**settings | GROUPS[group] | changes)


@cache
def digit_images(count=40):
    images = read_digits(Path(), True)
    return Images(*(array[:count] for array in images))


def digits(count=40, device=CPU):
    """A training and a test set. At 40, an epoch of `small` is two full batches and a short one."""
    return to_device(digit_images(count), device)


def random_images(count, shape, seed=0):
    """Channels differ from each other, and the test set from the training set."""
    draws = np.random.default_rng(seed)
    brightest = np.array([256, 120, 40])[: shape[2]]
    train, test = (draws.integers(low, brightest, (count, *shape)).astype(np.uint8) for low in (1, 30))
    return Images(train, draws.integers(10, size=count), test, draws.integers(10, size=count))


def trained(config, epochs, examples):
    trainer = Trainer(config, examples)
    for _ in range(epochs):
        trainer.train_epoch()
    return trainer


def finished(trainer, train, test):
    return sweep_run(trainer.config, trainer.losses, trainer.weights.__getitem__, train, test, trainer.state)


def measured(name, run, **settings):
    (request,) = requests(MeasureConfig(measures=(name,), **settings))
    return compute_measure(request, run)


def value(name, run, **settings):
    row = measured(name, run, **settings)
    assert row["reason"] is None
    return row["value"]


class RunOf(TrainedRun):
    """Any network, as a user's would be. By default the labels are its own answers, so its margin is positive."""

    def __init__(self, network, examples=None, labels=None, seed=0):
        network, examples = network.eval(), examples or digits()[0]
        examples = replace(examples, targets=predict(network, examples).argmax(1) if labels is None else labels)
        known = {"losses": [1.0], "settings": small().settings(), "seed": seed}
        super().__init__(lambda moment: copy.deepcopy(network), examples, examples, **known)


@cache
def fitted(model, **changes):
    """A trainer whose network has learnt 40 digits."""
    settings = {"model": model, "init": "he", "width": 16 if model == "shallow" else 2, "optimizer": "adam", "lr": 0.02}
    trainer = Trainer(small(**settings | changes, stop_on="error", milestone=0), digits()[0])
    while trainer.state == "running":
        trainer.train_epoch()
    assert trainer.state == "converged"
    return trainer


def same(first, second):
    """Bit for bit."""
    torch.testing.assert_close(first, second, rtol=0, atol=0)
