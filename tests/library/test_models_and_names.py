import copy
import random
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader, TensorDataset

import gensweep
from gensweep.worker.measures import MEASURES, TrainedRun
from gensweep.worker.precision import keeping_switches, switches
from tests.library.plain import by_a_loop
from tests.library.samples import COUNT, assert_as_a_loop, features, mlp, seeded, values  # noqa: F401
from tests.worker.samples import FEW, WITHOUT_RETRAINING, digits, finished, fitted, measured, same


def convolutional():
    layers = [
        nn.Conv2d(2, 3, 3),
        nn.BatchNorm2d(3),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(12, 3),
    ]
    return nn.Sequential(*layers), (torch.randn(COUNT, 2, 4, 4), torch.arange(COUNT) % 3)


def test_the_model_its_data_and_the_process_are_left_as_they_were():
    def spoil(run):
        run.network()[0].weight.data.zero_()
        next(run.batches())[0].zero_()
        return torch.rand(()) + random.random() + np.random.random()

    def everything():
        modes = [layer.training for layer in model.modules()]
        weights = [(weight.grad, weight.requires_grad, weight.stride()) for weight in model.parameters()]
        generators = torch.get_rng_state(), random.getstate()[1], np.random.get_state()[1:3]
        return copy.deepcopy([model.state_dict(), modes, weights, data, generators, torch.backends.cudnn.benchmark])

    model, data = convolutional()
    model(data[0]).sum().backward()
    model[1].eval().weight.requires_grad_(False)
    with keeping_switches():
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
        before, arithmetic = everything(), switches()
        gensweep.measure(model, data, [spoil, "all"], data, initial=copy.deepcopy(model), **FEW)
        same(everything(), before)
        assert switches() == arithmetic and torch.get_float32_matmul_precision() == "high"


def test_tf32_that_was_chosen_by_torchs_newer_switch_is_put_back():
    with keeping_switches():
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        before = switches()
        assert values(mlp(), features(), lambda run: "tf32" in switches()) == {"<lambda>": 0}
        assert switches() == before


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")])
def test_the_callers_mode_changes_nothing(mode):
    model, data = mlp(), features()
    expected = by_a_loop(model, *data)
    with mode():
        assert values(model, (data[0] + 0, data[1] + 0), list(expected)) == pytest.approx(expected, rel=1e-4)


