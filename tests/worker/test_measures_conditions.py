import itertools
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gensweep.worker.evaluation import predict
from tests.worker.samples import RunOf, digits, finished, fitted, measured, value

CONDITIONS = ("condition_mu", "condition_c2", "condition_c3", "sharpness_bound")
both = pytest.mark.parametrize(("model", "changes"), [("shallow", {}), ("mlp", {"depth": 2})], ids=["shallow", "mlp"])


def by_definition(weights, images, least_delta):
    """The slides' three inequalities, each solved for its constant, an image at a time."""
    mu, c2, c3, depth = math.inf, 0, 0, len(weights)
    for x in images:
        factors, signal = [x[:, None]], x
        for level, weight in enumerate(weights, start=1):
            before = weight @ signal
            gate = np.diag(before > 0 if level < depth else np.ones(len(weight)))
            factors.append(gate @ weight)
            signal = gate @ before
            c3 = max(c3, np.linalg.norm(weight, axis=1).max() * len(weight) ** 0.5 / np.linalg.norm(gate @ weight))
            if level < depth:
                deltas = [least_delta, *(delta for delta in abs(before) if delta > least_delta)]
                c2 = max(c2, *(np.mean(abs(before) <= delta) / delta for delta in deltas))

        def norm(a, b, factors=factors):
            return np.linalg.norm(np.linalg.multi_dot(factors[a : b + 1][::-1]) if a < b else factors[a])

        for a, c, b in itertools.combinations(range(depth + 1), 3):
            mu = min(mu, norm(a, b) * len(factors[c]) ** 0.5 / norm(c + 1, b) / norm(a, c))
    return mu, c2, c3


@both
@pytest.mark.parametrize("delta", [0.1, 1e-9])
def test_the_constants_are_the_tightest_that_meet_the_conditions(model, changes, delta):
    run = finished(fitted(model, **changes), *digits())
    weights = [weight.detach().double().numpy() for weight in run.network().parameters()]
    expected = by_definition(weights, run.train.inputs.flatten(1).double().numpy(), delta)
    assert [value(name, run, condition_delta=delta) for name in CONDITIONS[:3]] == pytest.approx(expected)


@both
@pytest.mark.parametrize("sigma", [1e-4, 1e-2])
def test_the_bound_holds_for_sampled_perturbations(model, changes, sigma):
    run, draws, changes_in_loss = finished(fitted(model, **changes), *digits()), torch.Generator().manual_seed(0), []
    for _ in range(30):
        network = run.network()
        for weight in network.parameters():
            weight.data += sigma * torch.randn(weight.shape, generator=draws)
        losses = F.cross_entropy(network(run.train.inputs.movedim(3, 1)), run.train.targets, reduction="none")
        changes_in_loss.append((losses - run.train_scores.losses).abs().mean().item())
    assert 0 < np.mean(changes_in_loss) < value("sharpness_bound", run, sharpness_sigma=sigma)


def test_for_small_noise_the_bound_is_its_first_order_term():
    run = finished(fitted("shallow"), *digits())
    mu, c2, _ = (value(name, run) for name in CONDITIONS[:3])
    gammas = sum(1e-9 * math.sqrt(w.numel()) / (mu**2 * w.norm().item()) for w in run.network().parameters())
    outputs = predict(run.network(), run.train).norm(dim=1).mean().item()
    expected = gammas * (1 + 2 * math.sqrt(math.log(2 * 16 / 0.05)) * c2) * math.sqrt(2) * outputs
    assert value("sharpness_bound", run, sharpness_sigma=1e-9) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fitted("vgg").network,
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 10, bias=False)),
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 9), nn.ReLU(), nn.Linear(9, 10)),
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 9, False), nn.LeakyReLU(), nn.Linear(9, 10, False)),
    ],
    ids=["convolutions", "no hidden layer", "biases", "not ReLU"],
)
def test_other_networks_have_no_conditions(make):
    rows = [measured(name, RunOf(make())) for name in CONDITIONS]
    assert all(row["value"] is None and "fully connected" in row["reason"] for row in rows)
