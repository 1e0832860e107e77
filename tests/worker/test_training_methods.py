"""Losses, objectives, smoothing, warm-up, schedules, SAM, biases and seeds, each against a plain PyTorch loop."""

import copy
import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gensweep.errors import InputError
from gensweep.worker.data.examples import Examples
from gensweep.worker.networks import NETWORKS, build_network, count_parameters
from gensweep.worker.run_loss import loss_of
from gensweep.worker.seeds import derived_seed, seed_process
from gensweep.worker.task import Task, mse
from gensweep.worker.training.fused import can_fuse
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.trainer import Trainer
from tests.worker import own_optimizers as mine
from tests.worker.own_optimizers import own
from tests.worker.samples import CPU, digits, finished, same, small, trained, value
from tests.worker.test_training_own import stored


def focal(outputs, targets, gamma=2.0):
    losses = F.cross_entropy(outputs, targets, reduction="none")
    return (1 - (-losses).exp()) ** gamma * losses


def penalised(network, inputs, targets, loss):
    assert inputs.view(len(inputs), -1).shape[1] == 64
    return loss(network(inputs), targets).mean() + 1e-3 * sum(w.view(-1).abs().sum() for w in network.parameters())


def mixup(network, inputs, targets, loss):
    share, other = np.random.beta(1, 1), torch.randperm(len(targets)).to(targets.device)
    outputs = network(share * inputs + (1 - share) * inputs[other])
    return share * loss(outputs, targets) + (1 - share) * loss(outputs, targets[other])


def noisy_inputs(network, inputs, targets):
    return F.cross_entropy(network(inputs + 0.3 * torch.randn_like(inputs)), targets)


def counting_on_network(network, inputs, targets):
    network.calls = getattr(network, "calls", 0) + 1
    return F.cross_entropy(network(inputs), targets) * min(1, network.calls / 8)


def falling(epoch, max_epochs):
    return 1 - (epoch - 1) / max_epochs


def torch_sgd(weights, lr):
    return torch.optim.SGD(weights, lr, momentum=0.5)


def mlp(**changes):
    return small("mlp", max_epochs=4, milestone=0, **changes)


def examples_for(config, device=CPU):
    return replace(digits(device=device)[0], task=Task(loss_of(config)))


def by_loss(loss):
    return lambda network, inputs, targets: loss(network(inputs), targets).mean()


def given(objective, loss=lambda *pair: F.cross_entropy(*pair, reduction="none")):
    return lambda *batch: objective(*batch, loss).mean()


PLAIN = by_loss(F.cross_entropy)
SMOOTHED = by_loss(nn.CrossEntropyLoss(label_smoothing=0.2))
SAM = {"optimizer": "sam", "momentum": 0.9, "weight_decay": 0.01}
# Each config, with what a plain loop minimises for it.
METHODS = {
    "mse": (mlp(loss="mse"), by_loss(lambda outputs, labels: F.mse_loss(outputs, F.one_hot(labels, 10).double()))),
    "own loss": (own(mlp(), loss=focal), by_loss(focal)),
    "smoothing": (mlp(label_smoothing=0.2), SMOOTHED),
    "penalty": (own(mlp(), objective=penalised, loss=focal), given(penalised, focal)),
    "mixup": (own(mlp(), objective=mixup), given(mixup)),
    "noisy inputs": (own(mlp(), objective=noisy_inputs), noisy_inputs),
    "count on the network": (own(mlp(), objective=counting_on_network), counting_on_network),
    "warm-up": (mlp(warmup_epochs=1.5), PLAIN),
    "warm-up, cosine, adamw": (mlp(warmup_epochs=3, schedule="cosine", optimizer="adamw", weight_decay=0.1), PLAIN),
    "warm-up, own optimiser": (own(mlp(warmup_epochs=1.5), optimizer=torch_sgd), PLAIN),
    "own schedule": (own(mlp(warmup_epochs=2, momentum=0.9), schedule=falling), PLAIN),
    "own everything": (own(mlp(warmup_epochs=2), schedule=falling, optimizer=torch_sgd, objective=mixup), given(mixup)),
    "sam": (mlp(**SAM, label_smoothing=0.2, warmup_epochs=2), SMOOTHED),
    "sam, batch norm": (mlp(**SAM, model="resnet", sam_rho=0.2), PLAIN),
    "sam, dropout": (mlp(**SAM, dropout=0.3), PLAIN),
    "sam, mixup": (own(mlp(**SAM), objective=mixup), given(mixup)),
    "bias": (mlp(bias=True, weight_decay=0.1), PLAIN),
    "bias, momentum": (mlp(bias=True, momentum=0.5), PLAIN),
}
every_method = pytest.mark.parametrize("method", METHODS)


