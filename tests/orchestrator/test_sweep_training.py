"""Losses, objectives, schedules and seeds in a sweep file, beside what the first release's sweeps could already say."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.nn import functional as F

from gensweep.errors import InputError
from gensweep.orchestrator.sweep import load_sweep, select
from gensweep.orchestrator.sweep.grid import measure_requests
from gensweep.orchestrator.sweep.loading import measure_grid
from gensweep.orchestrator.sweep.settings import read_measure
from gensweep.worker.config import RunConfig
from gensweep.worker.run_loss import loss_of
from gensweep.worker.training.schedule import share_of_lr
from scripts.benchmark.time_left.recordings import MINIATURE

ROOT = Path(__file__).parents[2]
MANUAL = re.search(r"```python\n(.*?)```", (ROOT / "docs/sweeps.md").read_text(encoding="utf-8"), re.DOTALL)[1]
OLDER = """\
from torch import nn


def net(bias=False):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10, bias=bias))


def loss(run, scale=1):
    return scale


def objective(run, scale=1):
    return scale


def bias(run, scale=1):
    return scale


def late(epoch):
    return 1 - epoch / 300
"""


@pytest.fixture
def sweep(tmp_path):
    def load(text):
        for name, content in {"own.py": MANUAL, "older.py": OLDER, "s.yaml": text}.items():
            (tmp_path / name).write_text(content)
        return load_sweep(str(tmp_path / "s.yaml"))

    return load


def ids(sweep):
    return [run.run_id for run in sweep.runs]


@pytest.mark.parametrize(
    ("name", "digest"),
    {
        "confusion": "048d9212628ac59a",
        "hidden-units": "932a09ccdfe01c23",
        "random-labels": "c6000a9f93872982",
        "thesis": "fc98b06c614526d1",
    }.items(),
)
def test_the_built_in_sweeps_have_the_run_ids_that_the_first_release_gave_them(name, digest):
    as_it_was = ["bias=false", "input_scale=1"] if name == "thesis" else []
    assert hashlib.sha256(" ".join(ids(load_sweep(name, as_it_was))).encode()).hexdigest()[:16] == digest


def test_the_demos_six_groups_are_runs_of_the_first_releases_demo():
    first = load_sweep(str(MINIATURE))
    assert hashlib.sha256(" ".join(ids(first)).encode()).hexdigest()[:16] == "c15350cbdda6ee26"
    kept = {(run.group, run.run_id) for run in load_sweep("demo").runs if run.group != "noisy_labels"}
    assert kept < {(run.group, run.run_id) for run in first.runs}
    assert {group for group, _ in kept} == {run.group for run in first.runs}


def test_defaults_and_seeds_that_repeat_the_seed_make_no_new_run(sweep):
    spelt = "loss: cross_entropy, objective: null, label_smoothing: 0, warmup_epochs: 0, bias: false, sam_rho: 0.3"
    spelt += ", input_scale: 1"
    plain = ids(sweep("base: {seed: 3, train_size: 50}"))
    assert ids(sweep(f"base: {{seed: 3, train_size: 50, data_seed: 3, order_seed: 3, {spelt}}}")) == plain
    assert ids(sweep("base: {data_seed: 1}")) == [RunConfig().run_id]


def test_seeds_can_be_grid_keys_but_are_never_axes(sweep):
    made = sweep("base: {train_size: 50}\ngrid: {data_seed: [0, 1], order_seed: [0, 1], lr: [0.1]}\nseeds: [0, 1]")
    assert made.axes == {"all": ["lr"]} and len(set(ids(made))) == 8
    assert [RunConfig.from_settings(run.config.settings()).run_id for run in made.runs] == ids(made)
    assert [run.config.seed for run in select(made, ["data_seed=1", "order_seed=0"])] == [0, 1]


def test_the_new_plugins_have_settings_and_digests(sweep, tmp_path):
    text = "base: {loss: own.py:focal, objective: own.py:mixup, schedule: own.py:halving}\n"
    made = sweep(text + "grid: {loss.gamma: [0, 2], objective.alpha: [1, 2], schedule.every: [2, 10]}")
    assert len(set(ids(made))) == 8 and set(ids(sweep(text))) < set(ids(made))
    assert sorted(plugin.slot for plugin in made.plugins) == ["loss", "objective", "schedule"]
    config, outputs, targets = made.runs[0].config, torch.randn(5, 3), torch.randint(3, (5,))
    torch.testing.assert_close(loss_of(config)(outputs, targets), F.cross_entropy(outputs, targets, reduction="none"))
    assert [share_of_lr(config, epoch) for epoch in (1, 2, 3, 5)] == [1, 1, 0.5, 0.25]
    (tmp_path / "own.py").write_text(MANUAL.replace("0.5 **", "0.25 **"))
    assert set(ids(load_sweep(str(tmp_path / "s.yaml")))).isdisjoint(ids(made))


@pytest.mark.parametrize("name", ["loss", "objective", "bias"])
def test_a_measure_may_have_the_name_of_a_later_setting(name, sweep, tmp_path):
    made = sweep(f"base: {{measures: [older.py:{name}]}}\ngrid: {{{name}.scale: [2, 3]}}")
    assert ids(made) == [RunConfig().run_id]
    assert [json.loads(request.settings)["scale"] for request in made.runs[0].measures] == [2, 3]
    assert select(made, [f"{name}.scale=3"]) == made.runs
    later = measure_grid((read_measure(f"older.py:{name}", tmp_path),), [f"{name}.scale=2"])
    assert measure_requests(later) == made.runs[0].measures[:1]


def test_a_networks_own_argument_bias_stays_its_own(sweep):
    made = sweep("base: {model: older.py:net}\ngrid: {model.bias: [false, true]}")
    assert [run.config.arguments("model")["bias"] for run in made.runs] == [False, True]
    assert all("bias" not in run.config.settings() for run in made.runs)


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("model: older.py:net, bias: true", "older.py:net would ignore it.*`model.bias`"),
        ("loss: mse, label_smoothing: 0.1", "is for cross_entropy, and the loss is mse"),
        ("loss: own.py:focal, label_smoothing: 0.1", "and the loss is own.py:focal"),
        ("objective: own.py:mixup, label_smoothing: 0.1", "would ignore `label_smoothing`"),
        ("objective: own.py:mixup, views: 2", "would ignore `views`"),
        ("objective: mixup", "it should be null, or your own as file.py:function"),
        ("objective: older.py:loss", "no third argument for the targets"),
        ("loss: older.py:late", "no second argument for the targets"),
        ("loss: own.py:focal, loss.gama: 1", "did you mean 'loss.gamma'"),
        ("loss.gamma: 1", "there is no key 'loss.gamma'"),
        ("loss: own.py:focal, measures: [older.py:loss]", "would share its keys"),
        ("schedule: older.py:late", "for epoch 301 of 400"),
    ],
)
def test_what_cannot_work_is_refused_with_the_sweep(sweep, base, message):
    with pytest.raises(InputError, match=message):
        sweep(f"base: {{{base}}}")


@pytest.mark.slow
def test_measuring_later_needs_the_loss_but_not_the_objective_or_schedule(lab):
    for name in ("losses", "steps"):
        (lab.folder / f"{name}.py").write_text(MANUAL)
    (lab.folder / "tiny.yaml").write_text(
        "base: {dataset: digits, train_size: 64, model: shallow, max_epochs: 2, measures: [sotl], "
        "loss: losses.py:focal, objective: steps.py:mixup, schedule: steps.py:halving}"
    )
    lab.run("train", "tiny.yaml")
    (lab.folder / "steps.py").unlink()
    measure = ("measure", lab.store, "final_grad_variance", "--no-ray")
    assert "'losses.py' with --code" in lab.run(*measure, status=2)
    lab.run(*measure, "--code", "losses.py")
    assert pd.read_parquet(lab.store / "measures").value.notna().tolist() == [True, True]
    (row,) = lab.status()
    assert (row["loss"], row["loss_function"]) == (pd.read_parquet(lab.store / "runs").train_loss[0], "losses.py:focal")


@pytest.mark.slow
def test_the_example_compares_sam_with_sgd(lab):
    shutil.copytree(ROOT / "examples/sam", lab.folder / "examples/sam")
    lab.run("train", "examples/sam/sweep.yaml")
    report = lab.folder / "runs/sam/report"
    runs, ranked = pd.read_csv(report / "runs.csv"), pd.read_csv(report / "statistics.csv")
    assert len(runs) == 24 and (runs.state == "converged").all() and (runs.test_accuracy > 0.85).all()
    paired = runs.pivot(index=["lr", "width", "seed"], columns="group", values="sotl")
    assert (paired.sam != paired.sgd).all()
    assert set(ranked.group) == {"sam", "sgd"} and ranked.tau_gap.notna().all()
    assert "epsilon_sharpness" in (report / "report.html").read_text()
