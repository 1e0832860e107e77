"""Whole runs on a CUDA device, from `execute` to the store: networks, optimisers, checkpoints, a user's parts."""

import shutil
from dataclasses import dataclass, replace
from unittest.mock import patch

import pandas as pd
import pytest
import torch

from gensweep.worker import run as run_module
from gensweep.worker.config import Options, Run
from gensweep.worker.data import loading
from gensweep.worker.measures import MEASURES, MeasureConfig, requests
from gensweep.worker.measures.choosing import request
from gensweep.worker.networks import NETWORKS
from gensweep.worker.plugins import Code, Plugin
from gensweep.worker.precision import EPSILON
from gensweep.worker.training.optimizers import OPTIMIZERS
from gensweep.worker.training.trainer import Trainer
from tests.worker import own_parts
from tests.worker.samples import digits, same, small

pytestmark = pytest.mark.filterwarnings("ignore:Run .* the optimiser is not built in")

PARTS = {
    name: Plugin(f"own_parts.py:{name}", f"digest of {name}", Code(own_parts.__name__, {}))
    for name in ("network", "adam", "lbfgs", "held_out_loss")
}
# An epoch is three full batches and a short one. The schedule and SGLD's burn-in change what a replayed step does.
BASE = small(train_size=56, max_epochs=3, init="he", lr=0.01, schedule="cosine", weight_decay=0.01, burn_in_steps=6)
MLP = replace(BASE, model="mlp", momentum=0.9)


def with_own(config, slot, name):
    return replace(config, **{slot: PARTS[name].name}, own=(*config.own, (f"{slot}.code", PARTS[name].digest)))


BUILT_IN = {name: replace(MLP, optimizer=name) for name in OPTIMIZERS}
OWN_NETWORK = with_own(BASE, "model", "network")
OWN = {"own adam": with_own(MLP, "optimizer", "adam"), "own lbfgs": with_own(OWN_NETWORK, "optimizer", "lbfgs")}
EVERY_OPTIMIZER = BUILT_IN | OWN
PRECISIONS = {name: replace(BASE, precision=name) for name in EPSILON}
PRECISIONS["bf16 with batch norm"] = replace(BASE, model="resnet", precision="bf16")


@dataclass
class Stored:
    row: pd.Series
    losses: list
    weights: dict
    measures: pd.DataFrame

    @property
    def change(self):
        """All that training did to the weights, as one vector."""
        first, last = self.weights["initial"], self.weights["final"]
        return torch.cat([(last[name] - first[name]).flatten() for name in last if last[name].is_floating_point()])


@pytest.fixture
def execute(tmp_path):
    """Carries out a run in the store of the given name, and reads it back."""

    def execute(config, store, measures=()):
        (folder := tmp_path / store).mkdir(exist_ok=True)
        options = Options(str(folder), "launch", patience=0, plugins=tuple(PARTS.values()))
        run_module.execute(Run(config, "all", measures), options)
        row = pd.read_parquet(folder / "runs").iloc[0]
        weights = {file.stem: torch.load(file) for file in (folder / row.weights).glob("*.pt")}
        losses = list(pd.read_parquet(folder / "curves").loss)
        return Stored(row, losses, weights, pd.read_parquet(folder / "measures").set_index("measure"))

    return execute


def hide_the_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loading._on_device.clear()


def assert_alike(first, second, tolerance):
    """By the norm of the change: Adam makes a whole step of a gradient that is only rounding, in a few weights."""
    assert first.losses == pytest.approx(second.losses, rel=tolerance, abs=0)
    assert second.change.any() and (first.change - second.change).norm() <= tolerance * second.change.norm()


GRAPHED = {
    **{name: replace(BASE, model=name, augment=True, views=2, dropout=0.2) for name in NETWORKS},
    **BUILT_IN,
    **PRECISIONS,
    "own network": OWN_NETWORK,
}


@pytest.mark.slow
@pytest.mark.parametrize("case", GRAPHED)
def test_a_run_replays_a_graph_and_ends_as_eager_steps_do(case, cuda, is_real_gpu, execute, monkeypatch):
    graphed = execute(GRAPHED[case], "graphed")
    monkeypatch.setattr("gensweep.worker.training.trainer.use_graph", lambda steps: None)
    eager = execute(GRAPHED[case], "eager")
    assert (graphed.row.step_mode, eager.row.step_mode) == ("cuda_graph", "eager")
    assert graphed.row.device == torch.cuda.get_device_name(cuda)
    assert_alike(graphed, eager, 1e-2 if is_real_gpu else 0)


