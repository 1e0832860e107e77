import json
import math

import numpy as np
import pytest
import torch
from torch import nn

from tests.worker import obvious
from tests.worker.linear import LinearRun
from tests.worker.samples import RunOf, digits, finished, fitted, measured, value


class Quadratic(nn.Module):
    """Its loss is 1 + ½(θ − θ₀)ᵀH(θ − θ₀) + g·(θ − θ₀) on every example."""

    def __init__(self, start, hessian, slope=0.0):
        super().__init__()
        self.theta, self.start, self.hessian, self.slope = nn.Parameter(start.clone()), start, hessian, slope

    def forward(self, images):
        offset = self.theta - self.start
        loss = 1 + offset @ self.hessian @ offset / 2 + (self.slope * offset).sum()
        return torch.stack([0 * loss, loss.expm1().log()]).expand(len(images), 2)


def quadratic(*arguments):
    return RunOf(Quadratic(*arguments), labels=torch.zeros(40, dtype=torch.long))


START, CURVATURES = torch.tensor([0.0, -2.0, 0.5, 3.0]), torch.tensor([9.0, 1.0, 3.0, 0.5])


@pytest.mark.parametrize("slope", [torch.zeros(4), torch.tensor([0.3, -0.2, 0.0, -1.0])], ids=["minimum", "slope"])
def test_the_worst_rise_in_a_box_is_at_its_corner(slope):
    box = 0.1 * (START.abs() + 1)
    slope[2] = 1e-3 * slope.any()
    expected = (CURVATURES * box**2 / 2 + slope.abs() * box).sum().item()
    run = quadratic(START, CURVATURES.diag(), slope)
    assert value("adversarial_sharpness", run, sharpness_alpha=0.1) == pytest.approx(expected, rel=1e-4)


def test_the_worst_rise_in_a_ball_is_along_the_top_eigenvector():
    rotation = torch.linalg.qr(torch.randn(4, 4, generator=torch.Generator().manual_seed(0))).Q
    run = quadratic(START, rotation @ CURVATURES.diag() @ rotation.T)
    assert value("epsilon_sharpness", run, sharpness_epsilon=0.5) == pytest.approx(9 * 0.5**2 / 2 / (1 + 1), rel=1e-3)


def test_a_step_that_overshoots_is_shortened():
    run = quadratic(START, -8 * torch.eye(4), torch.tensor([1.0, 0, 0, 0]))  # a hill whose top is 1/8 away, 1/16 up
    assert value("epsilon_sharpness", run, sharpness_epsilon=0.5) == pytest.approx(1 / 16 / 2, rel=1e-3)


def test_expected_sharpness_of_a_quadratic_is_half_its_trace():
    row = measured("expected_sharpness", quadratic(START, CURVATURES.diag()), sharpness_sigma=0.2, noise_draws=400)
    assert abs(row["value"] - 0.2**2 * 13.5 / 2) < 3.5 * row["standard_error"] < row["value"] / 3


@pytest.mark.slow
def test_the_ascent_beats_every_sampled_corner_and_a_sample_has_its_error():
    run, draws = finished(fitted("resnet"), *digits()), torch.Generator().manual_seed(0)
    rises = []
    for _ in range(20):
        network = run.network()
        for weight in network.parameters():
            weight.data += 5e-4 * (weight.data.abs() + 1) * torch.randn(weight.shape, generator=draws).sign()
        rises.append((RunOf(network, labels=run.train.targets).train_scores.losses - run.train_scores.losses).mean())
    whole, sample = (measured("adversarial_sharpness", run, ascent_examples=count) for count in (None, 20))
    assert whole["value"] > max(rises) > 0
    assert whole["standard_error"] is None and sample["standard_error"] > 0


def test_the_pac_bayes_bound_of_a_linear_model_has_its_closed_form():
    run = LinearRun(count=4096, scale=0.3, wrong=0.02)
    row = measured("pac_bayes_bound", run)
    curve, sigmas = json.loads(row["curve"]), np.logspace(-4, 0, 17)
    kls = (run.w**2).sum() / (2 * sigmas**2)
    errors = np.array([run.expected_error(sigma) for sigma in sigmas])
    bounds = errors + 4 * np.sqrt((kls + math.log(2 * 4096 / (0.05 / 17))) / 4096)
    assert [point["kl"] for point in curve] == pytest.approx(kls)
    for point, bound in zip(curve, bounds, strict=True):
        assert point["bound"] == pytest.approx(bound, abs=3.5 * point["error_rise_standard_error"] + 1e-3)
    assert row["value"] == min(point["bound"] for point in curve) < 1
    assert value("pac_bayes_kl", run) == pytest.approx(kls[8])
    assert value("expected_sharpness", run) == curve[8]["loss_rise"]


def test_the_pac_bayes_bound_holds_for_sampled_perturbations_on_held_out_images():
    trainer, (train, test) = fitted("mlp"), digits()
    plain, draws = obvious.Network(trainer.config, trainer.weights["final"]), torch.Generator().manual_seed(0)
    for point in json.loads(measured("pac_bayes_bound", finished(trainer, train, test), noise_draws=4)["curve"])[::4]:
        _, errors = obvious.under_noise(plain, test.inputs.movedim(3, 1), test.targets, point["sigma"], 10, draws)
        assert errors.mean() < point["bound"]


def test_distance_from_init_leaves_out_batch_norms_statistics():
    trainer = fitted("resnet")
    start, end = (obvious.Network(trainer.config, trainer.weights[moment]).weights for moment in ("initial", "final"))
    expected = math.sqrt(sum(((a - b) ** 2).sum().item() for a, b in zip(start, end, strict=True)))
    assert value("distance_from_init", finished(trainer, *digits())) == pytest.approx(expected)
