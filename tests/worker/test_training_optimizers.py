import random

import pytest
import torch
from scipy import stats

from gensweep.worker.config import RunConfig
from gensweep.worker.training.optimizers import OPTIMIZERS, SGD, SGLD, Adam
from gensweep.worker.training.trainer import Trainer
from tests.worker import obvious
from tests.worker.own_networks import linear, net
from tests.worker.own_optimizers import own
from tests.worker.samples import digits, same, small, trained


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tensors():
    """One of each kind that a network has: a channels-last kernel, a scalar and a matrix."""
    kernel, scalar, matrix = (torch.randn(shape, dtype=torch.float64) for shape in [(8, 4, 3, 3), (), (10, 30)])
    return [kernel.contiguous(memory_format=torch.channels_last), scalar, matrix]


def copies(weights):
    return [weight.clone() for weight in weights]


def follow(ours, theirs, theirs_weights):
    for _ in range(6):
        gradients = tensors()
        for weight, gradient in zip(theirs_weights, gradients, strict=True):
            weight.grad = gradient.clone()
        theirs.step()
        ours.step(gradients)
        torch.testing.assert_close(ours.weights, theirs_weights)


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_sgd_is_torchs(momentum, weight_decay):
    settings, weights = {"lr": 0.1, "momentum": momentum, "weight_decay": weight_decay}, tensors()
    follow(SGD(copies(weights), RunConfig(**settings), 100), torch.optim.SGD(weights, **settings), weights)


@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_sgld_at_temperature_zero_is_torchs_rmsprop_at_half_the_rate(weight_decay):
    weights = tensors()
    rmsprop = torch.optim.RMSprop(weights, lr=0.05, alpha=0.95, eps=0, weight_decay=weight_decay)
    for weight in weights:
        rmsprop.state[weight] = {"step": torch.zeros(()), "square_avg": torch.ones_like(weight)}
    config = RunConfig(lr=0.1, temperature=0, burn_in_steps=0, weight_decay=weight_decay)
    follow(SGLD(copies(weights), config, 100), rmsprop, weights)


@pytest.mark.parametrize(("temperature", "meant"), [(2.0, 2.0), (None, 1 / 50)])
def test_sgld_follows_its_formula_with_independent_standard_normal_noise_after_the_burn_in(temperature, meant):
    ours = SGLD(tensors(), RunConfig(lr=0.1, temperature=temperature, burn_in_steps=3), 50)
    plain = obvious.SGLD(copies(ours.weights), 0.1, meant, 50)
    noises = []
    for _ in range(40):
        gradients = [5 * gradient for gradient in tensors()]
        ours.step(gradients)
        plain.step(gradients, [0, 0, 0])
        # What the formula leaves unexplained, over the scale that it gives the noise, is ξ.
        parts = zip(ours.weights, plain.weights, plain.squares, strict=True)
        noises.append(torch.cat([((a - b) / (0.1 * v**-0.5 * meant / 50).sqrt()).flatten() for a, b, v in parts]))
        plain.weights = copies(ours.weights)
    silent, noise = torch.stack(noises[:3]), torch.stack(noises[3:])
    assert silent.abs().max() < 1e-9
    assert noise.std(1).min() > 0.85 and noise.std(0).min() > 0.5
    assert stats.kstest(noise.flatten(), "norm").pvalue > 1e-3
    assert noise.std() == pytest.approx(1, abs=0.02)
    assert len(noise.round(decimals=9).unique()) > 0.999 * noise.numel()  # no draw serves twice


def test_sgld_stays_finite_where_the_gradient_is_always_zero():
    sgld = SGLD([torch.zeros(3)], RunConfig(lr=0.1, temperature=0), 50)
    sgld.squares[0].zero_()
    sgld.step([torch.zeros(3)])
    same(sgld.weights, [torch.zeros(3)])
    sgld.step([torch.full((3,), 1e-8)])  # P is at its limit of 10⁴
    torch.testing.assert_close(sgld.weights[0], torch.full((3,), -0.05 * 1e4 * 1e-8), rtol=1e-4, atol=0)


