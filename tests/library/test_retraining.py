"""The measures that train again, by the caller's own function."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.optim.optimizer import _global_optimizer_post_hooks
from torch.utils.data import DataLoader, TensorDataset

import gensweep
from tests.library.samples import Reader, features, seeded, texts, values  # noqa: F401


def trainer_on(data, loss=F.cross_entropy, epochs=5, lr=0.3):
    def retrain(network, seed):
        optimizer = torch.optim.SGD(network.parameters(), lr, momentum=0.5, weight_decay=1e-4)
        for _ in range(epochs):
            for inputs, targets in DataLoader(TensorDataset(*data), 10, shuffle=True):
                optimizer.zero_grad()
                loss(network(inputs), targets).backward()
                optimizer.step()

    return retrain


def fit(model, retrain):
    """Trains it, and gives the keywords for measuring it."""
    initial = copy.deepcopy(model.state_dict())
    retrain(model, 0)
    return {"initial": initial, "retrain": retrain}


def classifier():
    return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))


def test_twins_are_two_calls_of_the_function():
    model, train, test, twins = classifier(), features(40), features(100), []
    given = fit(model, retrain := trainer_on(train))
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()

    def keeping(network, seed):
        torch.testing.assert_close(network.state_dict(), given["initial"])
        assert network.training and torch.initial_seed() == seed
        retrain(network, seed)
        twins.append(copy.deepcopy(network))

    found = values(model, train, ["instability", "disagreement"], test=test, **given | {"retrain": keeping})
    assert torch.equal(torch.get_rng_state(), state) and not _global_optimizer_post_hooks
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    first, second = twins
    losses = []
    for share in np.linspace(0, 1, 11):
        weights = {name: (1 - share) * w + share * second.get_parameter(name) for name, w in first.named_parameters()}
        losses.append(F.cross_entropy(torch.func.functional_call(model, weights, train[0]), train[1]).item())
    assert found["instability"] == pytest.approx(max(losses) - (losses[0] + losses[-1]) / 2, abs=1e-6)
    assert found["disagreement"] == (first(test[0]).argmax(1) != second(test[0]).argmax(1)).double().mean() > 0


@pytest.mark.parametrize("loop", ["by hand", "past the module's hooks"])
def test_a_sparse_teacher_is_found_under_the_callers_noisy_updates(loop):
    model, inputs, zeros = nn.Linear(32, 1, bias=False), torch.randn(200, 32), []
    targets = inputs[:, [3, 17]] @ torch.tensor([[1.0], [-2.0]])

    class Noisy(torch.optim.SGD):
        def step(self):
            update(self.param_groups[0]["params"][0])

    @torch.no_grad()
    def update(weight):
        weight += -0.2 * weight.grad + 1e-5 * torch.randn_like(weight)

    def retrain(network, seed):
        optimizer, counts = Noisy(network.parameters()), set()
        for _ in range(60):
            network.zero_grad()
            outputs = network(inputs) if loop == "by hand" else inputs @ network.weight.T
            counts.add(int((network.weight == 0).sum()))
            F.mse_loss(outputs, targets).backward()
            update(network.weight) if loop == "by hand" else optimizer.step()
        zeros.append(counts)

    settings = {"loss": "mse", "ticket_share": 0.5, "ticket_milestone": 0.01, "ticket_rounds": 5}
    assert values(model, (inputs, targets), "ticket_sparsity", **settings, **fit(model, retrain)) == {
        "ticket_sparsity": 30 / 32
    }
    assert zeros == [{0}, {16}, {24}, {28}, {30}, {31}]


def test_keywords_tokens_and_float64():
    model, (inputs, labels) = Reader().double(), texts()

    def retrain(network, seed):
        optimizer = torch.optim.Adam(network.parameters(), 0.1)
        for index in torch.randperm(len(labels)).split(4):
            optimizer.zero_grad()
            logits = network(**{key: part[index] for key, part in inputs.items()}).logits
            F.cross_entropy(logits, labels[index]).backward()
            optimizer.step()

    assert len(values(model, (inputs, labels), "retraining", test=texts(), **fit(model, retrain))) == 3


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"retrain": None}, "as `retrain`"),
        ({"initial": None}, "as `initial`"),
        ({"retraining_epoch": 2}, "pass that epoch's weights as `initial`"),
        ({"retrain": lambda network, seed: None}, "left the weights as they were"),
    ],
)
def test_a_null_says_what_to_pass(changes, reason):
    model, train = classifier(), features()
    table = gensweep.measure(model, train, "retraining", train, **fit(model, trainer_on(train)) | changes)
    assert table.value.isna().all() and table.reason.str.contains(reason, regex=False).tolist() == [True] * 3


def test_a_twin_that_diverges_is_null():
    model, train = classifier(), features()
    given = fit(model, trainer_on(train)) | {"retrain": trainer_on(train, lr=1e20)}
    assert "diverged" in gensweep.measure(model, train, "instability", **given).reason.item()


def test_a_function_that_ignores_the_seed_is_warned_of():
    model, train = classifier(), features()

    def retrain(network, seed):
        torch.manual_seed(0)
        trainer_on(train)(network, seed)

    with pytest.warns(UserWarning, match="same weights"):
        assert values(model, train, "instability", **fit(model, retrain)) == {"instability": 0}


@pytest.mark.parametrize("retrain", [3, lambda network: None])
def test_a_function_that_cannot_be_called_is_refused_at_once(retrain):
    with pytest.raises(gensweep.InputError, match=r"`retrain` cannot be called .*\(network, seed\)"):
        gensweep.measure(classifier(), features(), "margin", retrain=retrain)


def test_the_manuals_loop_runs():
    page, model = (Path(__file__).parents[2] / "docs/library.md").read_text(), classifier()
    train, test = (DataLoader(TensorDataset(*features(20)), 10, shuffle=True) for _ in range(2))
    made = {"gensweep": gensweep, "torch": torch, "model": model, "train_loader": train, "test_loader": test}
    made["initial"] = fit(model, trainer_on(train.dataset.tensors))["initial"]
    exec(page.partition("### Training again")[2].split("```python")[1].partition("```")[0], made)
    assert made["table"].value.notna().tolist() == [True] * 3
