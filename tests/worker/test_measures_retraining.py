"""The measures that train again, against plain PyTorch loops, closed forms and planted answers."""

import copy
import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

from gensweep.worker.data.examples import Examples
from gensweep.worker.imported import config_of, imported_run
from gensweep.worker.measures import TrainedRun
from gensweep.worker.measures.retraining.twins import twin_seed
from gensweep.worker.measures.train_again import Retrained
from gensweep.worker.networks import build_network
from gensweep.worker.seeds import generator
from gensweep.worker.task import Task, mse
from tests.worker.linear import assert_calibrated
from tests.worker.own_networks import ON_THE_BATCH, built, tied
from tests.worker.own_optimizers import own
from tests.worker.samples import CPU, digits, finished, measured, small, trained, value

EVERY = ("instability", "disagreement", "ticket_sparsity")


def plain(examples):
    return examples.plain_batch(torch.arange(len(examples)))


def run_after(config, epochs, count=40):
    sets = digits(count)
    return finished(trained(config, epochs, sets[0]), *sets)


def epochs_by_a_loop(network, optimizer, config, inputs, labels, seeds, first=1):
    """An epoch for each seed. It yields the training loss after each."""
    for epoch, seed in enumerate(seeds, first):
        for index in torch.randperm(len(labels), generator=generator(seed, "epoch", epoch)).split(config.batch_size):
            optimizer.zero_grad()
            F.cross_entropy(network.train()(inputs[index]), labels[index]).backward()
            optimizer.step()
        yield F.cross_entropy(network.eval()(inputs), labels).item()


def with_batch_norm():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 12), nn.BatchNorm1d(12), nn.ReLU(), nn.Linear(12, 10))


@pytest.mark.parametrize("k", [0, 2])
@pytest.mark.parametrize("has_batch_norm", [False, True])
def test_twins_are_those_of_a_plain_loop(k, has_batch_norm):
    config = small("mlp", lr=0.1, momentum=0.9, weight_decay=0.01, batch_size=20, seed=3)
    config = replace(own(config, model=with_batch_norm), momentum=0.9) if has_batch_norm else config
    run, twins = run_after(config, 5), []
    (inputs, labels), (test_inputs, _) = plain(run.train), plain(run.test)
    for twin in range(2):
        twins.append(network := build_network(config, CPU))
        optimizer = torch.optim.SGD(network.parameters(), 0.1, 0.9, weight_decay=0.01)
        list(epochs_by_a_loop(network, optimizer, config, inputs, labels, [3] * k + [twin_seed(3, twin)] * (5 - k)))
    losses, between = [], copy.deepcopy(twins[0])
    for share in np.linspace(0, 1, 11):
        for weight, first, second in zip(*(each.parameters() for each in (between, *twins)), strict=True):
            weight.data = (1 - share) * first.data + share * second.data
        torch.optim.swa_utils.update_bn(inputs[run.sample(run.train, None, "statistics")].split(20), between)
        losses.append(F.cross_entropy(between(inputs), labels).item())
    row = measured("instability", run, retraining_epoch=k)
    assert [point["loss"] for point in json.loads(row["curve"])] == pytest.approx(losses, rel=1e-4)
    assert row["value"] == pytest.approx(max(losses) - (losses[0] + losses[-1]) / 2, abs=1e-5)
    differ = twins[0](test_inputs).argmax(1) != twins[1](test_inputs).argmax(1)
    assert value("disagreement", run, retraining_epoch=k) == differ.double().mean() > 0


def test_a_convex_problem_has_no_barrier():
    config = own(small(lr=0.1), model=lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 10)))
    row = measured("instability", run_after(config, 40))
    losses = [point["loss"] for point in json.loads(row["curve"])]
    assert max(losses) == max(losses[0], losses[-1]) and (np.diff(losses, 2) > 0).all()
    assert row["value"] == pytest.approx(abs(losses[0] - losses[-1]) / 2) and row["value"] < 1e-3


