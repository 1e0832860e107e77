"""The check before training refuses what would fail in a run, and nothing else."""

import random
from collections import deque
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gensweep.errors import InputError
from gensweep.worker.networks import NETWORKS, count_parameters
from gensweep.worker.training.check import check_runs
from tests.worker import own_optimizers as mine
from tests.worker.own_optimizers import noisy_network, own
from tests.worker.samples import digits, small, trained

BASE = small(train_size=64)


def network_that(act, **changes):
    """A run of a linear network whose logits pass through `act(network, logits)`."""

    class Network(nn.Linear):
        def forward(self, x):
            return act(self, super().forward(x.flatten(1)))

    return own(replace(BASE, **changes), model=lambda: Network(64, 10))


def optimizer_that(act, **changes):
    class Optimizer(mine.Uphill):
        def step(self, closure=None):
            act(self)
            self.descend(None)

    return own(replace(BASE, **changes), optimizer=Optimizer)


def in_groups_of_eight(network, logits):
    return logits.view(-1, 8, 10).flatten(0, 1) if network.training else logits


def in_pairs(network, logits):
    return logits.view(-1, 2, 10).flatten(0, 1)


def squeezing(network, logits):
    return logits.squeeze()


def changed_after_use(network, logits):
    return logits.sigmoid().add_(1)


def on_the_gpu_in_training(network, logits):
    return logits + torch.zeros(()).cuda() if network.training else logits


def tiny():
    images, labels = np.random.randint(256, size=(20, 4, 4), dtype=np.uint8), np.arange(20) % 2
    return images, labels, images, labels


def plain_loss(outputs, targets):
    return F.cross_entropy(outputs, targets, reduction="none")


def plain_objective(network, inputs, targets):
    return F.cross_entropy(network(inputs), targets)


def in_halves(network, inputs, targets):
    first, second = network(inputs).chunk(2)
    return (first.flatten() @ second.flatten()).square()


def errors(outputs, targets):
    return (outputs.argmax(1) != targets).float()


