"""The `jiang` family, against Dziugaite et al.'s values, and against slow and obvious second versions.

reference/jiang_values.json has what the code of Dziugaite et al. 2020 (github.com/nitarshan/
robust-generalization-measures) gives for the network and the examples in reference/jiang_values.npz.
"""

import copy
import json
import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import optimize, special, stats
from torch import nn

from examples.modular_addition import plugins as addition
from gensweep.worker.data.examples import Examples
from gensweep.worker.measures import MEASURES, TrainedRun
from gensweep.worker.task import Task, mse
from tests.worker import own_networks as own
from tests.worker.linear import LinearRun, assert_calibrated
from tests.worker.samples import FEW, digits, finished, measured, small, trained, value

REFERENCE = Path(__file__).parent / "reference"
THEIRS = json.loads((REFERENCE / "jiang_values.json").read_text())
FAMILY = [name for name, measure in MEASURES.items() if measure.family == "jiang"]


class TheirNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3 = nn.Conv2d(3, 6, 3, 1, 1), nn.Conv2d(6, 8, 3, 2, 1), nn.Conv2d(8, 4, 1)

    def forward(self, x):
        return self.conv3(self.conv2(self.conv1(x).relu()).relu()).mean((2, 3))


def run_of(final, inputs, labels=None, initial=None, task=None, **known):
    """By default the labels are the network's own answers."""
    networks = {"final": final.eval(), "initial": (initial or final).eval()}
    examples = Examples(inputs, final(inputs).argmax(1) if labels is None else labels, task=task or Task())
    return TrainedRun(lambda moment: copy.deepcopy(networks[moment]), examples, **known)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@cache
def their_run():
    with np.load(REFERENCE / "jiang_values.npz") as file:
        arrays = {name: torch.tensor(array) for name, array in file.items()}
    networks = {moment: own.built(TheirNetwork) for moment in ("initial", "final")}
    for moment, network in networks.items():
        network.load_state_dict({name: arrays[f"{moment}/{name}"] for name in network.state_dict()})
    return run_of(networks["final"], arrays["x"], arrays["y"], networks["initial"])


@pytest.mark.parametrize(("name", "expected"), THEIRS["values"].items())
def test_it_has_the_value_of_dziugaite_et_als_code(name, expected):
    assert value(name, their_run(), spectral_norm="kernel") == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_the_noise_is_as_large_as_theirs():
    theirs = np.array(THEIRS["noise_std_over_five_seeds"])
    row = measured("pacbayes_flatness", their_run(), noise_draws=1000)  # draws differ widely on so small a network
    sigma = 1 / (row["value"] * 200**0.5)
    error = math.hypot(sigma * row["standard_error"] / row["value"], stats.sem(theirs))
    assert abs(sigma - theirs.mean()) < 3 * error < 0.1 * sigma


def test_the_pac_bayes_measures_are_their_formulas_of_the_two_sigmas():
    run, m = their_run(), 200
    w, first = (
        np.concatenate([layer.weight.detach().double().flatten() for layer in run.network(moment).children()])
        for moment in ("final", "initial")
    )

    def bound(r, s):
        return r @ r / (4 * s**2) + np.log(m / s) + 10

    def magnitude_bound(r, s):
        ratios = (1e-6 + (s**2 + 1) * (r @ r) / len(w)) / (1e-6 + s**2 * (w - first) ** 2)
        return np.log(ratios).sum() / 4 + np.log(m / s) + 10

    plain, magnitude = measured("pac_bayes_sharpness", run), measured("pacbayes_mag_flatness", run)
    sigma = plain["value"] ** -0.5, plain["standard_error"] / plain["value"] / 2
    other = 1 / (magnitude["value"] * m**0.5), magnitude["standard_error"] / magnitude["value"]
    for name, formula, r, (s, relative_error) in [
        ("pacbayes_flatness", lambda _, s: 1 / s**2, None, sigma),
        ("pacbayes_orig", bound, w, sigma),
        ("pacbayes_init", bound, w - first, sigma),
        ("pacbayes_mag_orig", magnitude_bound, w, other),
        ("pacbayes_mag_init", magnitude_bound, w - first, other),
    ]:
        low, middle, high = (np.sqrt(formula(r, s * np.exp(side * relative_error)) / m) for side in (-1, 0, 1))
        row = measured(name, run)
        assert row["value"] == pytest.approx(middle, rel=1e-6)
        assert row["standard_error"] == pytest.approx(abs(high - low) / 2, rel=0.01)