def test_every_full_batch_is_a_replay(pretend_gpu):
    trainer = Trainer(small(), digits(72, torch.device("cuda"))[0])
    in_the_self_check = pretend_gpu.replays
    trainer.train_epoch()
    assert in_the_self_check > 0 and pretend_gpu.replays - in_the_self_check == 72 // 16


@pytest.mark.slow
@pytest.mark.parametrize("case", EVERY_OPTIMIZER)
def test_an_optimiser_trains_as_on_the_cpu(case, cuda, is_real_gpu, execute, monkeypatch):
    config = replace(EVERY_OPTIMIZER[case], temperature=0)  # SGLD's noise is the device's own
    on_gpu = execute(config, "gpu")
    hide_the_gpu(monkeypatch)
    on_cpu = execute(config, "cpu")
    assert on_gpu.row.step_mode == ("eager" if case in OWN else "cuda_graph")
    assert on_gpu.row.device != on_cpu.row.device == "cpu"
    assert_alike(on_gpu, on_cpu, 1e-2 if is_real_gpu else 1e-4)


def test_bf16_changes_a_graphs_losses_but_only_slightly(cuda, execute):
    exact, rough = (execute(replace(MLP, precision=name), name) for name in ("float32", "bf16"))
    assert rough.losses == pytest.approx(exact.losses, rel=0.02) and rough.losses != exact.losses
    assert {tensor.dtype for tensor in rough.weights["final"].values()} == {torch.float32}


def interrupt(execute, config, store):
    """Leave a checkpoint from after epoch 2."""
    train_epoch = Trainer.train_epoch

    def until_interrupted(trainer):
        if len(trainer.losses) == 2:
            raise InterruptedError
        train_epoch(trainer)

    with patch.object(Trainer, "train_epoch", until_interrupted), pytest.raises(InterruptedError):
        execute(config, store)


def resume(execute, config, store):
    with patch.object(Trainer, "train_epoch", autospec=True, side_effect=Trainer.train_epoch) as train_epoch:
        stored = execute(config, store)
    assert train_epoch.call_count == 1
    return stored


@pytest.mark.slow
@pytest.mark.parametrize("case", EVERY_OPTIMIZER | PRECISIONS)
def test_an_interrupted_run_resumes_bit_for_bit(case, cuda, execute):
    config = replace((EVERY_OPTIMIZER | PRECISIONS)[case], augment=True, dropout=0.2)
    interrupt(execute, config, "broken")
    resumed, unbroken = resume(execute, config, "broken"), execute(config, "unbroken")
    assert resumed.losses == unbroken.losses
    same(resumed.weights, unbroken.weights)


@pytest.mark.slow
@pytest.mark.parametrize("case", EVERY_OPTIMIZER)
def test_a_gpus_checkpoint_resumes_on_the_cpu(case, cuda, is_real_gpu, execute, monkeypatch):
    config = replace(EVERY_OPTIMIZER[case], temperature=0)
    unbroken = execute(config, "unbroken")
    interrupt(execute, config, "broken")
    hide_the_gpu(monkeypatch)
    resumed = resume(execute, config, "broken")
    assert resumed.row.device == "cpu" and resumed.losses[:2] == unbroken.losses[:2]
    assert all(tensor.is_cpu for weights in unbroken.weights.values() for tensor in weights.values())
    assert_alike(resumed, unbroken, 1e-2 if is_real_gpu else 1e-4)


@pytest.mark.slow
def test_a_users_network_and_measure_give_on_a_gpu_what_its_weights_give_on_the_cpu(
    cuda, is_real_gpu, execute, monkeypatch, tmp_path
):
    config = replace(OWN_NETWORK, lr=0.2, max_epochs=12)
    names = tuple(name for name in MEASURES if "noise_draws" not in MEASURES[name].settings)
    built_in = requests(MeasureConfig(names, gradient_examples=20, pair_examples=20))
    measures = (*built_in, request("held_out_loss", {"code": PARTS["held_out_loss"].digest}))
    execute(config, "gpu")
    shutil.copytree(tmp_path / "gpu", tmp_path / "cpu")
    on_gpu = execute(config, "gpu", measures).measures
    hide_the_gpu(monkeypatch)
    on_cpu = execute(config, "cpu", measures).measures
    assert on_cpu.value[["held_out_loss", "final_grad_variance", "log_spectral_capacity"]].notna().all()
    assert on_gpu.reason.equals(on_cpu.reason)
    expected = {name: pytest.approx(x, rel=1e-2 if is_real_gpu else 1e-4) for name, x in on_cpu.value.dropna().items()}
    radius = on_cpu.loc["log_flat_radius"]  # its directions come from the device's own random numbers
    expected["log_flat_radius"] = pytest.approx(radius.value, abs=4 * 2**0.5 * radius.standard_error)
    assert on_gpu.value.dropna().to_dict() == expected
