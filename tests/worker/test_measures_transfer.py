"""Stiffness, confusion, the implicit regulariser and the Fisher-Rao norm, against a loop over examples."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gensweep.worker.measures import MeasureConfig, compute_measure, gradients, requests
from gensweep.worker.measures.example_gradients import gram
from tests.worker import obvious
from tests.worker.linear import LinearRun, assert_calibrated
from tests.worker.samples import FEW, RunOf, digit_images, digits, finished, fitted, measured, small, trained, value


def expected_from(train, test, weights):
    sets, expected = {"train": train, "test": test}, {}
    for first, second in itertools.combinations_with_replacement(sets, 2):
        pairs = [
            (a @ b / (a.norm() * b.norm())).item()
            for i, a in enumerate(sets[first])
            for j, b in enumerate(sets[second])
            if first != second or i != j
        ]
        expected[f"cosine_stiffness_{first}_{second}"] = np.mean(pairs)
        expected[f"sign_stiffness_{first}_{second}"] = np.mean(np.sign(pairs))
    expected["gradient_confusion"] = max(0, -min((a @ b).item() for a, b in itertools.combinations(train, 2)))
    expected["final_grad_variance"] = train.var(0, correction=0).sum().item()
    theta = torch.cat([weight.detach().flatten() for weight in weights]).double()
    return expected | {"fisher_rao_norm": (train @ theta).square().mean().sqrt().item()}


def assert_matches(run, expected):
    assert {name: value(name, run) for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("group", ["control", "logit_averaging", "mlp", "resnet"])
def test_the_measures_are_those_of_a_loop_over_examples(group, monkeypatch):
    monkeypatch.setitem(gram.BLOCK_BYTES, "cpu", 4 * 24 * 700)  # several blocks
    images, trainer = digit_images(12), trained(small(group), 3, digits()[0])
    run, plain = finished(trainer, *digits(12)), obvious.Network(trainer.config, trainer.weights["final"])
    train, test = (
        obvious.example_gradients(plain, obvious.inputs(pixels, images[0], part.views, 1), part.targets)
        for pixels, part in ((images.train_images, run.train), (images.test_images, run.test))
    )
    assert_matches(run, expected_from(train, test, plain.weights))


class Awkward(nn.Module):
    """A layer used twice, work in place, a bias, a frozen layer and an unused one."""

    def __init__(self, branches):
        super().__init__()
        self.conv, self.last, self.unused = (
            nn.Conv2d(2, 2, 3, padding=2, dilation=2),
            nn.Linear(128, 10),
            nn.Linear(1, 1),
        )
        self.frozen, self.branches = nn.Conv2d(1, 2, 1).requires_grad_(False), branches

    def forward(self, x):
        x = self.conv(self.conv(self.frozen(x)).relu_())
        return self.last(F.gelu(x if not self.branches or x.sum() > -1e9 else -x).flatten(1))


@pytest.mark.parametrize("branches", [False, True])
def test_any_network_gets_its_gradients_and_a_note_if_that_takes_a_loop(branches):
    torch.manual_seed(0)
    examples = digits(12)[0]
    run = RunOf(Awkward(branches), examples, examples.targets)
    network, rows = run.network(), []
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    for image, label in zip(examples.inputs.movedim(3, 1), examples.targets, strict=True):
        parts = torch.autograd.grad(F.cross_entropy(network(image[None]), label[None]), weights, materialize_grads=True)
        rows.append(torch.cat([part.flatten() for part in parts]).double())
    assert_matches(run, expected_from(torch.stack(rows), torch.stack(rows), weights))
    assert ["cannot be vectorised" in note for note in run.notes] == [True] * branches


def test_an_example_that_is_fitted_past_float32_keeps_its_direction():
    run = LinearRun(count=30, scale=1000)
    assert (run.train_scores.losses == 0).float().mean() > 0.9
    directions = (2 * run.y[:, None] - 1) * run.x / np.linalg.norm(run.x, axis=1, keepdims=True)
    cosines = (directions @ directions.T)[~np.eye(30, dtype=bool)]
    assert value("cosine_stiffness_train_train", run) == pytest.approx(cosines.mean(), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cosine_stiffness_train_train", "sign_stiffness_train_test"])
@pytest.mark.parametrize("offset", [0.0, 0.5])
def test_a_samples_standard_error_is_its_spread_over_seeds(name, offset):
    runs = [LinearRun(seed, count=256, offset=offset, wrong=0.1) for seed in range(60)]
    assert measured(name, runs[0])["standard_error"] is None
    assert_calibrated([measured(name, run, pair_examples=40) for run in runs], value(name, runs[0]))


@pytest.mark.parametrize("size", [1, 3, 7, 32])
def test_the_implicit_regulariser_is_the_mean_over_every_batch(size):
    trainer, images = trained(small("mlp", batch_size=size), 2, digits(7)[0]), digit_images(7)
    plain = obvious.Network(trainer.config, trainer.weights["final"])
    each = obvious.example_gradients(plain, obvious.inputs(images[0], images[0]), digits(7)[0].targets)
    squares = [each[list(batch)].mean(0).square().sum() for batch in itertools.combinations(range(7), min(size, 7))]
    assert value("implicit_regulariser", finished(trainer, *digits(7))) == pytest.approx(np.mean(squares), rel=1e-4)


def every_measure(run, order):
    rows = [compute_measure(request, run) for request in requests(MeasureConfig(("all",), **FEW))[::order]]
    return {row["measure"]: (row["value"], row["standard_error"], row["reason"]) for row in rows}


def test_measures_share_their_passes_and_do_not_depend_on_their_order(monkeypatch):
    passes, sums = [], gradients.layerwise_sums
    monkeypatch.setattr(gradients, "layerwise_sums", lambda *arguments: passes.append(1) or sums(*arguments))
    forwards, backwards = (every_measure(finished(fitted("mlp"), *digits()), order) for order in (1, -1))
    assert forwards == backwards and all(value is not None for value, _, _ in forwards.values())
    assert len(passes) == 2 * len(["epoch1", "final"])