def with_twins(network, train, *twins, test=None, seed=0):
    """A run whose twins are given."""
    given = {twin_seed(seed, place): twin for place, twin in enumerate(twins)}
    return TrainedRun(
        lambda _: copy.deepcopy(network).eval(),
        train,
        test,
        seed=seed,
        retrain=lambda asked: Retrained(given[asked.order_seed]),
    )


def test_two_permuted_copies_have_a_planted_barrier():
    """Each gives the logits 5·(relu(x), relu(−x)). Half way their hidden units cancel, and the logits are zero."""
    network = nn.Sequential(nn.Linear(1, 2, bias=False), nn.ReLU(), nn.Linear(2, 2, bias=False))
    first = {"0.weight": torch.tensor([[1.0], [-1.0]]), "2.weight": 5 * torch.eye(2)}
    second = {"0.weight": first["0.weight"].flip(0), "2.weight": first["2.weight"].flip(1)}
    examples = Examples(torch.tensor([[1.0], [-1.0]]), torch.tensor([0, 1]))
    run = with_twins(built(lambda: network), examples, first, second, test=examples)
    assert value("instability", run) == pytest.approx(math.log(2) - math.log1p(math.exp(-5)), rel=1e-6)
    assert value("disagreement", run) == 0


class Awkward(nn.Module):
    """With tied weights, a frozen batch norm, an integer buffer that is an index, and an infinite one."""

    def __init__(self):
        super().__init__()
        self.layers, self.norm = tied(), nn.BatchNorm1d(16)
        self.norm.running_mean += 3
        self.register_buffer("order", torch.randperm(16))
        self.register_buffer("ceiling", torch.tensor(math.inf))

    def forward(self, inputs):
        return self.norm(self.layers(inputs[:, self.order])).minimum(self.ceiling)


def test_tied_frozen_integer_and_infinite_state_survives_the_line():
    first = built(Awkward)
    examples = Examples(torch.randn(20, 16, generator=generator(0)), torch.arange(20) % 16)
    second, losses = copy.deepcopy(first), []
    for factor in np.linspace(1, 3, 11):
        second.layers[0].weight.data = factor * first.layers[0].weight.data
        losses.append(F.cross_entropy(second(examples.inputs), examples.targets).item())
    row = measured("instability", with_twins(first, examples, first.state_dict(), second.state_dict()))
    assert [point["loss"] for point in json.loads(row["curve"])] == pytest.approx(losses, rel=1e-5)


@pytest.mark.parametrize("pairs", [1, 4])
def test_the_standard_error_of_disagreement_is_calibrated(pairs):
    """Two lines through the origin at an angle φ disagree on φ/π of normal inputs. One pair's angle is not drawn."""
    rows, network = [], built(lambda: nn.Linear(2, 2, bias=False))
    for seed in range(80):
        draws = np.random.default_rng(seed)
        angles = [each for _ in range(pairs) for each in (0, draws.uniform(0.7, 1.3) if pairs > 1 else 1)]
        twins = [{"weight": torch.tensor([[math.cos(angle), math.sin(angle)], [0, 0]])} for angle in angles]
        examples = Examples(torch.tensor(draws.normal(size=(200, 2))).float(), torch.zeros(200, dtype=torch.long))
        run = with_twins(network, examples.first(4), *twins, test=examples, seed=seed)
        rows.append(measured("disagreement", run, twin_pairs=pairs))
    assert_calibrated(rows, 1 / math.pi)


def test_more_pairs_give_instability_a_standard_error():
    run = run_after(small("mlp", lr=0.3), 3)
    one, two = (measured("instability", run, twin_pairs=pairs) for pairs in (1, 2))
    assert one["standard_error"] is None
    assert two["standard_error"] == pytest.approx(abs(two["value"] - one["value"])) and two["standard_error"] > 0


def test_disagreement_reads_no_test_label():
    train, test = digits()
    trainer = trained(small("mlp", lr=0.3), 3, train)
    others = replace(test, targets=torch.zeros_like(test.targets))
    assert value("disagreement", finished(trainer, train, others)) == value(
        "disagreement", finished(trainer, train, test)
    )


