import json
import math
import signal
import socket
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import gensweep
from gensweep.orchestrator.jobs.trackers import EXTRAS
from tests.orchestrator.lab import ROOT, is_alive, results, until
from tests.orchestrator.trackers import (
    export_from_mlflow,
    free_port,
    mlflow_runs,
    mlflow_server,
    own_trackers,  # noqa: F401
    reported_taus,
    stored_curves,
    tensorboard_runs,
    wandb_runs,
)

pytestmark = pytest.mark.slow

ALL = ("--log", "mlflow", "--log", "tensorboard", "--log", "wandb")
# A run that two groups share, one that diverges, and names that MLflow refuses.
AWKWARD = """\
name: tiny
base: {dataset: digits, model: mlp, init: he, width: 4, depth: 1, batch_size: 256, milestone: 0, max_epochs: 4,
       measures: [sotl, tse_ema, margin, parameters, own.py:peek], snapshots: [1, 2, loss=2.1], measure_at: snapshots}
grid: {ema_gamma: [0.9, 0.99]}
groups:
  rates: {grid: {lr: [0.01, 0.02, 0.04, 0.08, 1.0e+20]}}
  wide & [é]: {lr: 0.02, grid: {width: [2, 4, 8, 16], seed: [0, 1]}}
"""
OWN_MEASURE = """\
import gensweep

@gensweep.declare(direction="falls", sees_test_set=True)
def peek(run):
    return sum(weight.abs().sum().item() for weight in run.network().parameters())
"""


@pytest.fixture
def awkward(lab):
    (lab.folder / "tiny.yaml").write_text(AWKWARD)
    (lab.folder / "own.py").write_text(OWN_MEASURE)


def as_float32(curve):
    return [(epoch, float(np.float32(loss))) for epoch, loss in curve]


def assert_same_findings(found, expected):
    for table, keys in {"statistics": ["group", "measure"], "trajectories": ["group", "measure", "epoch"]}.items():
        first, second = (getattr(each, table).sort_values(keys, ignore_index=True) for each in (found, expected))
        assert first.tau_gap.notna().any()
        pd.testing.assert_frame_equal(first, second, atol=1e-9)