@pytest.mark.slow
@torch.no_grad()
def test_the_magnitude_aware_sigma_is_that_of_a_plain_search():
    run = their_run()
    clean, noisy, (x, y) = run.network(), run.network(), next(run.batches())

    def mean_error(sigma):
        draws, total = torch.Generator().manual_seed(0), 0
        for _ in range(200):
            for weight, centre in zip(noisy.parameters(), clean.parameters(), strict=True):
                weight.copy_(torch.normal(centre, (sigma**2 * centre**2 + 1e-6).sqrt(), generator=draws))
            total += (noisy(x).argmax(1) != y).float().mean() / 200
        return total

    low, high, allowed = 0, 1, (clean(x).argmax(1) != y).float().mean() + 0.1
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if mean_error(middle) <= allowed else (low, middle)
    row = measured("pacbayes_mag_flatness", run)
    assert abs(row["value"] - 1 / ((low + high) / 2 * 200**0.5)) < 3.5 * row["standard_error"] < 0.2 * row["value"]


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "count"), [(1, 8000), (0.004, 512)])  # slices that are cut short; ε matters
def test_the_magnitude_aware_flatness_centres_on_a_linear_models_and_spreads_as_it_says(scale, count):
    run = LinearRun(scale=scale, count=count)

    def expected_error(sigma):
        deviations = np.sqrt(run.x**2 @ (sigma**2 * run.w**2 + 1e-6).sum(0))
        return stats.norm.cdf(-run.margins(1)[0] / deviations).mean()

    truth = 1 / (optimize.brentq(lambda sigma: expected_error(sigma) - 0.1, 0, 10) * count**0.5)
    runs = (LinearRun(seed, count, scale) for seed in range(30))
    assert_calibrated([measured("pacbayes_mag_flatness", run, noise_draws=25) for run in runs], truth)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv1d(4, 6, 3, padding=2, padding_mode="circular"), (4, 7)),
        (lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2), (4, 6, 5)),
        (lambda: nn.Conv2d(4, 2, 3, padding="same", padding_mode="reflect", dilation=2), (4, 5, 5)),
        (lambda: nn.Conv3d(2, 3, 2), (2, 3, 4, 3)),
        (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (4, 3, 3)),
    ],
)
def test_the_operator_norm_is_that_of_the_dense_matrix(make, shape):
    final, first = (own.built(lambda: nn.Sequential(make(), nn.Flatten()), seed) for seed in (0, 1))
    run, units = run_of(final, normal(16, *shape), initial=first), torch.eye(math.prod(shape)).view(-1, *shape)
    dense, dense_first = ((network(units) - network(0 * units)).detach().numpy() for network in (final, first))
    assert value("log_prod_of_spec", run) == pytest.approx(np.log(np.linalg.norm(dense, 2) / 4), abs=1e-5)
    assert value("dist_spec_init", run) == pytest.approx(np.linalg.norm(dense - dense_first, 2) / 4, rel=1e-5)


def test_batch_norm_is_folded_in_with_each_moments_own_statistics():
    def with_norm():
        network = nn.Sequential(nn.Conv2d(2, 5, 3), nn.BatchNorm2d(5), nn.ReLU(), nn.Flatten(), nn.Linear(20, 3))
        for tensor in (network[1].weight, network[1].bias, network[1].running_mean, network[1].running_var):
            tensor.data.uniform_(0.2, 2)
        return network

    pairs, x = [own.built(with_norm, seed) for seed in (0, 1)], normal(20, 2, 4, 4)
    fused = [nn.Sequential(nn.utils.fuse_conv_bn_eval(*network[:2]), *network[2:]) for network in pairs]
    run, by_hand = (run_of(final, x, initial=first) for final, first in (pairs, fused))
    for name in THEIRS["values"]:
        assert value(name, run) == pytest.approx(value(name, by_hand), rel=1e-4, abs=1e-5)


def test_the_pac_bayes_norms_are_of_the_weights_that_the_noise_reaches():
    network = nn.Sequential(nn.Linear(20, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3)).eval()
    network[1].running_var.fill_(0.01)
    run = run_of(network, normal(200, 20))
    sigma = value("pac_bayes_sharpness", run, **FEW) ** -0.5
    square = sum(network[place].weight.square().sum().item() for place in (0, 3))
    expected = math.sqrt((square / (4 * sigma**2) + math.log(200 / sigma) + 10) / 200)
    assert value("pacbayes_orig", run, **FEW) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["pacbayes_orig", "pacbayes_init", "pacbayes_mag_orig", "pacbayes_mag_init"])
def test_a_frozen_layer_adds_nothing_to_the_divergence(name):
    backbone, x = own.built(lambda: nn.Linear(20, 50)).requires_grad_(False), normal(200, 20)
    final, first = (own.built(lambda: nn.Linear(50, 3), seed) for seed in (0, 1))
    first.weight.data = final.weight.data + first.weight.data / 10
    whole = run_of(nn.Sequential(backbone, final), x, initial=nn.Sequential(backbone, first))
    on_features = run_of(final, backbone(x), initial=first)
    assert value(name, whole, **FEW) == pytest.approx(value(name, on_features, **FEW), rel=1e-5)


