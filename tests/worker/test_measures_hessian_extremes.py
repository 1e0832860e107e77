"""The Hessian where a few examples hold all the curvature, and where rounding could take it."""

import math
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gensweep.worker.task import IGNORED, Task, cross_entropy, mse
from tests.worker.hessians import TOP, TRACE, assert_matches, dense_hessian, drawn, run_of, two_layers
from tests.worker.own_networks import built
from tests.worker.samples import measured

OWN_CROSS_ENTROPY = partial(F.cross_entropy, reduction="none")


def own_squared_error(outputs, targets):
    return F.mse_loss(outputs, targets, reduction="none").mean(1)


def certain(margin, task):
    """Two classes with logits ±wx have the Hessian p(1 − p)·x²·[[1, −1], [−1, 1]]."""
    network, inputs = nn.Linear(1, 2, bias=False), torch.linspace(1, 1.1, 20)[:, None]
    network.weight.data = torch.tensor([[margin / 2], [-margin / 2]])
    curvature = ((-margin * inputs.double()).exp() * inputs**2).mean()
    run = run_of(network, inputs, torch.zeros(20, dtype=torch.long), task)
    return run, curvature * torch.tensor([[1.0, -1.0], [-1.0, 1.0]])


@pytest.mark.parametrize(("margin", "loss"), [(44, cross_entropy), (80, cross_entropy), (22, OWN_CROSS_ENTROPY)])
def test_examples_that_float32_rounds_to_certainty_keep_their_curvature(margin, loss):
    assert_matches(*certain(margin, Task(loss)))


@pytest.mark.parametrize("name", [TOP, TRACE])
@pytest.mark.parametrize(("margin", "weight", "kind"), [(22, torch.ones(2), "float32"), (44, None, "float64")])
def test_a_users_loss_whose_curvature_is_lost_to_rounding_is_null(margin, weight, kind, name):
    row = measured(name, certain(margin, Task(partial(OWN_CROSS_ENTROPY, weight=weight)))[0])
    assert row["value"] is None and f"computed in {kind}" in row["reason"]


def test_a_users_loss_with_float32_constants_is_measured():
    network, inputs, targets, weight = built(two_layers), drawn(9, 5), torch.arange(9) % 3, torch.tensor([1.0, 2, 3])
    expected = dense_hessian(network, inputs, targets, lambda *pair: OWN_CROSS_ENTROPY(*pair, weight.double()).mean())
    assert_matches(run_of(network, inputs, targets, Task(partial(OWN_CROSS_ENTROPY, weight=weight))), expected)


def test_a_loss_over_positions_counts_each_example_once_however_much_of_it_is_ignored():
    network, inputs, targets = built(two_layers), drawn(8, 4, 5), torch.arange(32).view(8, 4) % 3
    targets[:5, 1:] = IGNORED
    expected = dense_hessian(network, inputs, targets, lambda *pair: cross_entropy(*pair).mean())
    assert_matches(run_of(network, inputs, targets, Task(has_classes=False)), expected)


@pytest.mark.slow
def test_an_example_that_is_torn_between_two_classes_is_not_missed():
    """It alone has the last input, and with it the top eigenvalue: ½x²/m."""
    network, inputs = nn.Linear(2, 2, bias=False), torch.tensor([[1.0, 0]]).repeat(4000, 1)
    network.weight.data.zero_()
    inputs[7] = torch.tensor([0, 80.0])
    runs = [run_of(network, inputs, torch.arange(4000) % 2, seed=seed) for seed in range(8)]
    assert [measured(TOP, run)["value"] for run in runs] == pytest.approx([80**2 / 2 / 4000] * 8, rel=0.006)


@pytest.mark.slow
@pytest.mark.parametrize("loss", [mse, own_squared_error])
@pytest.mark.parametrize("outlier", ["input", "target"])
def test_a_regressions_trace_has_its_outlier(loss, outlier):
    activation = nn.ReLU if outlier == "input" else nn.Softplus
    network = built(lambda: nn.Sequential(nn.Linear(2, 2), activation(), nn.Linear(2, 1)))
    network[2].weight.data.abs_()
    inputs, targets = drawn(40_000, 2), drawn(40_000, 1, seed=1)
    if outlier == "input":
        inputs[7] = 10_000 * network[0].weight.data[0]
    else:
        targets[7] = -1e6
    expected = dense_hessian(network, inputs, targets.double(), F.mse_loss).trace().item()
    for seed in range(3):
        row = measured(TRACE, run_of(network, inputs, targets, Task(loss, False), seed), trace_tolerance=0.2)
        assert math.isclose(row["value"], expected, abs_tol=4 * row["standard_error"], rel_tol=1e-4)