WRAPPED = {
    "frozen": lambda model: model.requires_grad_(False),
    "DataParallel": nn.DataParallel,
    "compiled": partial(torch.compile, backend="eager"),
    "scripted": torch.jit.script,
    "channels last": lambda model: model.to(memory_format=torch.channels_last),
    "float64": nn.Module.double,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", WRAPPED)
def test_a_model_in_another_form_has_the_same_values(kind):
    model, data = convolutional()
    expected = by_a_loop(model, *data)
    table = gensweep.measure(
        WRAPPED[kind](copy.deepcopy(model)), data, "all", data, initial=copy.deepcopy(model), **FEW
    )
    assert table.value[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    assert table.value["distance_from_init"] == 0 and not table.reason.dropna().str.contains("raised").any()


def test_a_model_in_half_precision_is_measured_in_float32():
    model, data = mlp().bfloat16(), features()
    expected = by_a_loop(copy.deepcopy(model).float(), *data)
    assert values(model, data, list(expected)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_deepcopy_refuses_for_its_weight_norm():
    model, data = mlp(), features()
    nn.utils.weight_norm(model[0])
    found = values(model, data, ["margin", "final_grad_variance", "fisher_rao_norm"])
    model[0].weight = model[0].weight.detach()
    assert found == pytest.approx(by_a_loop(model, *data), rel=1e-4)


def test_a_built_in_network_has_the_values_of_its_sweep():
    (train, test), trainer = digits(), fitted("mlp")
    data = [examples.plain_batch(torch.arange(40)) for examples in (train, test)]
    known = {"initial": trainer.weights["initial"], "losses": trainer.losses, "batch_size": 16}
    names = [name for name in WITHOUT_RETRAINING if name != "initial_grad_variance"]
    run = finished(trainer, train, test)
    expected = {name: measured(name, run, **FEW)["value"] for name in names}
    assert values(trainer.network, data[0], names, test=data[1], **known, **FEW) == pytest.approx(expected, rel=1e-4)


def test_a_measure_that_lacks_something_says_what_to_pass():
    wanted = {
        "sotl": "`losses`",
        "distance_from_init": "`initial`",
        "sign_stiffness_train_test": "`test`",
        "implicit_regulariser": "`batch_size`",
        "initial_grad_variance": "epoch1",
    }
    table = gensweep.measure(mlp(), features(), [*wanted, "sign_stiffness_train_train"])
    assert list(table.columns) == ["value", "standard_error", "reason", "seconds"]
    assert all(words in table.reason[name] for name, words in wanted.items())
    assert table.value.isna().tolist() == [True] * 5 + [False]


def test_first_weights_and_losses():
    model, first = mlp(), mlp()
    distance = (parameters_to_vector(model.parameters()) - parameters_to_vector(first.parameters())).norm().item()
    for initial in (first, first.state_dict(), nn.DataParallel(first).state_dict()):
        known = {"initial": initial, "losses": torch.tensor([3.0, 1.0]), "ema_gamma": 0.5}
        found = values(model, features(), ["distance_from_init", "tse_ema"], **known)
        assert found == pytest.approx({"distance_from_init": distance, "tse_ema": 1.75})


def test_a_users_measure_gets_the_object_that_built_in_ones_get():
    def norm(run, p=2):
        assert type(run) is TrainedRun and MEASURES["margin"].function(run) == pytest.approx(margin)
        return parameters_to_vector(run.network().parameters()).norm(p), 0.5

    model, data = convolutional()
    margin, expected = by_a_loop(model, *data)["margin"], parameters_to_vector(model.parameters()).abs().sum().item()
    row = gensweep.measure(model.to(memory_format=torch.channels_last), data, norm, p=1).loc["norm"]
    assert (row.value, row.standard_error) == pytest.approx((expected, 0.5))


def test_a_measure_that_raises_is_null_and_the_others_are_kept():
    def broken(run):
        raise KeyError("a mistake")

    def undefined(run):
        raise gensweep.Undefined("not here")

    with pytest.warns(UserWarning, match="broken is null.*KeyError.*test_models_and_names.py, line") as caught:
        table = gensweep.measure(mlp(), features(), [broken, undefined, "parameters"])
    assert table.value["parameters"] == 67 and table.reason["undefined"] == "not here"
    assert [warning.filename for warning in caught] == [__file__] and table.attrs["notes"] == [str(caught[0].message)]


def patched():
    model = mlp()
    forward = model[0].forward
    model[0].forward = lambda inputs: 2 * forward(inputs)
    return model


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"names": "margins"}, "did you mean margin"),
        ({"names": []}, "No measure is named"),
        ({"names": [3]}, "holds a int"),
        ({"names": [lambda run: 1, lambda run: 2]}, "Two measures are called"),
        ({"names": lambda model, data: 1}, "cannot be called as a measure"),
        ({"noise_draw": 3}, "did you mean noise_draws"),
        ({"noise_draws": 2.5}, "whole number at least 2 and at most 100,000"),
        ({"sharpness_sigma": 0}, "a number over 0"),
        ({"pac_bayes_target": "fall"}, "'rise' or 'absolute'"),
        ({"seed": -1}, "seed is -1"),
        ({"losses": [[1, 2]]}, "one number an epoch"),
        ({"losses": pd.DataFrame([2.0, 1.0])}, "one number an epoch"),
        ({"model": (used := mlp()), "initial": used.state_dict()}, "the model's own tensors"),
        ({"model": patched()}, "still uses the original's 0.weight"),
        ({"model": nn.Sequential(mlp(), nn.Softmax(1))}, "take off its last softmax"),
        ({"initial": "first.pt"}, "a state dict or a module"),
        ({"initial": mlp(2)}, r"`initial` does not fit.*3.weight \(\(2, 8\), not \(3, 8\)\)"),
        ({"initial": mlp(bias=False)}, "it lacks 0.bias, 3.bias"),
        ({"model": mlp().state_dict()}, "give an nn.Module"),
        ({"model": nn.LSTM(4, 3)}, "returns tuple"),
    ],
)
def test_an_argument_that_cannot_be_used_is_refused(arguments, words):
    with pytest.raises(gensweep.InputError, match=words):
        gensweep.measure(**{"model": mlp(), "train": features(), "names": "margin"} | arguments)


def test_the_manuals_measure_runs():
    page = (Path(__file__).parents[2] / "docs/library.md").read_text()
    model, data = mlp(), features()
    made = {"model": model, "train_loader": DataLoader(TensorDataset(*data), 5)}
    exec(page.split("```python")[3].partition("```")[0], made)
    expected = nn.functional.cross_entropy(model.eval()(data[0]), data[1], reduction="none").quantile(0.9)
    assert made["table"].value["loss_quantile"] == pytest.approx(expected.item())
