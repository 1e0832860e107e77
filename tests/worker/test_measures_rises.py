"""Adaptive sharpness and the flat radius, against brute force and closed forms."""

import copy
import math
from itertools import product

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from gensweep.worker.task import Task, mse
from tests.worker.hessians import dense_hessian, drawn, run_of, two_layers
from tests.worker.own_networks import Run, built, net
from tests.worker.samples import measured, value
from tests.worker.test_measures_hessian import well_fitted

ADAPTIVE = ("adaptive_sharpness", "adaptive_sharpness_mean")


def loss_at(weights, network, inputs, targets, normalise=False):
    network = copy.deepcopy(network).double()
    vector_to_parameters(weights.double(), network.parameters())
    logits = network(inputs.double())
    if normalise:
        logits = logits - logits.mean(1, keepdim=True)
        logits = logits / logits.norm(dim=1, keepdim=True)
    return F.cross_entropy(logits, targets).item()


@pytest.mark.parametrize("normalise", [False, True])
def test_the_worst_case_is_the_worst_corner_of_a_small_box(normalise):
    network = built(lambda: nn.Sequential(nn.Linear(2, 1), nn.Tanh(), nn.Linear(1, 3)))
    problem, weights = (network, drawn(20, 2), torch.arange(20) % 3), parameters_to_vector(network.parameters())
    corners = weights + 0.01 * weights.abs() * torch.tensor(list(product([-1, 1], repeat=9)))
    rise = max(loss_at(corner, *problem, normalise) for corner in corners) - loss_at(weights, *problem, normalise)
    found = value("adaptive_sharpness", run_of(*problem), adaptive_rho=0.01, normalise_logits=normalise)
    assert found == pytest.approx(rise, rel=1e-3)


def exact_fit(count, size):
    """L(θ + ν) = ‖ν‖²/size."""
    network, inputs = nn.Linear(size, 1, bias=False), torch.eye(size).repeat(count // size, 1)
    nn.init.constant_(network.weight, 2.0)
    return run_of(network, inputs, torch.full((count, 1), 2.0), Task(mse, False))


def test_the_worst_case_leaves_an_exact_minimum():
    assert value("adaptive_sharpness", exact_fit(400, 4), adaptive_rho=0.1) == pytest.approx(0.2**2, rel=1e-4)


def test_each_batch_has_a_worst_case_of_its_own():
    """Outputs wx = 1 miss their targets by ±1. The whole set has no slope, and a batch has that of its mean miss."""
    network, targets = nn.Linear(1, 1, bias=False), 2.0 * (torch.arange(4000)[:, None] % 2)
    nn.init.ones_(network.weight)
    row = measured("adaptive_sharpness", run_of(network, torch.ones(4000, 1), targets, Task(mse, False)))
    assert abs(row["value"] - 2 * 0.001 * math.sqrt(2 / math.pi / 128)) < 3 * row["standard_error"] < row["value"]


@pytest.mark.slow
def test_the_mean_rise_is_half_the_weighted_trace():
    network, inputs, targets = well_fitted()
    network = copy.deepcopy(network)
    network[1] = nn.Softplus(5)
    weights = parameters_to_vector(network.parameters())
    expected = 0.01**2 / 2 * (weights**2 * dense_hessian(network, inputs, targets).diag()).sum()
    row = measured(
        "adaptive_sharpness_mean", run_of(network, inputs, targets), adaptive_noise_rho=0.01, noise_draws=600
    )
    assert abs(row["value"] - expected) < 3 * row["standard_error"] < 0.15 * expected


@pytest.mark.parametrize("name", ADAPTIVE)
def test_normalised_logits_survive_both_changes_of_scale(name):
    def scaled_by(first, last):
        network = built(lambda: two_layers(nn.ReLU))
        for weight, factor in zip(network.parameters(), (first, first, last, first * last), strict=True):
            weight.data *= factor
        run = run_of(network, drawn(300, 5), torch.arange(300) % 3)
        return value(name, run, normalise_logits=True, noise_draws=4)

    assert [scaled_by(4, 1 / 4), scaled_by(1, 8)] == pytest.approx([scaled_by(1, 1)] * 2, rel=1e-6)


@pytest.mark.parametrize("name", ADAPTIVE)
def test_only_logits_can_be_normalised(name):
    assert "needs classes" in measured(name, exact_fit(8, 4), normalise_logits=True)["reason"]


@pytest.mark.parametrize("rise", [1e-6, 0.1, 100.0])
def test_a_round_bowl_has_its_radius(rise):
    found = value("log_flat_radius", exact_fit(8, 4), flat_radius_rise=rise)
    assert found == pytest.approx(math.log(4 * rise) / 2, abs=1e-3)


@pytest.mark.slow
def test_the_radius_is_that_of_a_bisection_on_the_whole_set():
    problem = well_fitted()
    weights = parameters_to_vector(problem[0].parameters())
    goal, radii = loss_at(weights, *problem) + 0.1, []
    for unit in F.normalize(drawn(100, len(weights)), dim=1):
        low, high = -4.0, 4.0
        for _ in range(10):
            middle = (low + high) / 2
            low, high = (middle, high) if loss_at(weights + math.exp(middle) * unit, *problem) < goal else (low, middle)
        radii.append((low + high) / 2)
    row, radii = measured("log_flat_radius", run_of(*problem), flat_radius_directions=100), torch.tensor(radii)
    assert row["standard_error"] == pytest.approx(radii.std().item() / 10, rel=0.3)
    assert abs(row["value"] - radii.mean()) < 4 * row["standard_error"]


def test_a_loss_that_never_rises_has_no_radius():
    assert "no distance raises the loss" in measured("log_flat_radius", Run(net(lambda net, h: 0 * h)))["reason"]
