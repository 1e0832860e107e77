"""A real MLflow server, and what each tracker has, as its own library reads it."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pandas as pd
import pytest

from tests.orchestrator.lab import until

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}


@pytest.fixture(autouse=True)
def own_trackers(lab, monkeypatch):
    """No test sees the user's trackers, and the libraries send no telemetry."""
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_", "DATABRICKS_"))]:
        monkeypatch.delenv(name)
        lab.environment.pop(name, None)
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    lab.environment |= OFFLINE


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def mlflow_server(folder, port):
    words = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", "sqlite:///server.db", "--workers", "1"]
    words += ["--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True)

    def is_up():
        assert server.poll() is None, (folder / "server.log").read_text()
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    try:
        until(is_up)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def export_from_mlflow(folder, experiment, uri=None):
    """`folder`/export.csv, by the manual's recipe. Without `uri`, from the mlflow.db in `folder`."""
    recipe = f'import mlflow; mlflow.search_runs(experiment_names=["{experiment}"]).to_csv("export.csv")'
    environment = os.environ | OFFLINE | {"MLFLOW_TRACKING_URI": uri or "sqlite:///mlflow.db"}
    subprocess.run([sys.executable, "-c", recipe], cwd=folder, env=environment, check=True)
    return folder / "export.csv"


def reported_taus(report):
    """By group and measure, from a report's folder."""
    return pd.read_csv(report / "statistics.csv").set_index(["group", "measure"]).tau_gap.sort_index()


def mlflow_runs(uri, experiment="tiny"):
    """By gensweep's run id, each with its curve as pairs of a step and a loss."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    runs = client.search_runs([found.experiment_id]) if found else []
    by_id = {run.data.tags["gensweep.run_id"]: run for run in runs}
    assert len(by_id) == len(runs)
    for run in runs:
        run.curve = sorted((each.step, each.value) for each in client.get_metric_history(run.info.run_id, "train/loss"))
    return by_id


def tensorboard_runs(folder):
    """By run id and tag, pairs of a step and a value."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    runs = {}
    for run in folder.glob("*"):
        events = EventAccumulator(str(run), {"scalars": 0}, purge_orphaned_data=False).Reload()
        assert run.name[-16:] not in runs
        runs[run.name[-16:]] = {
            tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
        }
    return runs


def wandb_runs(folder):
    """By run id: the `config`, `summary`, `curve` and `exit_code` in the file that `wandb sync` would upload."""
    runs = {}
    for file in folder.glob("offline-run-*/*.wandb"):
        run = defaultdict(dict, curve=[])
        for record in _wandb_records(file.read_bytes()):
            run["config"] |= _items(record.run.config.update)
            run["summary"] |= _items(record.summary.update)
            if record.HasField("history"):
                run["curve"].append((record.history.step.num, _items(record.history.item)["train/loss"]))
            if record.HasField("exit"):
                run["exit_code"] = record.exit.exit_code
        assert run["config"]["run_id"] not in runs
        runs[run["config"]["run_id"]] = run
    return runs


def _items(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def _wandb_records(content):
    """The file is a LevelDB log, after a header of 7 bytes: blocks of 32 KiB, across which a record may be split."""
    from wandb.proto.wandb_internal_pb2 import Record

    place, record = 7, b""
    while place + 7 <= len(content):
        if (left := -place % 32768) and left < 7:
            place += left
            continue
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        record += content[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):  # whole, or the last part
            yield Record.FromString(record)
            record = b""


def stored_curves(store):
    curves = pd.read_parquet(store / "curves")
    return {run_id: list(zip(run.epoch, run.loss, strict=True)) for run_id, run in curves.groupby("run_id")}
