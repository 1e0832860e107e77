"""The tangent kernel's measures where some targets are ignored, or a class is rare."""

import numpy as np
import pytest
import torch
from scipy import optimize, stats
from torch import nn
from torch.nn import functional as F

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.evidence import labels
from gensweep.worker.task import Task, cross_entropy
from tests.worker.own_networks import built
from tests.worker.samples import measured, value
from tests.worker.test_measures_evidence import cosine, jacobian, run_with

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance", "ignore:None of the inputs have requires_grad")
NAMES = ("ntk_alignment", "ntk_change", "ntk_evidence")
COUNT, LENGTH, CLASSES = 14, 5, 3
TOKENS = Task(has_classes=False)


class Causal(nn.Module):
    """No output depends on a later token."""

    def __init__(self, classes_last):
        super().__init__()
        self.table, self.head, self.classes_last = nn.Embedding(7, 4), nn.Linear(4, CLASSES), classes_last

    def forward(self, tokens):
        logits = self.head(self.table(tokens).cumsum(1).tanh())
        return logits if self.classes_last else logits.mT


def networks(classes_last=True):
    return {moment: built(lambda: Causal(classes_last), seed) for seed, moment in enumerate(["initial", "final"])}


def sentences(padding=0, filler=0, task=TOKENS):
    """Of 2 to 5 tokens, and then `padding` more that none of them uses."""
    tokens = torch.randint(7, (COUNT, LENGTH), generator=torch.Generator().manual_seed(0))
    is_padding = torch.arange(LENGTH + padding) >= 2 + torch.arange(COUNT)[:, None] % 4
    tokens = F.pad(tokens, (0, padding)).masked_fill(is_padding, filler)
    return Examples(tokens, (tokens[:, :1] % CLASSES).expand_as(tokens).masked_fill(is_padding, -100), task=task)


@pytest.mark.parametrize("classes_last", [True, False])
@pytest.mark.parametrize("settings", [{"ntk_outputs": 15}, {"ntk_outputs": 4, "ntk_examples": 8}])
def test_neither_more_padding_nor_another_padding_token_changes_a_value(classes_last, settings):
    plain, padded = (run_with(networks(classes_last), each) for each in (sentences(), sentences(6, filler=5)))
    for name in NAMES:
        assert value(name, padded, **settings) == pytest.approx(value(name, plain, **settings), rel=1e-4)


def test_sentences_of_several_lengths_have_the_values_of_dense_matrices():
    examples, run = sentences(2), run_with(networks(), sentences(2))
    counts = examples.targets != -100

    def gram(features):
        rows = (features * counts[..., None]).flatten(1) / counts.sum(1, keepdim=True).double().sqrt()
        return rows @ rows.T

    before, after = (gram(jacobian(net, examples.inputs).view(*counts.shape, -1)) for net in networks().values())
    y = F.one_hot(examples.targets.clamp_min(0)).double() * counts[..., None]
    y -= y.sum(0) / counts.sum(0).clamp_min(1)[:, None]
    centring = torch.eye(COUNT).double() - 1 / COUNT

    def surprise(logs):
        covariance = np.exp(logs[0]) * (before / before.diag().mean() + np.exp(logs[1]) * torch.eye(COUNT))
        return -sum(
            stats.multivariate_normal(cov=covariance[members][:, members]).logpdf(y[members, at].T).sum()
            for at, members in enumerate(counts.T[:LENGTH])
        )

    expected = {
        "ntk_alignment": cosine(centring @ after @ centring, centring @ gram(y) @ centring),
        "ntk_change": 1 - cosine(before, after),
        "ntk_evidence": -optimize.minimize(surprise, [0, 0], method="Nelder-Mead").fun / COUNT,
    }
    assert {name: value(name, run, ntk_outputs=15) for name in NAMES} == pytest.approx(expected, rel=1e-4)


def test_under_a_loss_of_your_own_padding_counts_and_the_run_says_so():
    run = run_with(networks(), sentences(task=Task(lambda z, y: cross_entropy(z, y), has_classes=False)))
    assert value("ntk_change", run) > 0 and any("-100" in note for note in run.notes)


def test_too_many_patterns_of_ignored_targets_give_a_null(monkeypatch):
    monkeypatch.setattr(labels, "MOST_BLOCKS", 3)
    assert "ignored target" in measured("ntk_evidence", run_with(networks(), sentences()))["reason"]


def with_one_rare_example(count, seed=0):
    """The others' inputs are all the same, so the centred kernels of any sample that holds it are parallel."""
    targets = (torch.arange(count) == 0).long()
    network, examples = built(lambda: nn.Linear(1, 2)), Examples(1.0 + targets[:, None], targets)
    return run_with({"initial": network, "final": network}, examples, seed)


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_that_misses_a_rare_class_is_drawn_again(seed):
    run = with_one_rare_example(40, seed)
    assert value("ntk_alignment", run, ntk_examples=8) == pytest.approx(1)
    assert value("ntk_evidence", run, ntk_examples=8) == pytest.approx(value("ntk_evidence", with_one_rare_example(8)))


def test_a_class_that_hardly_any_sample_holds_asks_for_larger_samples():
    assert "raise ntk_examples" in measured("ntk_alignment", with_one_rare_example(5000), ntk_examples=3)["reason"]
