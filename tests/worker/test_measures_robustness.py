"""Mixup, the Davies-Bouldin index, the k-variance margin and prunability, against other code and closed forms."""

import copy
from functools import cache
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics import davies_bouldin_score
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune
from torchvision.ops import FrozenBatchNorm2d

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.robustness.kv_margin import wasserstein
from gensweep.worker.measures.robustness.mixup import davies_bouldin_index
from gensweep.worker.measures.robustness.prunability import SHARES
from tests.worker.linear import assert_calibrated
from tests.worker.own_networks import built
from tests.worker.samples import RunOf, digits, measured, value


def run_of(network, inputs, labels, seed=0):
    return RunOf(network, Examples(inputs, labels), labels, seed)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def two_layers(inputs=64, hidden=16, classes=10):
    return built(lambda: nn.Sequential(nn.Flatten(), nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, classes)))


@cache
def learnt():
    network, (inputs, labels) = two_layers(), digits(1000)[0].plain_batch(torch.arange(1000))
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(15):
        optimizer.zero_grad()
        F.cross_entropy(network(inputs), labels).backward()
        optimizer.step()
    return network, inputs, labels


def test_mixup_accuracy_is_that_over_all_pairs():
    network, inputs, labels = learnt()
    right = 0
    for label in range(10):
        members = inputs[labels == label]
        first, second = torch.combinations(torch.arange(len(members))).T
        right += len(members) * (network((members[first] + members[second]) / 2).argmax(1) == label).double().mean()
    row = measured("mixup_accuracy", run_of(*learnt()))
    assert row["value"] == pytest.approx(right.item() / 1000, abs=3 * row["standard_error"])


def test_no_example_is_mixed_with_itself_and_a_class_of_one_is_left_out():
    class FarOut(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(()))

        def forward(self, x):
            return torch.cat([self.gain * x.abs(), torch.full_like(x, 0.5)], 1)

    run = run_of(FarOut(), torch.tensor([[-1.0], [0.0], [1.0]]), torch.tensor([0, 1, 0]))
    assert value("mixup_accuracy", run) == 0 and "only one" in run.notes.pop()


class Convolutional(nn.Module):
    """Its layers are declared out of order, and its ReLU works in place."""

    def __init__(self):
        super().__init__()
        self.head, self.norm, self.stem = nn.Linear(192, 10), nn.BatchNorm2d(3), nn.Conv2d(1, 3, 3, padding=1)
        self.norm.running_var.uniform_(0.1, 4)

    def forward(self, images):
        h = self.norm(self.stem(2 * images))
        h.relu_()
        return self.head((h + h.tanh()).flatten(1))


@torch.no_grad()
def test_dbi_mixup_is_sklearns_index_of_the_pooled_features_times_the_error():
    network, (_, inputs, labels) = built(Convolutional), learnt()
    labels = labels.where(labels != 9, 0).index_fill(0, torch.tensor([5]), 9)  # a class of one
    pooled = F.max_pool2d(network.norm(network.stem(2 * inputs)).relu(), 4).flatten(1)
    run = run_of(network, inputs, labels)
    expected = davies_bouldin_score(pooled.double(), labels) * (1 - value("mixup_accuracy", run))
    assert value("dbi_mixup", run) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["dbi_mixup", "kv_margin"])
def test_the_features_come_after_a_frozen_batch_norm_too(name):
    plain, frozen = built(Convolutional), built(Convolutional)
    frozen.norm = FrozenBatchNorm2d(3)
    frozen.norm.load_state_dict(plain.norm.state_dict())
    given = noise(40, 1, 8, 8), torch.arange(40) % 10
    assert value(name, run_of(frozen, *given)) == pytest.approx(value(name, run_of(plain, *given)), rel=1e-4)


@torch.no_grad()
def test_a_thousand_classes():
    network, inputs, labels = two_layers(classes=1000), noise(2000, 64), torch.arange(2000) % 1000
    run = run_of(network, inputs, labels)
    assert davies_bouldin_index(run) == pytest.approx(davies_bouldin_score(network[:3](inputs), labels), rel=1e-4)
    values = [value("kv_margin", run_of(network, inputs, labels, seed)) for seed in range(6)]
    assert np.mean(values) == pytest.approx(kv_margin_of_pairs(network, inputs, labels), rel=0.06)  # three errors


@torch.no_grad()
def kv_margin_of_pairs(network, inputs, labels):
    """For a linear head, and classes of two examples, which so are the halves."""
    h, weight = network[:3](inputs), network[3].weight
    logits = network(inputs)
    best, rival = (logits - 1e9 * F.one_hot(labels)).max(1)
    margins = (logits[torch.arange(len(h)), labels] - best) / (weight[labels] - weight[rival]).norm(dim=1)
    return np.median(margins) / (h[: len(h) // 2] - h[len(h) // 2 :]).norm(dim=1).mean().item()


def test_kv_margin_of_a_linear_head_has_a_closed_form():
    given = two_layers(), noise(20, 64), torch.arange(20) % 10
    row = measured("kv_margin", run_of(*given))
    assert row["value"] == pytest.approx(kv_margin_of_pairs(*given), rel=1e-5) and row["standard_error"] < 1e-6


def unbalanced(sizes):
    """Each class lies about a centre of its own, more widely if it is small. The network takes the nearest centre."""
    labels, classes = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)), len(sizes)
    network = nn.Sequential(nn.Linear(classes, classes, bias=False), nn.Linear(classes, classes, bias=False))
    for layer in network:
        nn.init.eye_(layer.weight)
    widths = torch.tensor(sizes)[labels, None] ** -0.5 / 2
    return network, F.one_hot(labels) + widths * noise(len(labels), classes), labels