def plain_optimizer(config, weights):
    if config.optimizer == "adamw":
        return torch.optim.AdamW(weights, config.lr, weight_decay=config.weight_decay)
    if config.arguments("optimizer"):
        return torch_sgd(weights, config.lr)
    return torch.optim.SGD(weights, config.lr, config.momentum, weight_decay=config.weight_decay)


def plain_factor(config, step):
    """For a step from 0, with three to an epoch."""
    schedules = {"constant": 1, "cosine": (1 + np.cos(np.pi * (step // 3) / 4)) / 2}
    return schedules.get(config.schedule, 1 - step // 3 / 4) * np.interp(
        step + 1, [0, 3 * config.warmup_epochs], [0, 1]
    )


def plain_step(config, network, objective, *batch):
    """Leaves the gradients. SAM's come from a copy that is moved uphill, under the same draws."""
    draws = np.random.get_state(), torch.get_rng_state()
    network.zero_grad()
    before = objective(network, *batch)
    before.backward()
    if config.optimizer == "sam":
        uphill, norm = copy.deepcopy(network), torch.cat([w.grad.flatten() for w in network.parameters()]).norm()
        for moved, weight in zip(uphill.parameters(), network.parameters(), strict=True):
            moved.data += config.sam_rho * weight.grad / norm
        np.random.set_state(draws[0]), torch.set_rng_state(draws[1])
        gradients = torch.autograd.grad(objective(uphill, *batch), list(uphill.parameters()))
        for weight, gradient in zip(network.parameters(), gradients, strict=True):
            weight.grad = gradient
    return before.item()


@every_method
def test_losses_and_weights_are_those_of_a_plain_loop(method):
    config, objective = METHODS[method]
    examples = examples_for(config)
    examples = replace(examples, inputs=examples.inputs.double())
    steps = Steps(config, build_network(config, CPU).double(), examples)
    plain, images = copy.deepcopy(steps.network), examples.inputs.movedim(3, 1).contiguous()
    optimizer = plain_optimizer(config, list(plain.parameters()))
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: plain_factor(config, step))
    for epoch in (1, 2, 3):
        ours, losses = steps.run_epoch(epoch), []
        seed_process(derived_seed(0, "noise", epoch), CPU)
        for index in steps.order.split(16):
            losses.append(plain_step(config, plain, objective, images[index], examples.targets[index]))
            optimizer.step(), scheduler.step()
        assert ours == pytest.approx(np.mean(losses), rel=1e-9)
    torch.testing.assert_close(steps.network.state_dict(), plain.state_dict(), rtol=0, atol=1e-9)


@every_method
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(method):
    config = METHODS[method][0]
    whole, resumed = trained(config, 3, examples_for(config)), Trainer(config, examples_for(config))
    resumed.resume(stored(trained(config, 1, examples_for(config)).checkpoint()))
    resumed.train_epoch(), resumed.train_epoch()
    assert (resumed.losses, resumed.notes) == (whole.losses, [])
    same(resumed.weights, whole.weights)


EAGER = {
    "mixup": "the network or objective draws on the host",
    "sam, dropout": "second pass must draw again",
    "sam, mixup": "draws on the host",
    "count on the network": "changes a Python number",
    "warm-up, own optimiser": "not built in",
    "own everything": "not built in",
}


@pytest.mark.slow
@every_method
def test_on_a_gpu_a_step_is_captured_where_that_is_right_and_trains_as_eager_steps_do(method, cuda):
    config = METHODS[method][0]
    examples = examples_for(config, cuda)
    trainer, eager = trained(config, 3, examples), Steps(config, build_network(config, cuda), examples)
    if method in EAGER:
        assert EAGER[method] in trainer.why_eager
    else:
        assert trainer.why_eager is None
    assert trainer.losses == pytest.approx([eager.run_epoch(epoch) for epoch in (1, 2, 3)], rel=1e-5)
    torch.testing.assert_close(trainer.network.state_dict(), eager.network.state_dict(), rtol=0, atol=1e-5)


def test_warming_sgld_up_is_giving_it_a_lower_rate():
    warm = small("sgld", warmup_epochs=4, batch_size=40, burn_in_steps=0)
    first, second = (trained(config, 1, digits()[0]) for config in (warm, replace(warm, warmup_epochs=0, lr=0.0025)))
    torch.testing.assert_close(first.weights, second.weights)


def keeping(kind):
    """A count that changes nothing for a thousand steps, so that no comparison of a few can show it."""
    calls, counter, rng = [0], itertools.count(), np.random.default_rng(0)

    def objective(network, inputs, targets):
        if kind == "global":
            mine.calls += 1
        calls[0] += kind == "closure"
        is_late = (kind == "count" and next(counter) > 1000) or (kind == "generator" and rng.random() < 1e-9)
        return F.cross_entropy(network(inputs), targets) * (2 if is_late else 1)

    objective.__module__ = mine.__name__
    return objective


@pytest.mark.parametrize("kind", ["global", "closure", "count", "generator"])
def test_an_objective_that_keeps_state_is_not_captured_and_gets_a_note(kind, cuda, monkeypatch):
    monkeypatch.setattr(mine, "calls", 0, raising=False)
    trainer = trained(own(mlp(), objective=keeping(kind)), 1, digits(device=cuda)[0])
    assert trainer.why_eager.endswith("changes at each step")
    assert ["neither reset for each run" in note for note in trainer.notes] == [True]


def test_a_loss_that_reads_back_to_the_host_takes_eager_steps(cuda):
    config = own(mlp(), loss=lambda outputs, targets: focal(outputs, targets) / (1 + outputs.max().item() ** 2))
    assert "could not be captured" in trained(config, 1, examples_for(config, cuda)).why_eager


@pytest.mark.parametrize("method", ["smoothing", "penalty", "own loss", "mse"])
def test_the_milestone_is_held_against_the_plain_loss(method):
    config = METHODS[method][0]
    examples = examples_for(config)
    outputs = trained(config, 1, examples).network.eval()(examples.inputs.movedim(3, 1))
    plain = {"smoothing": F.cross_entropy, "mse": lambda o, t: F.mse_loss(o, F.one_hot(t, 10).float())}.get(
        method, focal
    )
    loss = plain(outputs, examples.targets).mean().item()
    states = [trained(replace(config, milestone=loss * share), 1, examples).state for share in (1.0001, 0.9999)]
    assert states == ["converged", "running"]


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(7, 8), nn.Linear(8, 5)

    def forward(self, ids, mask):
        return SimpleNamespace(logits=self.head(self.embedding(ids) * mask[..., None]))


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("task", ["tokens", "regression", "objective"])
def test_a_step_takes_a_dict_of_tokens_and_has_its_loss_in_float32(task, precision):
    torch.manual_seed(0)
    inputs, network = {"ids": torch.randint(7, (12, 3)), "mask": torch.rand(12, 3) < 0.8}, Tokens()
    config = own(small(precision=precision, label_smoothing=0.1 * (task == "tokens")), model=Tokens)
    if task == "objective":
        config = own(config, objective=lambda network, inputs, targets, loss: loss(network(**inputs), targets))
    plain = copy.deepcopy(network)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
        logits = plain(**inputs).logits
    if task == "tokens":
        examples = Examples(inputs, torch.randint(5, (12, 3)), task=Task(has_classes=False))
        loss = F.cross_entropy(logits.float().flatten(0, 1), examples.targets.flatten(), label_smoothing=0.1)
    else:
        examples = Examples(inputs, torch.randn(12, 3, 5), task=Task(mse, has_classes=False))
        loss = F.mse_loss(logits.float(), examples.targets)
    loss.backward()
    torch.optim.SGD(plain.parameters(), config.lr).step()
    assert Steps(config, network, examples).run_epoch(1) == pytest.approx(loss.item(), rel=1e-6)
    torch.testing.assert_close(
        network.state_dict(), plain.state_dict(), rtol=0, atol=1e-6 if precision == "float32" else 1e-4
    )


def test_only_a_plain_mlp_under_plain_sgd_takes_the_fused_step():
    def is_fused(config):
        return can_fuse(config, build_network(config, CPU), examples_for(config))

    assert is_fused(mlp()) and is_fused(mlp(model="shallow", weight_decay=0.1, augment=True))
    assert [method for method, (config, _) in METHODS.items() if is_fused(config)] == ["bias"]


def broken(*arguments):
    raise KeyError("typo")


@pytest.mark.parametrize(
    ("slot", "function", "message"),
    [
        ("loss", broken, r"The loss mine.py:loss raised KeyError: 'typo', at .*test_training_methods.py, line \d+;"),
        ("objective", broken, r"The objective mine.py:objective raised KeyError: 'typo', at .*methods.py, line \d+;"),
        ("schedule", broken, r"The schedule mine.py:schedule raised KeyError: 'typo', at .*methods.py, line \d+;"),
        ("loss", F.cross_entropy, "one loss an example"),
        ("loss", lambda outputs, targets: (outputs.argmax(1) != targets).float(), "mine.py:loss has no gradient"),
        ("objective", lambda network, inputs, targets: network(inputs), r"gives a tensor of shape \(16, 10\)"),
        ("objective", lambda network, inputs, targets: network(inputs).sum().item(), "gives float"),
        ("objective", lambda network, inputs, targets: network(inputs).sum().detach(), "has no gradient"),
        *(
            ("schedule", lambda epoch, bad=bad: bad if epoch == 4 else 1, "for epoch 4 of 4; make it return the factor")
            for bad in (-0.1, float("nan"), float("inf"), None, "1", torch.ones(2))
        ),
    ],
)
def test_a_faulty_plugin_is_named_in_the_first_epoch(slot, function, message):
    config = own(mlp(), **{slot: function})
    with pytest.raises(InputError, match=message):
        Steps(config, build_network(config, CPU), examples_for(config)).run_epoch(1)


@pytest.mark.parametrize("init", ["he", "torch"])
@pytest.mark.parametrize("model", NETWORKS)
def test_bias_adds_one_to_every_layer_and_leaves_the_weights(model, init):
    config = small(model=model, init=init, bias=True)
    network, without = build_network(config, CPU), build_network(replace(config, bias=False), CPU)
    same({name: network.state_dict()[name] for name in without.state_dict()}, dict(without.state_dict()))
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    for layer in layers:
        bound = nn.init._calculate_fan_in_and_fan_out(layer.weight)[0] ** -0.5
        assert 0 < layer.bias.abs().max() <= bound if init == "torch" else not layer.bias.any()
    added = count_parameters(config) - count_parameters(replace(config, bias=False))
    assert added == sum(len(layer.weight) for layer in layers)


@pytest.mark.parametrize("model", ["mlp", "resnet"])
def test_gradient_variance_counts_the_biases(model):
    examples = digits()[0]
    trainer = trained(small(model=model, bias=True), 1, examples)
    network, gradients = trainer.network.eval(), []
    for image, label in zip(examples.inputs.movedim(3, 1), examples.targets, strict=True):
        loss = F.cross_entropy(network(image[None]), label[None])
        gradients.append(torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(network.parameters()))]))
    expected = torch.stack(gradients).var(0, correction=0).sum().item()
    assert value("final_grad_variance", finished(trainer, examples, examples)) == pytest.approx(expected, rel=1e-4)


def test_order_seed_gives_all_that_is_drawn_in_training_and_seed_the_initial_weights():
    def losses(config, weights):
        trainer = Trainer(config, digits()[0])
        trainer.network.load_state_dict(weights)
        trainer.train_epoch()
        return trainer.losses

    config = small("sgld", augment=True, dropout=0.2, burn_in_steps=0)
    weights = build_network(config, CPU).state_dict()
    same(build_network(replace(config, order_seed=5), CPU).state_dict(), weights)
    assert losses(replace(config, order_seed=5), weights) == losses(replace(config, seed=5), weights)
    assert losses(replace(config, order_seed=5), weights) != losses(config, weights)
