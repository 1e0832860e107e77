"""The Hessian's top eigenvalue and trace, against dense Hessians, closed forms and curvlinops."""

import math
from functools import cache, partial

import pytest
import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from gensweep.errors import Undefined
from gensweep.worker.measures.curvature.eigenvalue import guided_by_sample, lanczos
from gensweep.worker.measures.curvature.sampling import Sampler
from gensweep.worker.task import Task, mse
from tests.worker.hessians import TOP, TRACE, assert_matches, dense_hessian, drawn, run_of, two_layers
from tests.worker.own_networks import Checkpointed, Run, built, net
from tests.worker.samples import measured


class Tokens(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.embedding, self.middle, self.head = nn.Embedding(3, 4), middle, nn.Linear(4, 3, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        hidden = self.middle(self.embedding(tokens))
        return self.head((hidden[0] if isinstance(hidden, tuple) else hidden).mean(1))


class Recomputed(nn.Linear):
    def forward(self, inputs):
        return checkpoint(lambda x: F.linear(x, self.weight, self.bias).tanh(), inputs, use_reentrant=False)


def with_batch_norm():
    norm = nn.BatchNorm2d(2)
    norm.running_mean, norm.running_var = torch.tensor([0.3, -0.2]), torch.tensor([0.2, 3.0])
    return nn.Sequential(nn.Conv2d(2, 2, 3), norm, nn.ReLU(), nn.Flatten(), nn.Linear(8, 3))


def tied_layers():
    layer = nn.Linear(5, 5)
    layer.weight.data *= 3
    return nn.Sequential(layer, nn.ReLU(), layer)


def partly_frozen():
    network = two_layers()
    network[2].weight.requires_grad_(False)
    return network


TOKENS = (drawn(30, 3).abs() * 10).long() % 3
NETWORKS = {
    "tanh": (two_layers, drawn(30, 5)),
    "tied": (lambda: nn.Sequential(tied_layers(), nn.Linear(5, 3)), drawn(30, 5)),
    "float64": (lambda: two_layers().double(), drawn(30, 5).double()),
    "frozen": (partly_frozen, drawn(30, 5)),
    "batch norm": (with_batch_norm, drawn(30, 2, 4, 4)),
    "checkpoint": (lambda: nn.Sequential(Recomputed(5, 4), nn.Linear(4, 3)), drawn(30, 5)),
    "attention": (lambda: Tokens(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)), TOKENS),
    "recurrent": (lambda: Tokens(nn.LSTM(4, 4, batch_first=True)), TOKENS),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_they_are_those_of_the_dense_hessian(name):
    network, inputs = built(NETWORKS[name][0]), NETWORKS[name][1][:8]
    targets = network(inputs).argmax(1)
    assert_matches(run_of(network, inputs, targets), dense_hessian(network, inputs, targets))


def test_lanczos_keeps_its_digits_in_a_long_vector():
    assert lanczos(partial(torch.mul, 3.0), drawn(12_000_000)).value == pytest.approx(3, rel=5e-5)


def test_least_squares_has_the_curvature_of_its_inputs():
    inputs = drawn(400, 6) * torch.arange(1, 7)
    run = run_of(built(lambda: nn.Linear(6, 1, bias=False)), inputs, drawn(400, 1, seed=1), Task(mse, False))
    assert_matches(run, 2 * inputs.T @ inputs / 400)


def test_a_larger_negative_eigenvalue_is_not_the_top():
    def saddle(outputs, targets):
        return outputs.square() @ torch.tensor([-5.0, 1.0])

    inputs = drawn(50, 20)
    run = run_of(built(lambda: nn.Linear(20, 2, bias=False)), inputs, torch.zeros(50), Task(saddle, False))
    assert_matches(run, torch.kron(torch.tensor([-10.0, 2.0]).diag(), inputs.T @ inputs / 50))


def test_a_flat_loss_has_no_curvature():
    run = Run(net(lambda net, h: 0 * h))
    assert [measured(name, run)["value"] for name in (TOP, TRACE)] == [0, 0]


@pytest.mark.parametrize("second", [0.97, 0.995, 1.0])
def test_lanczos_tells_two_close_eigenvalues_apart(second):
    values = torch.cat([torch.tensor([1.0, second, -3.0]), torch.linspace(-0.5, 0.9, 500)])
    found = [lanczos(partial(torch.mul, values), drawn(503, seed=seed)).value for seed in range(10)]
    assert found == pytest.approx([1.0] * 10, abs=0.006)


def test_a_search_that_does_not_converge_is_null():
    with pytest.raises(Undefined, match="not converged"):
        lanczos(partial(torch.mul, -torch.logspace(-6, 0, 5000)), drawn(5000))


def test_a_sample_that_puts_two_eigenvalues_in_the_wrong_order_does_not_mislead():
    rest = torch.linspace(-0.1, 0.3, 200)
    whole, sample = (partial(torch.mul, torch.cat([torch.tensor(top), rest])) for top in ([1.0, 0.96], [0.93, 1.0]))
    assert guided_by_sample(whole, sample, 0.11, drawn(202)).value == pytest.approx(1, abs=0.005)


@cache
def well_fitted(outlier=1.0):
    """Enough examples for a sample to guide the search. One alone has the last input."""
    inputs = drawn(3000, 5) * torch.tensor([1, 1, 1, 1, 0])
    network, targets = built(lambda: two_layers(nn.ReLU)), inputs[:, :3].argmax(1)
    network[0].weight.data[:, 4] = 0
    optimizer = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(network(inputs), targets).backward()
        optimizer.step()
    inputs[F.cross_entropy(network(inputs), targets, reduction="none").argsort()[-300], 4] = outlier
    return network, inputs, targets


@pytest.mark.slow
@pytest.mark.parametrize("outlier", [1.0, 300.0])
def test_a_large_set_gives_the_whole_sets_top_eigenvalue(outlier):
    expected = torch.linalg.eigvalsh(dense_hessian(*well_fitted(outlier)))[-1].item()
    found = [measured(TOP, run_of(*well_fitted(outlier), seed=seed))["value"] for seed in range(5)]
    assert found == pytest.approx([expected] * 5, rel=0.006)


@pytest.mark.slow
def test_a_trace_that_stops_by_its_error_has_no_bias_and_an_error_of_the_right_size():
    expected = dense_hessian(*well_fitted()).trace().item()
    rows = [measured(TRACE, run_of(*well_fitted(), seed=seed)) for seed in range(16)]
    misses = torch.tensor([(row["value"] - expected) / row["standard_error"] for row in rows])
    assert abs(misses.mean()) < 3 / math.sqrt(len(rows)) and 0.5 < misses.std() < 1.6


def test_a_samples_shares_undo_its_chances():
    values, run = drawn(200).double().exp() ** 2, run_of(two_layers(), drawn(200, 5), torch.arange(200) % 3)
    sampler = Sampler(run, values.sqrt() / values.sqrt().sum(), 60)
    samples = [sampler.draw(number) for number in range(500)]
    assert all(len(index.unique()) == 60 and values.argmax() in index for index, _ in samples)
    mean = sum(values[index] @ shares for index, shares in samples).item() / 500
    assert mean == pytest.approx(values.mean().item(), rel=0.005)


@pytest.mark.slow
def test_they_are_those_of_curvlinops():
    from curvlinops import HessianLinearOperator

    network, inputs, targets = built(with_batch_norm), drawn(30, 2, 4, 4), torch.arange(30) % 3
    operator = HessianLinearOperator(network, nn.CrossEntropyLoss(), list(network.parameters()), [(inputs, targets)])
    assert_matches(run_of(network, inputs, targets), operator @ torch.eye(operator.shape[0]))


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(context, inputs):
        context.save_for_backward(inputs)
        context.slope = inputs.cos()
        return inputs.sin()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].cos()


class Once(Sine):
    backward = staticmethod(once_differentiable(Sine.backward))


class KeptSlope(Sine):
    """Its product is symmetric, and lacks a term."""

    @staticmethod
    def backward(context, gradient):
        return gradient * context.slope


def test_a_custom_function_with_a_second_derivative_is_measured():
    custom, plain = (measured(TOP, Run(net(lambda net, h, f=f: f(h)))) for f in (Sine.apply, torch.sin))
    assert custom["value"] == pytest.approx(plain["value"], rel=1e-4)


@pytest.mark.parametrize("name", [TOP, TRACE])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (net(lambda net, h: Once.apply(h)), "through OnceBackward"),
        (net(lambda net, h: KeptSlope.apply(h)), "through KeptSlopeBackward"),
        (Checkpointed, "use_reentrant"),
    ],
)
def test_a_network_without_a_second_derivative_is_null(make, cause, name):
    row = measured(name, Run(make))
    assert row["value"] is None and cause in row["reason"]
