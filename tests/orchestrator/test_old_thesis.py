"""The `thesis` sweep's `mlp` group has biases and larger inputs, which it did not have in the first release."""

import pandas as pd
import pytest

from gensweep.orchestrator.sweep import load_sweep

SETTINGS = ["dataset=digits", "train_size=64", "width=1", "depth=1", "lr=0.01", "max_epochs=1", "measures=[sotl]"]
SMALL = ["thesis", *(word for setting in SETTINGS for word in ("--set", setting))]
OLD = ["--set", "bias=false", "--set", "input_scale=1"]
NOTICE = "This store has 1 `mlp` run of an earlier thesis sweep"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "launch"])
def test_a_launch_on_an_old_store_says_so_before_it_trains_and_its_advice_resumes(lab, command):
    lab.run("train", *SMALL, *OLD, "--only", "group=mlp")
    lab.hold(0)
    begun = len(lab.epochs_begun())
    launch = lab.start(command, *SMALL, "--only", "group=mlp")
    lab.held(since=begun)
    assert NOTICE in launch.output and f"launch with: {' '.join(OLD)}\n" in launch.output
    lab.release()
    launch.ends()
    assert "1 done, 0 to go" in lab.run("train", *SMALL, *OLD, "--only", "group=mlp", "--dry-run")
    assert len(pd.read_parquet(lab.folder / "runs/thesis/runs")) == 2
    assert NOTICE not in lab.run("train", *SMALL, "--dry-run")  # nothing more would be trained in its place


def test_it_is_said_whichever_group_is_run_and_until_the_new_runs_are_trained(lab):
    assert NOTICE not in lab.run("train", *SMALL, "--dry-run")
    lab.run("train", *SMALL, *OLD, "--only", "group=control")
    assert NOTICE in lab.run("train", *SMALL, "--dry-run")  # though the old run has not begun
    assert NOTICE not in lab.run("train", *SMALL, *OLD, "--only", "group=mlp")
    assert NOTICE in lab.run("train", *SMALL, "--only", "group=control")
    assert NOTICE in lab.run("train", *SMALL, "--dry-run")  # though store.json now lists the new run
    assert NOTICE in lab.run("train", *SMALL, *OLD[:2], "--dry-run")  # half of the advice is not enough


@pytest.mark.parametrize("model", ["vgg", "net.py:net"])
def test_another_network_in_the_thesis_sweep_keeps_its_runs(model, tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text("import torch\n\n\ndef net(width, depth):\n    return torch.nn.Identity()\n")
    monkeypatch.chdir(tmp_path)
    assert load_sweep("thesis", [f"model={model}"]).runs == load_sweep("thesis", [f"model={model}", *OLD[1::2]]).runs
    assert all(run.config.bias for run in load_sweep("thesis", ["model=vgg", "bias=true"]).runs)