@pytest.mark.parametrize(("k", "milestone"), [(0, 0.3), (2, 0.3), (0, 0)])
def test_tickets_are_those_of_torchs_own_pruning(k, milestone):
    """Under a milestone of 0, which the run misses, its own last loss stands in."""
    config = small("mlp", optimizer="adam", lr=0.02, bias=True, milestone=milestone)
    run, epochs = run_after(config, 8), 8
    data, last, expected = plain(run.train), run.network(), []
    goal = max(milestone, run.train_scores.losses.mean().item())
    total = sum(layer.weight.numel() for layer in last.layers)
    while len(expected) < 8 and [point["reached"] for point in expected[-2:]] != [0, 0]:
        count = round(total * (1 - 0.6 ** (len(expected) + 1)))
        network = run.network("initial")
        optimizer = torch.optim.Adam(network.parameters(), 0.02)
        list(epochs_by_a_loop(network, optimizer, config, *data, [0] * k))
        scores = {(new, "weight"): old.weight.detach() for new, old in zip(network.layers, last.layers, strict=True)}
        prune.global_unstructured(list(scores), prune.L1Unstructured, scores, amount=count)
        losses = epochs_by_a_loop(network, optimizer, config, *data, [0] * (epochs - k), first=k + 1)
        expected.append({"sparsity": count / total, "reached": any(loss <= goal for loss in losses)})
        last = network
    row = measured("ticket_sparsity", run, retraining_epoch=k)
    assert json.loads(row["curve"]) == expected
    assert row["value"] == max(point["sparsity"] for point in expected if point["reached"]) > 0


def sparse_teacher():
    """Each of 10 targets depends on 4 of the 64 inputs."""
    inputs = torch.randn(300, 1, 8, 8, generator=generator(0))
    targets = inputs.flatten(1)[:, 12:52].view(300, 10, 4) @ torch.tensor([1.0, -2.0, 1.5, -1.0])
    return Examples(inputs, targets, task=Task(mse, has_classes=False))


def test_the_ticket_of_a_sparse_teacher_is_the_teacher():
    config = own(
        small(loss="mse", lr=0.5, milestone=1e-4),
        model=lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 10, bias=False)),
    )
    examples = sparse_teacher()
    run = finished(trained(config, 10, examples), examples, examples)
    assert value("ticket_sparsity", run, ticket_share=0.5) == 60 / 64
    assert value("ticket_sparsity", run, ticket_share=0.5, ticket_milestone=2.5) == 62 / 64  # 1² + 1² is left over
    assert "needs classes" in measured("disagreement", run)["reason"]


@pytest.mark.parametrize("name", EVERY)
def test_there_must_be_an_epoch_to_train(name):
    assert "has not got past" in measured(name, run_after(small("mlp"), 2), retraining_epoch=2)["reason"]


@pytest.mark.parametrize("name", EVERY)
def test_an_odd_network_is_refused_before_any_training(name):
    network = built(ON_THE_BATCH["centred"])
    run = TrainedRun(lambda _: copy.deepcopy(network), *digits(), retrain=lambda _: pytest.fail("it trained"))
    assert "depends on its batch" in measured(name, run)["reason"]


def test_a_twin_that_diverges_is_null():
    trainer = trained(small("mlp"), 3, digits()[0])
    trainer.config = replace(trainer.config, lr=1e12)
    for name in ("instability", "disagreement"):
        assert "diverged when it was trained again" in measured(name, finished(trainer, *digits()))["reason"]


@pytest.mark.parametrize("name", EVERY)
def test_an_imported_run_is_null(name):
    settings = {"dataset": "digits", "model": "mlp", "loss": "cross_entropy", "seed": 0}
    weights = build_network(config_of(settings), CPU).state_dict()
    run = imported_run(
        settings, lambda _: weights, True, SimpleNamespace(train=digits()[0], test=digits()[1], info=None)
    )
    assert "an imported run cannot" in measured(name, run)["reason"]