def test_an_export_from_an_mlflow_server_gives_the_stores_statistics(lab, awkward):
    import mlflow

    port = free_port()
    uri = lab.environment["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    lab.hold(2)
    earlier = lab.start("train", "tiny.yaml", "--set", "max_epochs=3", "--only", "lr=0.01", "--log", "mlflow")
    lab.held()
    earlier.says("Cannot log to mlflow")

    with mlflow_server(lab.folder, port):
        earlier.says("Logging to mlflow works again.")
        lab.release()
        assert "1 of 1 run done" in earlier.ends()
        assert len(mlflow_runs(uri)) == 1
        output = lab.run("launch", "tiny.yaml", "--log", "mlflow")
        assert f"Logging to mlflow: experiment 'tiny' at {uri}." in output and "Not all was sent" not in output
        runs = mlflow_runs(uri)
        lab.start("experiments", "csv", "-x", "1", "-o", "export.csv", program=("-m", "mlflow")).ends()
        mlflow.set_tracking_uri(uri)
        frame = mlflow.search_runs(experiment_names=["tiny"])
        mlflow.set_tracking_uri(None)

    stored, curves = pd.read_parquet(lab.store / "runs").set_index("run_id"), stored_curves(lab.store)
    assert runs.keys() == set(stored.index) and len(runs) == 13
    for run_id, run in runs.items():
        row = stored.loc[run_id]
        assert (float(run.data.params["lr"]), int(run.data.params["width"])) == (row.lr, row.width)
        assert run.info.status == ("FAILED" if row.state == "diverged" else "FINISHED")
        assert ("gap" not in run.data.metrics) if row.state == "diverged" else run.curve == curves[run_id]
    assert [run.data.tags["group"] for run in runs.values()].count("rates, wide & [é]") == 1

    output = lab.run("report", "export.csv")
    assert "Not covered: 1 run of earlier sweeps" in output and "peek [test]" in output
    of_export = reported_taus(lab.folder / "report")
    pd.testing.assert_series_equal(of_export, reported_taus(lab.store / "report"), check_exact=True)
    assert len(of_export) == 12 and ("rates", "tse_ema[ema_gamma=0.9]") in of_export
    wide = stored[(stored.lr == 0.02) & (stored.epochs == 4)]
    margins = pd.read_parquet(lab.store / "measures").query("measure == 'margin'").set_index("run_id").value
    assert of_export["wide & [é]", "margin"] == pytest.approx(kendalltau(margins[wide.index], wide.gap).statistic)

    expected = gensweep.evaluate(gensweep.load(lab.store))
    frame.to_csv(lab.folder / "frame.csv")
    assert_same_findings(gensweep.evaluate(frame), expected)
    assert_same_findings(gensweep.evaluate(gensweep.load(lab.folder / "frame.csv")), expected)


def test_shards_that_run_at_once_log_one_sweep(lab, awkward):
    """The third has every run, and none finds a database when it starts."""
    lab.hold(1)
    shards = [lab.start("train", "tiny.yaml", "--shard", part, "--log", "mlflow") for part in ("0/2", "1/2", "0/1")]
    for shard in shards:
        shard.says("Logging to mlflow")
    lab.release()
    assert not any("Not all was sent" in shard.ends() for shard in shards)
    assert mlflow_runs(f"sqlite:///{lab.folder}/mlflow.db").keys() == stored_curves(lab.store).keys()
    exported = gensweep.load(export_from_mlflow(lab.folder, "tiny"))
    for options in ({}, {"group": "model"}):
        assert_same_findings(*(gensweep.evaluate(runs, **options) for runs in (exported, gensweep.load(lab.store))))


def test_a_killed_run_continues_its_curve_in_every_tracker(lab, unbroken):
    (lab.cues / "outside").touch()
    lab.environment = {name: value for name, value in lab.environment.items() if "TELEMETRY" not in name}
    uri, boards = f"sqlite:///{lab.folder}/mlflow.db", lab.store / "tensorboard"
    lab.hold(5)
    command = lab.start("train", "tiny.yaml", "--checkpoint-every", "0", *ALL)
    run_id = lab.held()[0]["run_id"]
    command.says("Logging to mlflow")
    until(lambda: any(len(run.curve) == 5 for run in mlflow_runs(uri).values()))
    until(lambda: len(tensorboard_runs(boards).get(run_id, {}).get("train/loss", [])) == 5)
    (live,) = mlflow_runs(uri).values()
    assert (live.info.status, live.data.params["optimizer"]) == ("RUNNING", "sgld")
    followers = command.descendants()
    command.process.kill()
    until(lambda: not any(map(is_alive, followers)))

    lab.release()
    (scratch := lab.folder / "scratch").mkdir()
    lab.environment["TMPDIR"] = str(scratch)
    assert "Not all was sent" not in lab.run("train", "tiny.yaml", *ALL)
    assert not list(scratch.rglob("*wandb*"))
    assert results(lab.store) == unbroken
    curves, values = stored_curves(lab.store), pd.read_parquet(lab.store / "measures").dropna(subset="value")
    in_mlflow, in_board, in_wandb = mlflow_runs(uri), tensorboard_runs(boards), wandb_runs(lab.folder / "wandb")
    assert in_mlflow[run_id].info.run_id == live.info.run_id
    assert {name: run.curve for name, run in in_mlflow.items()} == curves
    assert {name: run["curve"] for name, run in in_wandb.items()} == curves
    assert {name: run["train/loss"] for name, run in in_board.items()} == {n: as_float32(c) for n, c in curves.items()}
    for row in values.itertuples():
        name = f"measures/{row.measure}"
        assert in_mlflow[row.run_id].data.metrics[name] == in_wandb[row.run_id]["summary"][name] == row.value
        assert in_board[row.run_id][name] == as_float32([(12, row.value)])
    assert sorted(run["config"]["lr"] for run in in_wandb.values()) == [0.01, 0.02, 0.04]
    assert not (lab.cues / "outside").read_text()


def test_the_trackers_follow_what_the_store_takes_back(finished):
    lab, uri = finished, f"sqlite:///{finished.folder}/mlflow.db"
    lab.run("train", "tiny.yaml", *ALL)
    before, folders = mlflow_runs(uri), set((lab.folder / "wandb").glob("offline-run-*"))
    lab.run("train", "tiny.yaml", *ALL)
    assert set((lab.folder / "wandb").glob("offline-run-*")) == folders and len(folders) == 3
    assert len(list(lab.store.glob("tensorboard/*/events.*"))) == 3

    # As if one run had been trained anew on another device.
    changed, *kept = sorted(before)
    curve = pd.read_parquet(lab.store / f"curves/{changed}.parquet")
    curve.assign(loss=curve.loss + 1).to_parquet(lab.store / f"curves/{changed}.parquet")
    lab.run("measure", lab.store, "sotl", "--drop")
    lab.run("measure", lab.store, "tse_ema", "--set", "ema_gamma=0.5", "--no-ray", *ALL)

    curves, in_mlflow = stored_curves(lab.store), mlflow_runs(uri)
    in_board, in_wandb = tensorboard_runs(lab.store / "tensorboard"), wandb_runs(lab.folder / "wandb")
    assert [in_mlflow[name].info.run_id for name in kept] == [before[name].info.run_id for name in kept]
    for run_id, curve in curves.items():
        assert in_mlflow[run_id].curve == in_wandb[run_id]["curve"] == curve
        assert in_board[run_id]["train/loss"] == as_float32(curve)
        metrics = {name for name, value in in_mlflow[run_id].data.metrics.items() if not math.isnan(value)}
        assert "measures/tse_ema with ema_gamma:0.5" in metrics and "measures/sotl" in before[run_id].data.metrics
        for names in (in_board[run_id], in_wandb[run_id]["summary"]):
            assert "measures/tse_ema[ema_gamma=0.5]" in names
        assert not {"measures/sotl", "measures/tse_ema"} & {*metrics, *in_board[run_id], *in_wandb[run_id]["summary"]}


def test_a_second_setting_for_some_runs_renames_the_column_of_all_in_an_export(finished):
    finished.run("train", "tiny.yaml", "--log", "mlflow")
    second = ("tse_ema", "--set", "ema_gamma=0.5", "--only", "lr=0.01,0.02")
    finished.run("measure", finished.store, *second, "--no-ray", "--log", "mlflow")
    finished.run("report", export_from_mlflow(finished.folder, "tiny"))
    of_export, of_store = (reported_taus(folder / "report") for folder in (finished.folder, finished.store))
    assert ("all", "tse_ema[ema_gamma=0.95]") in of_store
    pd.testing.assert_series_equal(of_export, of_store, check_exact=True)


@pytest.fixture
def silent_server(lab):
    """It takes requests, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        lab.environment["MLFLOW_TRACKING_URI"] = f"http://me:secret@127.0.0.1:{listener.getsockname()[1]}"
        lab.environment["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "100000"
        yield listener


def test_a_tracker_that_hangs_holds_up_neither_a_stop_nor_the_end(lab, silent_server, unbroken):
    lab.hold(3)
    command = lab.start("train", "tiny.yaml", "--log", "mlflow")
    lab.held()
    silent_server.settimeout(180)
    with silent_server.accept()[0]:
        followers = command.descendants()
        command.process.send_signal(signal.SIGTERM)
        assert "has not answered" not in command.ends(130)  # it did not wait for that
    assert followers and not any(map(is_alive, followers))

    lab.release()
    output = lab.run("train", "tiny.yaml", "--log", "mlflow", "--log", "tensorboard")
    assert "mlflow has not answered" in output and "3 of 3 runs done" in output and "secret" not in output
    assert "Not all was sent to mlflow" in output and "Not all was sent to tensorboard" not in output
    assert results(lab.store) == unbroken
    assert len(tensorboard_runs(lab.store / "tensorboard")) == 3


def test_only_the_jobs_runs_are_logged(finished):
    finished.run("train", "tiny.yaml", "--only", "lr=0.02", "--log", "tensorboard")
    assert [folder.name[:-17] for folder in (finished.store / "tensorboard").iterdir()] == ["all_lr=0.02"]


def test_a_tracker_gets_no_epoch_that_a_kill_would_undo_but_the_report_draws_it(lab, unbroken_store):
    lab.hold(4)
    command = lab.start("train", "tiny.yaml", "--checkpoint-every", "1000", "--log", "tensorboard")
    entry = lab.held()[0]
    lab.told_of(entry)
    command.says("Logging to tensorboard")
    expected = stored_curves(unbroken_store)[entry["run_id"]][:4]
    figure = gensweep.evaluate(gensweep.load(lab.store)).figures["curves-all"]
    (line,) = figure.axes[0].collections[0].get_segments()
    assert list(map(tuple, line)) == expected
    lab.run("report", lab.store)
    assert "training loss (dashed: 1 unfinished)" in (lab.store / "report/report.html").read_text()
    (losses,) = lab.store.glob("attempts/*/*.losses.json")
    assert json.loads(losses.read_text())["saved"] == 0
    assert not tensorboard_runs(lab.store / "tensorboard")

    command.process.send_signal(signal.SIGINT)
    command.ends(130)
    assert json.loads(losses.read_text())["saved"] == 4
    lab.release()
    lab.run("train", "tiny.yaml")
    assert not losses.exists()


@pytest.mark.parametrize("command", ["launch", "train"])
def test_a_missing_library_is_an_error_before_anything_is_written(lab, command):
    lab.environment["GENSWEEP_TEST_LACKS"] = "mlflow"
    output = lab.run(command, "tiny.yaml", "--log", "tensorboard", "--log", "mlflow", status=2)
    assert "-m pip install mlflow-skinny alembic sqlalchemy`" in output
    assert "give tensorboard, wandb or mlflow" in lab.run(command, "tiny.yaml", "--log", "comet", status=2)
    assert not lab.store.exists()


def test_the_packages_that_an_error_names_are_those_of_the_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name: " ".join(each.partition(">")[0] for each in extras[name]) for name in EXTRAS} == EXTRAS


def test_a_launch_without_log_loads_no_trackers_library(lab):
    """Once they are installed, Ray Tune would."""
    libraries = lab.folder / "libraries"
    libraries.mkdir()
    for name in EXTRAS:
        (libraries / f"{name}.py").write_text("open(__file__ + '.loaded', 'w')\nraise ImportError\n")
    lab.environment["PYTHONPATH"] += f":{libraries}"
    assert "1 of 1 run done" in lab.run("launch", "tiny.yaml", "--only", "lr=0.02")
    assert not list(libraries.glob("*.loaded"))