@pytest.mark.slow
def test_kv_margin_of_many_unbalanced_classes_centres_on_that_of_all_and_spreads_as_it_says():
    network, h, labels = unbalanced([100, 60] + [6] * 8 + [2] * 90)
    margins = (h[torch.arange(len(h)), labels] - (h - 1e9 * F.one_hot(labels)).amax(1)) / 2**0.5
    draws, spreads = np.random.default_rng(0), []
    for members in (h[labels == label].numpy() for label in range(100)):
        distances = [cdist(*np.split(draws.permutation(members), 2)) for _ in range(20)]
        spreads.append(len(members) / len(h) * np.mean([each[linear_sum_assignment(each)] for each in distances]))
    rows = [measured("kv_margin", run_of(network, h, labels, seed)) for seed in range(20)]
    expected = np.median(margins) / sum(spreads)
    assert_calibrated(rows, expected)
    assert [row["value"] for row in rows] == pytest.approx([expected] * 20, rel=0.2)  # no seed misses a large class


def test_kv_margin_follows_a_relu_in_place_and_a_shortcut():
    network, inputs, labels = built(Convolutional), noise(20, 1, 8, 8), torch.arange(20) % 10
    h, margins = network.norm(network.stem(2 * inputs)).relu().flatten(1).detach().requires_grad_(), []
    for logits, label in zip(network.head(h + h.tanh()), labels, strict=True):
        margin = logits[label] - logits[torch.arange(10) != label].max()
        margins.append((margin / torch.autograd.grad(margin, h, retain_graph=True)[0].norm()).item())
    expected = np.median(margins) / (h[:10] - h[10:]).norm(dim=1).mean().item()
    assert value("kv_margin", run_of(network, inputs, labels)) == pytest.approx(expected, rel=1e-5)


def test_the_distance_between_halves_is_that_of_the_best_matching():
    line, cloud = 1000 + noise(101, 1), noise(10, 5000)
    assert wasserstein(line) == pytest.approx(stats.wasserstein_distance(line[:50, 0], line[50:100, 0]))
    distances = cdist(cloud[:5], cloud[5:])
    assert wasserstein(cloud) == pytest.approx(min(distances[range(5), each].mean() for each in permutations(range(5))))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mixup_accuracy", "kv_margin"])
def test_the_standard_error_is_the_spread_over_seeds(name):
    rows = [measured(name, run_of(*learnt(), seed), mixup_pairs=2000, kv_class_examples=30) for seed in range(25)]
    assert 0.65 < np.std([row["value"] for row in rows]) / np.mean([row["standard_error"] for row in rows]) < 1.5


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.table = nn.Linear(16, 10), nn.Parameter(torch.randn(50, 8))

    def forward(self, tokens):
        return self.head(self.table[tokens].flatten(1))


def test_tokens_have_features_but_no_midpoints():
    network, tokens, labels = built(Tokens), torch.arange(40).view(20, 2), torch.arange(20) % 10
    run = run_of(network, tokens, labels)
    assert all("no midpoint" in measured(name, run)["reason"] for name in ("mixup_accuracy", "dbi_mixup"))
    plain = nn.Sequential(nn.Embedding.from_pretrained(network.table), nn.Flatten(), nn.Identity(), network.head)
    assert value("kv_margin", run) == pytest.approx(kv_margin_of_pairs(plain, tokens, labels), rel=1e-5)


def test_dead_features_give_no_number():
    network = two_layers()
    nn.init.constant_(network[1].bias, -1000)
    run = run_of(network, *learnt()[1:])
    assert all("dead" in measured(name, run)["reason"] for name in ("dbi_mixup", "kv_margin"))
    assert "every weight pruned" in measured("prunability", run)["reason"]


@torch.no_grad()
def rise_by_torch(share, network, inputs, labels):
    pruned = copy.deepcopy(network)
    layers = [(layer, "weight") for layer in pruned if isinstance(layer, nn.Linear)]
    prune.global_unstructured(layers, prune.L1Unstructured, amount=float(share))
    wrong, before = ((each(inputs).argmax(1) != labels).sum().item() for each in (pruned, network))
    return (wrong - before) / len(labels)


@pytest.mark.parametrize("allowed", [0.02, 0.1])
def test_prunability_is_that_of_a_plain_scan_with_torchs_pruning(allowed):
    rises = [rise_by_torch(share, *learnt()) for share in SHARES]
    at = min(at for at, rise in enumerate(rises) if rise <= allowed)
    expected = np.interp(allowed, [rises[at], rises[at - 1]], [SHARES[at], SHARES[at - 1]])
    assert value("prunability", run_of(*learnt()), prunability_error=allowed) == pytest.approx(expected)


def test_prunability_is_the_largest_share_where_the_error_falls_again():
    network, inputs, labels = nn.Sequential(nn.Linear(100, 2)), torch.zeros(4, 100), torch.zeros(4).long()
    # One class's weights go first. Then the other's logit goes from 1 to -1, to 2 and to 0, against a bias of 0.5.
    sizes = torch.linspace(1, 2, 100)
    network[0].weight.data, network[0].bias.data = torch.stack([sizes, 0 * sizes]), torch.tensor([0, 0.5])
    inputs[:, [9, 59, 69]] = torch.tensor([2, -3, 2]) / sizes[[9, 59, 69]]
    rises = {share: rise_by_torch(share, network, inputs, labels) for share in np.arange(101) / 100}
    largest = max(share for share, rise in rises.items() if rise <= 0.1)
    assert any(rise > 0.1 for share, rise in rises.items() if share < largest)
    assert value("prunability", run_of(network, inputs, labels)) == pytest.approx(largest, abs=0.01)