REFUSED = {
    "a loss that raises": (
        own(BASE, loss=lambda outputs, targets: outputs @ targets, objective=plain_objective),
        r"^The loss mine.py:loss fails with the network skipinit, on a batch of 16: .*_check.py, line \d+",
    ),
    "a mean loss": (
        own(BASE, loss=lambda outputs, targets: F.cross_entropy(outputs, targets)),
        "one loss an example.* The loss mine.py:loss was tried",
    ),
    "a loss that broadcasts": (
        own(BASE, loss=lambda outputs, targets: (outputs[:, :1] - targets).square().mean(1)),
        "depends on the others in its batch.* The loss mine.py:loss was tried",
    ),
    "a loss with no gradient": (own(BASE, loss=errors), "^The loss mine.py:loss .* has no gradient"),
    "an objective that raises": (
        own(BASE, loss=plain_loss, objective=lambda network, inputs, targets: 1 / 0, optimizer=mine.rmsprop),
        r"^The objective mine.py:objective raised ZeroDivisionError.*_check.py, line \d+",
    ),
    "an objective on the last batch": (
        own(replace(BASE, train_size=69), objective=in_halves),
        "^The objective .* last batch of 5 that 69",
    ),
    "a network under an objective": (
        own(network_that(changed_after_use), objective=plain_objective),
        "^The network mine.py:model fails in training mode",
    ),
    "a schedule late in a run": (
        own(BASE, schedule=lambda epoch: 1 / (300 - epoch) ** 2),
        "^The schedule mine.py:schedule raised ZeroDivisionError",
    ),
    "backward": (network_that(changed_after_use), "training mode, on a batch of 16: it raised RuntimeError: one of"),
    "no gradient": (network_that(lambda _, logits: logits.detach()), "no gradient"),
    "last batch": (network_that(in_groups_of_eight, train_size=76), r"last batch of 12 .*_check.py, line \d+; choose"),
    "large last batch": (network_that(in_groups_of_eight, train_size=500, batch_size=256), "last batch of 244"),
    "whole data set": (network_that(squeezing, train_size=None, batch_size=37), "last batch of 1 that 1,000"),
    "confusion set": (network_that(squeezing, confusion_size=1), "last batch of 1 that 65"),
    "evaluation": (network_that(in_pairs), "evaluation mode, on a batch of 29 from the 797 test examples"),
    "built-in": (
        own(small("resnet", train_size=17), dataset=tiny),
        r"resnet fails .* last batch of 1 .* in the layer 'blocks.4.norm1' \(BatchNorm2d\)",
    ),
    "second step": (
        optimizer_that(lambda self: 1 / self.state.pop("n") if self.state else self.state.update(n=0)),
        r"optimiser mine.py:optimizer fails in a step on skipinit: it raised ZeroDivisionError.*_check.py, line",
    ),
    "fault with the closure": (
        own(BASE, optimizer=type("Faulty", (mine.BareDecorator,), {"descend": lambda _, c: c and len(c)})),
        "TypeError: object of type 'function' has no len",
    ),
}
ACCEPTED = {
    "a loss with no gradient beside an objective": own(BASE, loss=errors, objective=plain_objective),
    "an objective for even batches": own(BASE, objective=in_halves),
    "a schedule for long runs": own(BASE, schedule=lambda epoch, max_epochs: epoch / (max_epochs - 2)),
    "the built-in methods": own(
        replace(BASE, optimizer="sam", label_smoothing=0.1, warmup_epochs=5, precision="bf16"), model=noisy_network
    ),
    "never a batch of one": network_that(squeezing),
    "one left over in evaluation": network_that(squeezing, train_size=129, batch_size=43),
    "views of a last example": network_that(squeezing, train_size=65, views=2),
    "a multiple of eight": network_that(in_groups_of_eight, train_size=512, batch_size=256),
    "batch norm over pixels": small("resnet", train_size=17),
    "a step that needs the real width": optimizer_that(lambda self: mine.weights_of(self)[0][15], width=8),
    "a state that no checkpoint holds": optimizer_that(lambda self: self.state.update(last=deque())),
    "code for a GPU": network_that(on_the_gpu_in_training),
    **{model: own(replace(BASE, model=model), optimizer=mine.lbfgs) for model in NETWORKS},
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_would_fail_is_refused_with_the_cause(case):
    config, cause = REFUSED[case]
    with pytest.raises(InputError, match=cause):
        check_runs([small(), config], device="cpu")


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_would_train_is_accepted(case):
    check_runs([ACCEPTED[case]])


def test_and_a_network_that_squeezes_does_train_with_one_left_over_in_evaluation():
    config = replace(ACCEPTED["one left over in evaluation"], milestone=100)  # so that every batch is evaluated
    assert trained(config, 1, digits(129)[0]).state == "converged"


def test_each_learning_rate_is_offered_to_the_optimiser():
    def bounded(weights, lr):
        assert lr < 1, "too fast"
        return torch.optim.SGD(weights, lr)

    config = own(BASE, optimizer=bounded)
    check_runs([config, replace(BASE, lr=2)])
    with pytest.raises(InputError, match="too fast"):
        check_runs([config, replace(config, lr=2)])


def test_a_gpu_that_is_here_has_the_last_word(pretend_gpu):
    check_runs([own(BASE, optimizer=lambda weights, lr: torch.optim.SGD(weights, lr * (weights[0].is_cuda or -1)))])
    with pytest.raises(InputError, match="one of the variables"):
        check_runs([network_that(changed_after_use)])


def test_for_a_gpu_elsewhere_only_what_cannot_be_due_to_the_device_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    capturable = own(BASE, optimizer=lambda weights, lr: torch.optim.Adam(weights, lr, capturable=True))
    check_runs([capturable], device="gpu")
    for config, device in ((capturable, "cpu"), (REFUSED["last batch"][0], "gpu")):
        with pytest.raises(InputError):
            check_runs([config], device=device)


def test_it_leaves_the_generators_as_they_were():
    def draws():
        return random.random(), np.random.rand(), torch.rand(()).item()

    def seed():
        random.seed(1), np.random.seed(1), torch.manual_seed(1)

    def drawing_network():
        network = noisy_network()
        network.register_forward_hook(lambda *_: draws() and None)
        return network

    seed()
    check_runs([own(replace(BASE, init="torch"), model=drawing_network, optimizer=mine.SharpnessAware)])
    after = draws()
    seed()
    assert after == draws()


def test_270_runs_cost_no_more_than_one():
    passes = []
    config = network_that(lambda _, logits: passes.append(len(logits)) or logits)
    count_parameters(config)  # which a process does once
    passes.clear()
    check_runs([config])
    for_one = len(passes)
    check_runs(replace(config, lr=0.01 * (1 + rate), seed=seed) for rate in range(9) for seed in range(30))
    assert len(passes) == 2 * for_one


def test_a_train_method_that_returns_nothing_is_named():
    class Network(nn.Flatten):
        def train(self, mode=True):
            super().train(mode)

    with pytest.raises(InputError, match="does not return self"):
        check_runs([own(BASE, model=lambda: Network())])


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_a_scripted_network_is_not_blamed_for_our_hook():
    with pytest.raises(InputError, match="TorchScript; return the plain"):
        check_runs([own(BASE, model=lambda: torch.jit.script(nn.Linear(8, 10)))])
