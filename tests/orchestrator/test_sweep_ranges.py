"""A number that torch cannot hold is refused with the sweep, and the extremes that pass can be trained with."""

from typing import get_args

import pytest

from gensweep.errors import InputError
from gensweep.orchestrator.sweep import load_sweep
from gensweep.orchestrator.sweep.settings import SETTINGS
from tests.worker.samples import digits, trained


def of_type(kind):
    return [name for name, field in SETTINGS.items() if kind in (field.type, *get_args(field.type))]


@pytest.mark.parametrize("text", ["1e39", "1" + "0" * 400, "1e-46", "1e-999"])
def test_no_float_setting_takes_what_float32_cannot_hold(text):
    assert {"lr", "temperature", "sharpness_sigma"} < set(of_type(float))
    for name in of_type(float):
        with pytest.raises(InputError, match=f"^--set '{name}="):
            load_sweep("demo", [f"{name}={text}"])


def test_no_whole_setting_takes_what_int64_cannot_hold():
    assert {"batch_size", "train_size", "burn_in_steps"} < set(of_type(int))
    for name in of_type(int):
        with pytest.raises(InputError, match=f"^--set '{name}="):
            load_sweep("demo", [f"{name}={2**63}"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["lr=[0.1,1e39]"], "'1e39' is too large for float32"),
        (["weight_decay=1e-50"], "'1e-50' is too small for float32"),
        (["momentum=0.999999999"], "is 1 in float32"),
        (["lr=1e30", "weight_decay=1e30"], "lr × weight_decay"),
        (["optimizer=torch.optim:Adam", f"optimizer.eps={10**400}"], "too large for a float"),
    ],
)
def test_the_error_gives_the_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        load_sweep("demo", changes)


@pytest.mark.parametrize("optimizer", ["sgd", "sgld", "adam", "adamw"])
@pytest.mark.parametrize(
    "changes",
    [
        ["lr=3.4e38", "weight_decay=1", "temperature=3.4e38", "burn_in_steps=0"],
        ["lr=1", "weight_decay=3.4e38", "milestone=3.4e38"],
        ["lr=1.2e-38", "weight_decay=0e5", f"burn_in_steps={2**63 - 1}", f"batch_size={2**63 - 1}"],
    ],
)
def test_the_extremes_that_pass_take_their_steps(optimizer, changes):
    run = load_sweep("demo", ["model=mlp", "width=1", f"optimizer={optimizer}", *changes]).runs[0]
    assert len(trained(run.config, 1, digits()[0].first(40)).losses) == 1
