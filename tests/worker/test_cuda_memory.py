"""A GPU that runs out of memory gives the same numbers, from smaller batches."""

import gc
import math
from dataclasses import replace
from itertools import product

import pytest
import torch

from gensweep.worker.evaluation import means_up_to
from gensweep.worker.measures import MEASURES
from gensweep.worker.training.trainer import Trainer
from tests.worker.samples import FEW, digits, finished, fitted, measured, small

SETTINGS = FEW | {"noise_draws": 2, "ascent_steps": 2, "pair_examples": 64}
SETTINGS |= {"adaptive_steps": 2, "flat_radius_directions": 2}


@pytest.fixture
def with_less_memory(pretend_gpu):
    """Does some work twice: freely, and then with room for only 60% of what it took. Gives both results."""
    memory = pretend_gpu.memory

    def twice(first, second):
        memory.reset_peak()
        held, expected = memory.live, first()
        memory.limit = memory.live + int(0.6 * (memory.peak - held))
        found = second()
        assert memory.refusals
        return found, expected

    gc.disable()  # the worst case: what a failed try leaves in a cycle stays
    yield twice
    gc.enable()


def repeated(examples):
    """So many that a batch takes more memory than the weights, which cannot be halved."""
    return replace(examples, inputs=torch.cat([examples.inputs] * 25), targets=examples.targets.repeat(25))


ON_RESNET = ("value_sensitivity", "final_grad_variance", "adversarial_sharpness", "gradient_confusion")


@pytest.mark.slow
@pytest.mark.parametrize(("model", "name"), [*product(["mlp"], MEASURES), *product(["resnet"], ON_RESNET)])
def test_a_measure_has_the_same_value(model, name, with_less_memory):
    trainer, sets = fitted(model), list(map(repeated, digits(device=torch.device("cuda"))))

    def measure():
        return measured(name, finished(trainer, *sets), **SETTINGS)

    row, expected = with_less_memory(measure, measure)
    assert row["reason"] is None
    for column in ("value", "standard_error"):
        assert (row[column] or 0) == pytest.approx(expected[column] or 0, rel=1e-4)


def test_the_milestones_loss_is_the_same(with_less_memory):
    examples = digits(200, torch.device("cuda"))[0]
    network = Trainer(small("resnet"), examples).network.eval()

    def check():
        return means_up_to(math.inf, "loss", network, examples)["loss"]

    loss, expected = with_less_memory(check, check)
    assert loss == pytest.approx(expected, rel=1e-6)


def test_a_run_converges_at_the_same_epoch(with_less_memory):
    config, examples = small("mlp", lr=0.2, milestone=0.5), digits(300, torch.device("cuda"))[0]
    free, limited = Trainer(config, examples), Trainer(config, examples)

    def train(trainer):
        while trainer.state == "running":
            trainer.train_epoch()
        return trainer.losses

    losses, expected = with_less_memory(lambda: train(free), lambda: train(limited))
    assert losses == expected and len(losses) > 1 and limited.state == "converged"
