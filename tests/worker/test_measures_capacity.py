import copy
import itertools
import math

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

from gensweep.worker.data.images import ImageExamples
from gensweep.worker.measures.choosing import matching
from gensweep.worker.measures.weights.folding import fold
from gensweep.worker.measures.weights.spectral import spectral_norm
from gensweep.worker.networks import NETWORKS, build_network
from gensweep.worker.networks.residual import SkipInitBlock
from tests.worker import obvious
from tests.worker.linear import LinearRun
from tests.worker.samples import CPU, RunOf, digits, finished, fitted, measured, small, value

NORMS = [name for name in matching("log_*") if name in matching("capacity")]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def chain(*sizes):
    layers = [nn.Linear(*pair, bias=False) for pair in itertools.pairwise(sizes)]
    return nn.Sequential(nn.Flatten(), *(part for layer in layers[:-1] for part in (layer, nn.LeakyReLU())), layers[-1])


def pixels(height, width, channels):
    return ImageExamples(
        torch.randn(20, height, width, channels), torch.zeros(20, dtype=torch.long), torch.zeros(channels)
    )


def matrix_of(function, shape):
    """A column for each pixel."""
    return function(torch.eye(math.prod(shape)).view(-1, *shape)).flatten(1).T.detach().double().numpy()


def paths(*stages):
    """Every path, as its (weight, units of that layer) pairs. A stage lists (matrix, units); a pool has none."""
    ends = [[[]] for _ in range(stages[0][0][0].shape[1])]
    for stage in stages:
        ends = [
            [
                [*path, (matrix[row, column], units)]
                for matrix, units in stage
                for column in np.flatnonzero(matrix[row])
                for path in ends[column]
            ]
            for row in range(len(stage[0][0]))
        ]
    return [path for end in ends for path in end]


def assert_path_capacities(run, listed):
    gamma = value("margin", run)
    l1 = sum(math.prod(2 * abs(w) if units else w for w, units in path) for path in listed)
    l2 = sum(math.prod(4 * units * w**2 if units else w for w, units in path) for path in listed)
    assert value("log_l1_path_capacity", run) == pytest.approx(math.log(l1**2 / gamma**2), abs=1e-5)
    assert value("log_l2_path_capacity", run) == pytest.approx(math.log(l2 / gamma**2), abs=1e-5)


def test_the_margin_is_numpys_percentile():
    run = LinearRun(wrong=0.02)
    assert value("margin", run) == pytest.approx(np.percentile(run.margins(0)[0], 5), rel=1e-5)


def test_a_margin_at_or_below_zero_gives_null_with_the_reason():
    for run in (LinearRun(wrong=0.1), LinearRun(scale=0)):
        assert value("margin", run) <= 0
        rows = [measured(name, run) for name in NORMS]
        assert len(rows) == 5 and all(row["value"] is None and "margin is not above" in row["reason"] for row in rows)


def test_a_chain_of_layers_has_the_capacities_of_the_formulas():
    run = RunOf(chain(4, 5, 3, 2), pixels(2, 2, 1))
    weights, gamma = [w.detach().double().numpy() for w in run.network().parameters()], value("margin", run)
    expected = {
        "parameters": 41,
        "vc_bound": 123,
        "log_l2_capacity": np.log(np.prod([4 * np.linalg.norm(w) ** 2 for w in weights]) / gamma**2),
        "log_spectral_capacity": np.log(np.prod([len(w) * np.linalg.norm(w, 2) ** 2 for w in weights]) / gamma**2),
        "log_lipschitz": np.log(np.prod([np.linalg.norm(w, np.inf) for w in weights]) / gamma),
    }
    assert {name: value(name, run) for name in expected} == pytest.approx(expected)
    listed = paths(*([(w, len(w))] for w in weights))
    assert len(listed) == 4 * 5 * 3 * 2
    assert_path_capacities(run, listed)


def test_path_sums_count_the_shortcut_and_fold_in_alpha():
    block, last = SkipInitBlock(1, 1, 1), nn.Linear(4, 2, bias=False)
    block.alpha.data.fill_(-0.7)
    first, second = matrix_of(block.conv1, (1, 2, 2)), -0.7 * matrix_of(block.conv2, (1, 2, 2))
    head = [(last.weight.detach().numpy(), 2)]
    listed = paths([(first, 1)], [(second, 1)], head) + paths(head)
    assert len(listed) == 4 * 4 * 4 * 2 + 4 * 2
    assert_path_capacities(RunOf(nn.Sequential(block, nn.Flatten(), last), pixels(2, 2, 1)), listed)


def test_path_sums_fold_in_batch_norm_and_weigh_an_average():
    conv, norm, last = nn.Conv2d(2, 3, 3, 2, 1), nn.BatchNorm2d(3), nn.Linear(3, 2)
    for tensor in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
        tensor.uniform_(0.5, 2)
    network = nn.Sequential(conv, norm, nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), last).eval()
    first = matrix_of(lambda x: norm(conv(x)) - norm(conv(0 * x)), (2, 3, 3))
    first[abs(first) < 1e-6] = 0
    listed = paths([(first, 3)], [(matrix_of(network[3], (3, 2, 2)), None)], [(last.weight.detach().numpy(), 2)])
    assert_path_capacities(RunOf(network, pixels(3, 3, 2)), listed)


