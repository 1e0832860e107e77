from dataclasses import replace

import numpy as np
import pytest
import torch

from gensweep.worker.networks import build_network
from gensweep.worker.sweep_run import sweep_run
from tests.worker import obvious
from tests.worker.linear import LinearRun, assert_calibrated
from tests.worker.samples import CPU, digit_images, digits, finished, measured, small, trained


def assert_near(row, truth, precision):
    assert abs(row["value"] - truth) < 3.5 * row["standard_error"] < 3.5 * precision * truth


@pytest.mark.parametrize("count", [100, 3001])  # under one slice, and slices of unequal size
def test_value_sensitivity_is_the_expected_loss_of_a_linear_model(count):
    run = LinearRun(count=count)
    row = measured("value_sensitivity", run, sensitivity_sigma=0.5, noise_draws=500)
    assert_near(row, run.expected_loss(0.5), 0.02)


def test_value_sensitivity_takes_a_standard_deviation_of_a_hundredth_by_default():
    run = LinearRun(scale=0.01)
    assert_near(measured("value_sensitivity", run), run.expected_loss(0.01), 0.002)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "wrong"), [(1, 0), (1e-4, 0), (1, 0.2)])
def test_pac_bayes_sharpness_is_where_a_linear_models_error_has_risen_by_a_tenth(scale, wrong):
    run = LinearRun(scale=scale, wrong=wrong)
    row = measured("pac_bayes_sharpness", run, noise_draws=300)
    assert_near(row, run.sharpness(run.expected_error(1e-12) + 0.1), 0.05)


def test_the_pac_bayes_target_can_be_absolute():
    run, settings = LinearRun(wrong=0.15), {"pac_bayes_target": "absolute", "noise_draws": 300}
    assert_near(measured("pac_bayes_sharpness", run, pac_bayes_error=0.25, **settings), run.sharpness(0.25), 0.05)
    row = measured("pac_bayes_sharpness", run, **settings)
    assert row["value"] is None and row["reason"] == "the training error is over 0.1 with no noise"


@pytest.mark.slow
def test_value_sensitivitys_standard_error_is_its_spread_over_seeds():
    runs = [LinearRun(seed, count=5000) for seed in range(100)]
    rows = [measured("value_sensitivity", run, sensitivity_sigma=0.5, noise_draws=20) for run in runs]
    assert_calibrated(rows, runs[0].expected_loss(0.5))


@pytest.mark.slow
def test_pac_bayes_sharpnesss_standard_error_is_its_spread_over_seeds():
    rows = [measured("pac_bayes_sharpness", LinearRun(seed), noise_draws=25) for seed in range(60)]
    assert_calibrated(rows, LinearRun().sharpness(0.1))


@pytest.fixture(scope="module", params=["control", "mlp", "resnet"])
def both(request):
    """A network that has learnt something: as a run, and as the obvious version's arguments."""
    (train, test), pixels = digits(100), digit_images(100).train_images
    trainer = trained(small(request.param, lr=0.1), 15, train)
    network = obvious.Network(trainer.config, trainer.weights["final"])
    return finished(trainer, train, test), (network, obvious.inputs(pixels, pixels)[:, 0], train.targets)


def test_value_sensitivity_agrees_with_plain_draws_on_the_whole_set(both):
    run, plain = both
    row = measured("value_sensitivity", run, sensitivity_sigma=0.04)
    losses, _ = obvious.under_noise(*plain, 0.04, 100, torch.Generator().manual_seed(0))
    allowed = 3.5 * np.hypot(row["standard_error"], losses.std().item() / 10)
    assert abs(row["value"] - losses.mean()) < allowed < losses.mean() - run.train_scores.losses.mean()


@pytest.mark.slow
def test_pac_bayes_sigma_agrees_with_the_plain_search(both):
    run, plain = both
    sigma = measured("pac_bayes_sharpness", run)["value"] ** -0.5
    # With its 10 draws the plain search is itself good to about a tenth.
    assert sigma == pytest.approx(obvious.pac_bayes_sigma(*plain, torch.Generator().manual_seed(0)), rel=0.3)
    _, errors = obvious.under_noise(*plain, sigma, 100, torch.Generator().manual_seed(1))
    rise = errors.mean() - run.train_scores.errors.mean()
    assert rise == pytest.approx(0.1, abs=3.5 * errors.std().item() * (2 / 100) ** 0.5)


@pytest.mark.parametrize(("wrong", "depth"), [(34, 5), (32, 1)])
def test_pac_bayes_sharpness_is_undefined_within_a_tenth_of_chance(wrong, depth):
    """Noise takes the expected error to 0.9. Lucky draws can pass that, and so can a deep network's overflow."""
    config, (train, test) = small(depth=depth), digits()
    network = build_network(config, CPU)
    with torch.no_grad():
        network.head.linear.weight[9] = 1  # it always answers 9
    train = replace(train, targets=torch.tensor([0] * wrong + [9] * (40 - wrong)))
    run = sweep_run(config, [1.0], lambda moment: network.state_dict(), train, test)
    row = measured("pac_bayes_sharpness", run, noise_draws=10)
    assert run.train_scores.errors.sum() == wrong
    assert row["value"] is None and "near chance" in row["reason"]


class OverflowingRun(LinearRun):
    """Its logits are not finite once any weight has moved by 1."""

    def build(self, moment):
        network = super().build(moment)
        clean = network[1].weight.detach().clone()
        network[1].register_forward_hook(lambda layer, _, logits: logits / ((layer.weight - clean).abs().max() < 1))
        return network


def test_overflow_is_never_taken_for_the_crossing_and_does_not_hide_one_below_it():
    row = measured("pac_bayes_sharpness", OverflowingRun(scale=10), noise_draws=10)
    assert row["value"] is None and "overflows" in row["reason"]
    run = OverflowingRun(scale=0.3)
    assert_near(measured("pac_bayes_sharpness", run), run.sharpness(0.1), 0.1)


@pytest.mark.parametrize(("scale", "reason"), [(1e-9, "even σ = 1e-07"), (1e3, "no noise")])
def test_pac_bayes_sharpness_is_undefined_outside_the_range_of_the_search(scale, reason):
    row = measured("pac_bayes_sharpness", LinearRun(scale=scale), noise_draws=4)
    assert row["value"] is None and reason in row["reason"]