@pytest.mark.parametrize("spread", [2.0, 5.0])
def test_sgld_on_a_quadratic_has_the_variance_of_the_tempered_posterior(spread):
    """For L = hθ²/2 it is T/Nh whatever P is. Batch noise of ±spread holds P at 1/spread."""
    curvature, temperature, examples, lr = 2.0, 3.0, 100, 0.02
    weight = torch.zeros(8000)
    sgld = SGLD([weight], RunConfig(lr=lr, temperature=temperature, burn_in_steps=0), examples)
    for step in range(1000):
        sgld.step([curvature * weight + spread * (-1) ** step])
    assert weight.var() == pytest.approx(temperature / (examples * curvature), rel=0.06)


@pytest.mark.parametrize(("name", "theirs"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)])
def test_adam_is_torchs(name, theirs):
    settings, weights = {"lr": 0.1, "weight_decay": 0.3}, tensors()
    follow(Adam(copies(weights), RunConfig(optimizer=name, **settings), 100), theirs(weights, **settings), weights)


@pytest.mark.parametrize("schedule", ["cosine", "step"])
@pytest.mark.parametrize(("name", "kind"), [("sgd", torch.optim.SGD), ("adamw", torch.optim.AdamW)])
def test_a_schedule_is_torchs(schedule, name, kind):
    settings, weights = {"lr": 0.1, "weight_decay": 0.3}, tensors()
    ours = OPTIMIZERS[name](copies(weights), RunConfig(optimizer=name, schedule=schedule, max_epochs=8, **settings), 9)
    theirs, schedulers = kind(weights, **settings), torch.optim.lr_scheduler
    scheduler = (
        schedulers.CosineAnnealingLR(theirs, 8) if schedule == "cosine" else schedulers.MultiStepLR(theirs, [4, 6])
    )
    for epoch in range(1, 9):
        ours.begin_epoch(epoch)
        follow(ours, theirs, weights)
        scheduler.step()


def test_sgld_under_a_schedule_is_sgld_at_the_lower_rate_noise_included():
    weights, gradients, ends = tensors(), tensors(), []
    for settings in ({"lr": 0.1, "schedule": "step"}, {"lr": 0.01}):
        optimizer = SGLD(copies(weights), RunConfig(temperature=1, burn_in_steps=0, max_epochs=4, **settings), 10)
        optimizer.begin_epoch(3)
        torch.manual_seed(1)
        optimizer.step(gradients)
        ends.append(optimizer.weights)
    torch.testing.assert_close(*ends)


layer_drop = net(lambda n, h: h if n.training and random.random() < 0.5 else h + n.layer(h), layer=linear())
TORCHS = {
    "sgd": lambda weights, lr: torch.optim.SGD(weights, lr, momentum=0.9, weight_decay=0.1),
    "adam": lambda weights, lr: torch.optim.Adam(weights, lr, weight_decay=0.1),
    "adamw": lambda weights, lr: torch.optim.AdamW(weights, lr, weight_decay=0.1),
}


@pytest.mark.parametrize("name", TORCHS)
def test_a_weight_without_a_gradient_is_skipped_as_torch_skips_it(name):
    ours = own(small(optimizer=name, lr=0.01, momentum=0.9 * (name == "sgd"), weight_decay=0.1), model=layer_drop)
    theirs = own(small(lr=0.01), model=layer_drop, optimizer=TORCHS[name])
    torch.testing.assert_close(trained(ours, 4, digits()[0]).weights, trained(theirs, 4, digits()[0]).weights)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_unused_weight_stays_as_it_is_in_a_captured_step(name, cuda):
    config = own(small(optimizer=name, lr=0.01, weight_decay=0.1, burn_in_steps=0), model=net(spare=linear()))
    trainer = trained(config, 1, digits(device=cuda)[0])
    assert trainer.why_eager is None
    same(trainer.weights["final"]["spare.weight"], trainer.weights["initial"]["spare.weight"])


def test_adam_resumes_from_a_checkpoint_with_one_count_for_all_weights():
    config = own(small(optimizer="adam", lr=0.01), model=net())
    checkpoint, resumed = trained(config, 1, digits()[0]).checkpoint(), Trainer(config, digits()[0])
    checkpoint["optimizer"][-1] = torch.tensor(3.0, dtype=torch.float64)
    resumed.resume(checkpoint)
    resumed.train_epoch()
    same(resumed.weights, trained(config, 2, digits()[0]).weights)
