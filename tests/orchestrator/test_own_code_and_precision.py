"""What a user's code does to torch's switches reaches neither training nor the measures."""

import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.config import Options
from gensweep.worker.precision import switches, use_repeatable_float32
from gensweep.worker.run import execute
from gensweep.worker.store import Store
from gensweep.worker.training.steps import Steps

FLOAT32, TF32 = ["ieee"] * 6, ["tf32"] * 3 + ["ieee"] * 3
PARTS = """\
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

{imported}


class Network(nn.Linear):
    def forward(self, x):
        {forward}
        return F.linear(x.flatten(1), self.weight)


def network():
    {model}
    return Network(4, 3, bias=False)


def images():
    {dataset}
    pixels = np.random.randint(256, size=(12, 2, 2), dtype=np.uint8)
    return pixels, np.arange(12) % 3, pixels, np.arange(12) % 3


def descent(weights, lr):
    {optimizer}
    return torch.optim.SGD(weights, lr)


def first(run):
    {measure}
    return 1.0


def precision(run, times=1):
    return times * (torch.ones(2, 2) @ torch.ones(2, 2)).sum()
"""
PLACES = ["imported", "model", "forward", "dataset", "optimizer", "measure"]
WAYS = [
    "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = True",
    "torch.set_float32_matmul_precision('medium')",
    "torch.backends.cudnn.conv.fp32_precision = torch.backends.cuda.matmul.fp32_precision = 'tf32'",
]
SWEEP = """\
base:
  dataset: parts.py:images
  model: parts.py:network
  optimizer: parts.py:descent
  max_epochs: 2
  noise_draws: 2
  measures: [parts.py:first, parts.py:precision, value_sensitivity, final_grad_variance]
"""


class Products(TorchDispatchMode):
    """Notes the switches at each matrix product of a batch, apart for training steps."""

    def __init__(self):
        super().__init__()
        self.training, self.elsewhere, self.is_training = [], [], False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        is_trial = function is torch.ops.aten.mm.default and args[0].shape == (2, 4) and bool((args[0] == 1).all())
        if function in (torch.ops.aten.mm.default, torch.ops.aten.bmm.default) and not is_trial:
            (self.training if self.is_training else self.elsewhere).append(switches())
        return function(*args, **kwargs or {})


@pytest.fixture
def run_with(tmp_path, monkeypatch):
    products, step = Products(), Steps.step

    def watched_step(*arguments):
        products.is_training = True
        step(*arguments)
        products.is_training = False

    def run(changes=(), **code):
        (tmp_path / "parts.py").write_text(PARTS.format(**dict.fromkeys(PLACES, "pass") | code))
        (tmp_path / "sweep.yaml").write_text(SWEEP)
        sweep = load_sweep(str(tmp_path / "sweep.yaml"), changes)
        Store(str(tmp_path / "store")).create()
        with products:
            execute(sweep.runs[0], Options(str(tmp_path / "store"), "test", plugins=sweep.plugins))
        return products

    monkeypatch.setattr(Steps, "step", watched_step)
    yield run
    use_repeatable_float32()


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS, ids=["allow_tf32", "matmul_precision", "fp32_precision"])
@pytest.mark.parametrize("place", PLACES)
def test_tf32_that_a_users_code_turns_on_is_used_nowhere(run_with, place, way):
    products = run_with(**{place: way})
    assert len(products.training) >= 4 and len(products.elsewhere) >= 4
    assert all(seen == FLOAT32 for seen in products.training + products.elsewhere)


@pytest.mark.parametrize("forward", ["pass", WAYS[0]])
def test_tf32_is_on_for_both_passes_of_a_step_and_for_nothing_else(run_with, tmp_path, forward):
    products = run_with(["precision=tf32"], forward=forward)
    assert products.training == [TF32] * 4 and all(seen == FLOAT32 for seen in products.elsewhere)
    assert "it trains in float32, because its device has no TF32" in pd.read_parquet(tmp_path / "store/runs").note[0]


def test_a_users_measure_can_be_named_precision_and_have_settings(run_with, tmp_path):
    run_with(["precision=bf16", "precision.times=3"])
    assert pd.read_parquet(tmp_path / "store/measures").set_index("measure").value["precision"] == 24
