"""Two small stores as two machines would leave them, and commands typed in this process."""

import json
import shutil
import signal

import pytest

from gensweep.orchestrator.cli import main
from gensweep.worker.store import Store
from gensweep.worker.store.store import parse_rows
from tests.orchestrator.lab import Lab

SWEEP = """\
name: small
base: {dataset: digits, train_size: 256, model: mlp, width: 4, depth: 1, momentum: 0.5, batch_size: 128, milestone: 0,
       max_epochs: 6, measures: [sotl], snapshots: [2, 4], measure_at: snapshots}
grid:
  lr: [0.01, 0.02, 0.04]
"""
SECOND = ["--set", "lr=[0.04,0.08]", "--set", "measures=[sotl,margin]"]


@pytest.fixture(scope="session")
def two_trained(tmp_path_factory, own_machine):
    """A folder with the stores `a` and `b`, which share the run with lr=0.04."""
    lab = Lab(tmp_path_factory.mktemp("two"), own_machine)
    (lab.folder / "small.yaml").write_text(SWEEP)
    lab.run("train", "small.yaml", "--store", "a")
    lab.run("train", "small.yaml", "--store", "b", *SECOND)
    return lab.folder


@pytest.fixture
def here(two_trained, tmp_path, monkeypatch):
    """The working directory, with copies of them."""
    for name in "ab":
        shutil.copytree(two_trained / name, tmp_path / name, ignore=shutil.ignore_patterns("report"))
    shutil.copy(two_trained / "small.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def typed(capsys):
    def run(*words, status=0):
        capsys.readouterr()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, words)))
        for number, handler in handlers.items():
            signal.signal(number, handler)
        output = "".join(capsys.readouterr())
        assert ended.value.code == status, output
        return output

    return run


def run_with(store, lr):
    runs = json.loads((store / "store.json").read_text())["runs"]
    return next(run["run_id"] for run in runs if run["settings"]["lr"] == lr)


def change_rows(store, data_set, run_id, **changes):
    rows = parse_rows((store / data_set / f"{run_id}.parquet").read_bytes())
    Store(str(store)).write_rows(data_set, run_id, [row | changes for row in rows])


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