@pytest.mark.slow
def test_products_past_the_range_of_float64_have_their_logs():
    network = chain(2, *[2] * 1200)
    for weight in network.parameters():
        weight.data = torch.eye(2)
    run = RunOf(
        network, ImageExamples(torch.tensor([[[[2.0], [1.0]]]]), torch.zeros(1, dtype=torch.long), torch.zeros(1))
    )
    assert value("log_l2_capacity", run) == pytest.approx(1200 * math.log(8))
    assert value("log_l1_path_capacity", run) == pytest.approx(2 * 1201 * math.log(2))


@pytest.mark.parametrize(
    "settings", [{"padding": 1}, {"padding": 1, "stride": 2}, {"dilation": 2, "groups": 2}, {"kernel_size": 1}]
)
def test_a_convolutions_spectral_norm_is_that_of_its_explicit_matrix(settings):
    layer = nn.Conv2d(4, 6, **{"kernel_size": 3} | settings, bias=False)
    expected = np.linalg.svd(matrix_of(layer, (4, 9, 8)), compute_uv=False)[0]
    assert spectral_norm(layer, torch.Size([1, 4, 9, 8]), torch.Generator()) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("model", NETWORKS)
def test_every_built_in_network_has_every_capacity(model):
    run = finished(fitted(model), *digits())
    layers = sum(weight.ndim > 1 for weight in run.network().parameters())
    assert value("vc_bound", run) == layers * sum(weight.numel() for weight in run.network().parameters())
    assert all(math.isfinite(value(name, run)) for name in NORMS)


@pytest.mark.parametrize("model", ["skipinit", "resnet"])
def test_folding_leaves_the_outputs_as_they_were(model):
    trainer, images = fitted(model), torch.randn(5, 1, 8, 8)
    network = fold(copy.deepcopy(trainer.network).eval(), torch.randn(2, 1, 8, 8)).network
    expected = obvious.Network(trainer.config, trainer.weights["final"])(images)
    torch.testing.assert_close(network(images), expected, rtol=1e-3, atol=1e-3)
    assert not torch.equal(next(network.blocks[0].conv2.parameters()), trainer.network.blocks[0].conv2.weight)


def test_alpha_is_folded_into_a_bias_too():
    network, images = fitted("skipinit", bias=True).network.eval(), torch.randn(5, 1, 8, 8)
    torch.testing.assert_close(
        fold(copy.deepcopy(network), images).network(images), network(images), rtol=1e-3, atol=1e-3
    )


def test_torchvisions_resnet_can_be_folded():
    network = torchvision.models.resnet18(num_classes=10).eval()
    assert len(fold(network, torch.randn(2, 3, 16, 16)).inputs) == 21


@pytest.mark.parametrize("model", ["mlp", "vgg", "skipinit"])
def test_rescaling_two_layers_leaves_the_path_measures_and_changes_sharpness(model):
    network = copy.deepcopy(fitted(model).network)
    before = RunOf(copy.deepcopy(network))
    up, down = [weight for weight in network.parameters() if weight.ndim > 1][1:3]
    up.data *= 100
    down.data /= 100
    for name in ("log_l1_path_capacity", "log_l2_path_capacity", "margin"):
        assert value(name, RunOf(network)) == pytest.approx(value(name, before), abs=1e-3)
    for name in ("adversarial_sharpness", "epsilon_sharpness", "expected_sharpness"):
        assert value(name, RunOf(network), noise_draws=4) > 2 * abs(value(name, before, noise_draws=4))


class Odd(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.first, self.last, self.norm = nn.Linear(64, 64), nn.Linear(64, 10), nn.BatchNorm1d(64)
        self.norm.running_var.fill_(4)
        self.extra, self.function = nn.Parameter(torch.randn(64, 64)), forward

    def forward(self, x):
        return self.last(self.function(self, x.flatten(1)))


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda net, x: F.gelu(net.first(x)), "gelu"),
        (lambda net, x: F.layer_norm(net.first(x), [64]), "layer_norm"),
        (lambda net, x: x - net.first(x), "sub"),
        (lambda net, x: x.add(net.first(x), alpha=-2), "scaled sum"),
        (lambda net, x: net.first(x) * net.extra[0], "mul"),
        (lambda net, x: net.first(x) + net.extra[0], "adds constants"),
        (lambda net, x: net.first(x) @ net.extra, "outside plain"),
        (lambda net, x: net.first(net.first(x)), "twice"),
        (lambda net, x: net.norm(net.first(x).relu()), "batch_norm"),
        (lambda net, x: net.norm(y := net.first(x)) + y, "changing the outputs"),
    ],
)
def test_a_network_whose_layers_a_path_norm_would_misjudge_has_none(forward, reason):
    row = measured("log_l1_path_capacity", RunOf(Odd(forward)))
    assert row["value"] is None and reason in row["reason"]


def test_vgg_and_shallow_compute_their_definitions():
    images = torch.randn(3, 1, 8, 8)
    shallow = build_network(small(model="shallow", width=7), CPU)
    first, last = shallow.parameters()
    assert first.shape == (7, 64)
    torch.testing.assert_close(shallow(images), (images.flatten(1) @ first.T).relu() @ last.T)
    vgg, x = build_network(small(model="vgg", depth=2), CPU), images
    *kernels, hidden, last = vgg.parameters()
    assert [len(kernel) for kernel in kernels] == [4, 4, 8, 8, 16, 16]
    for pair in (kernels[:2], kernels[2:4], kernels[4:]):
        x = F.max_pool2d(F.conv2d(F.conv2d(x, pair[0], padding=1).relu(), pair[1], padding=1).relu(), 2)
    torch.testing.assert_close(vgg(images), (x.flatten(1) @ hidden.T).relu() @ last.T)