def test_a_network_that_trains_only_its_biases_has_no_divergence():
    network = own.built(lambda: nn.Linear(20, 3))
    network.weight.requires_grad_(False)
    assert "frozen" in measured("pacbayes_orig", run_of(network, normal(50, 20)), **FEW)["reason"]


def test_a_transformer_has_all_but_the_path_norms():
    final, first = (own.built(lambda: addition.transformer((3,), 7, size=8, heads=2), seed) for seed in (0, 1))
    tokens = addition.sums(7)[0]
    run, m = run_of(final, tokens, initial=first, losses=[0.01]), len(tokens)

    def matrices(network):
        layers = [network.attention.out_proj, network.mlp[0], network.mlp[2], network.answer]
        tables = [network.tokens, network.positions, *network.attention.in_proj_weight.chunk(3)]
        return [weight.detach().numpy() for weight in tables + [layer.weight for layer in layers]]

    norms = np.array([np.linalg.norm(w, 2) for w in matrices(final)])
    moved = sum(((w - v) ** 2).sum() for w, v in zip(matrices(final), matrices(first), strict=True))
    assert value("log_sum_of_spec", run) == pytest.approx(np.log(9 * stats.gmean(norms**2) / m) / 2, abs=1e-5)
    assert value("fro_dist", run) == pytest.approx(np.sqrt(moved / m), rel=1e-5)
    assert [name for name in FAMILY if measured(name, run, **FEW)["reason"]] == ["path_norm", "path_norm_over_margin"]


@pytest.mark.parametrize("factor", [1e-5, 1e5])
def test_a_product_past_the_range_of_float64_still_gives_the_path_norm(factor):
    network = nn.Sequential(*(nn.Linear(1, 1, bias=False, dtype=torch.float64) for _ in range(40)))
    for layer in network:
        nn.init.constant_(layer.weight, factor)
    run = run_of(network, normal(16, 1).double())
    assert value("path_norm", run) == pytest.approx(factor**40 / 4, rel=1e-9, abs=0)
    assert value("log_prod_of_fro", run) == pytest.approx(math.log(factor**40 / 4))


def test_negative_entropy_is_of_the_softmax_and_a_masked_class_adds_nothing():
    logits = normal(30, 4)
    logits[:, 3] = -1e9
    expected = -stats.entropy(special.softmax(logits.numpy(), 1), axis=1).mean()
    assert value("negative_entropy", run_of(nn.Identity(), logits)) == pytest.approx(expected, rel=1e-5)
    assert "mse" in measured("negative_entropy", run_of(nn.Identity(), logits, task=Task(mse)))["reason"]


def test_epochs_to_loss_is_the_first_epoch_that_reaches_it():
    run = LinearRun(losses=[2, 0.5, 0.1, 0.3, 0.05])
    assert (value("epochs_to_loss", run), value("epochs_to_loss", run, loss_to_reach=1)) == (3, 2)
    assert "as low as 0.01" in measured("epochs_to_loss", run, loss_to_reach=0.01)["reason"]


def test_the_margin_needs_ten_examples_and_under_a_tenth_of_them_wrong():
    assert "at least 10" in measured("inverse_margin", LinearRun(count=9))["reason"]
    assert "not above zero" in measured("inverse_margin", LinearRun(count=100, wrong=0.1))["reason"]
    assert value("inverse_margin", LinearRun(count=100, wrong=0.09)) > 0


def test_before_training_the_distances_are_zero_and_a_shut_branch_has_no_logarithm():
    train, test = digits()
    trainer = trained(small(), 1, train)
    trainer.weights["final"] = trainer.weights["initial"]
    run = finished(trainer, train, test)
    assert value("fro_dist", run) == value("dist_spec_init", run) == 0
    assert "blocks.0.conv2.weight is all zeros" in measured("fro_over_spec", run)["reason"]
    assert "still those before training" in measured("log_spec_init_main", LinearRun())["reason"]


def test_weights_that_shrank_far_have_no_magnitude_aware_bound():
    final, first = (own.built(lambda: nn.Linear(100, 10), seed) for seed in (0, 1))
    first.weight.data *= 1000
    assert "negative" in measured("pacbayes_mag_orig", run_of(final, normal(50, 100), initial=first), **FEW)["reason"]


@pytest.mark.parametrize("make", [own.RANDOM["dropout"], own.ON_THE_BATCH["centred"]])
def test_a_network_without_an_output_for_each_example_has_the_norms_alone(make):
    run = own.Run(make)
    assert value("log_prod_of_spec", run) == value("log_prod_of_spec", own.Run(own.Net))
    assert all(measured(name, run)["reason"] for name in ("inverse_margin", "negative_entropy", "pacbayes_mag_init"))
