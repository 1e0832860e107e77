"""`gensweep measure --redo` and `--drop`, and edited measures, as a user types them."""

import json
import shlex
import shutil
import subprocess
import sys
from itertools import count

import pandas as pd
import pytest

import gensweep
from gensweep.errors import InputError
from gensweep.orchestrator.cluster.identity import code_here
from gensweep.orchestrator.commands.drop import make_drop_job
from gensweep.orchestrator.commands.remote import MESSAGE
from gensweep.worker.store import Store
from gensweep.worker.store.attempt import Attempt
from gensweep.worker.store.lease import hold
from gensweep.worker.store.manifest import record_removed, reusable
from gensweep.worker.store.removal import remove_values
from tests.orchestrator.lab import Lab, snapshot

SWEEP = """\
name: tiny
base: {dataset: digits, train_size: 64, model: shallow, width: 4, milestone: 0, max_epochs: 3, ema_gamma: 0.5,
       measures: [sotl, tse_ema, "mine.py:outside"], snapshots: [1, 2], measure_at: snapshots}
grid:
  lr: [0.01, 0.02]
"""
# Its value can change with no edit, as that of a measure does which reads a file or an installed library.
MEASURE = "def outside(run):\n    return len(run.losses) * float(open('factor.txt').read())\n"


def prepare(lab, factor):
    for name, text in {"tiny.yaml": SWEEP, "mine.py": MEASURE, "factor.txt": str(factor)}.items():
        (lab.folder / name).write_text(text)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, own_machine):
    lab = Lab(tmp_path_factory.mktemp("trained"), own_machine)
    prepare(lab, factor=1)
    lab.run("train", "tiny.yaml")
    return lab.store


@pytest.fixture
def lab(lab, trained):
    prepare(lab, factor=10)
    shutil.copytree(trained, lab.store)
    return lab


def measure(lab, *words, status=0):
    return " ".join(lab.run("measure", lab.store, *words, "--no-ray", status=status).split())


def values(lab, name):
    """Each run's, at epochs 1 and 2 and at the end. -1 is an empty cell."""
    return gensweep.load(lab.store).reindex(columns=[f"{name}@1", f"{name}@2", name]).fillna(-1).to_numpy().tolist()


def removed(lab, data_set):
    return pd.concat(map(pd.read_parquet, lab.store.glob(f"replaced/*/{data_set}")))


def test_redo_takes_it_again_wherever_it_had_a_value(lab):
    before = snapshot(lab.store)
    output = measure(lab, "mine.py:outside", "--redo", "--dry-run")
    assert "Would take again 6 values (4 at snapshots) of outside in 2 runs" in output and "0 done, 2 to go" in output
    assert snapshot(lab.store) == before
    output = measure(lab, "mine.py:outside", "--redo")
    assert values(lab, "outside") == [[10, 20, 30]] * 2 and not lab.epochs_begun()
    assert removed(lab, "measures").value.tolist() == [3, 3]
    assert sorted(removed(lab, "snapshot_measures").value) == [1, 1, 2, 2]
    assert "mine.py:outside --at final,1,2 --no-ray" in output


def test_redo_keeps_to_the_runs_and_times_that_are_named(lab):
    output = measure(lab, "mine.py:outside", "--redo", "--only", "lr=0.02", "--at", "2")
    assert values(lab, "outside") == [[1, 2, 3], [1, 20, 3]]
    assert "Left at other times: 2 values (1 at snapshots) of outside in 1 run." in output


def test_a_redo_that_fails_leaves_no_old_value_and_its_command_goes_on(lab):
    (lab.folder / "factor.txt").unlink()
    output = lab.run("measure", lab.store, "mine.py:outside", "--redo", "--no-ray", status=1)
    assert values(lab, "outside") == [[-1, -1, -1]] * 2
    (lab.folder / "factor.txt").write_text("2")
    words = shlex.split(output.splitlines()[-1])
    assert "--redo" not in words
    lab.run(*words[words.index("measure") :])
    assert values(lab, "outside") == [[2, 4, 6]] * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tse_ema", "--redo"], "give --set ema_gamma=0.5"),
        (["sotl", "margin", "--redo"], "values at snapshots for sotl, and none for margin"),
        (["sotl", "outsde", "--drop"], "did you mean outside?"),
        (["sotl@2", "--drop"], "any epochs with --at"),
        (["outside[code=0]", "--drop"], "one of its columns"),
        (["sotl", "--drop", "--redo"], "--drop goes without --redo"),
    ],
)
def test_a_refusal_removes_nothing(lab, words, cause):
    before = snapshot(lab.store)
    assert cause in measure(lab, *words, status=InputError.exit_status)
    assert snapshot(lab.store) == before


def test_neither_touches_a_store_that_is_in_use(lab):
    with hold(Store(str(lab.store)), "another"):
        for flag in ("--redo", "--drop"):
            assert "already launching" in measure(lab, "sotl", flag, status=InputError.exit_status)
    assert not (lab.store / "replaced").exists()


def test_drop_needs_no_code_and_damage_brings_nothing_back(lab):
    (lab.folder / "mine.py").unlink()
    before, sotl = snapshot(lab.store), values(lab, "sotl")
    assert "Would drop 6 values" in measure(lab, "outside", "--drop", "--dry-run")
    assert snapshot(lab.store) == before
    assert "The sweep lists outside" in measure(lab, "outside", "--drop")
    assert b"outside" not in (lab.store / "report/runs.csv").read_bytes()
    for file in (lab.store / "measures").iterdir():
        file.write_bytes(b"damaged")
    measure(lab, "sotl")
    assert not [name for name in gensweep.load(lab.store) if "outside" in name]
    assert values(lab, "sotl") == sotl and removed(lab, "measures").value.tolist() == [3, 3]


def test_drop_keeps_to_the_runs_and_times_that_are_named(lab):
    measure(lab, "outside", "--drop", "--only", "lr=0.01", "--at", "2,50")
    assert values(lab, "outside") == [[1, -1, 3], [1, 2, 3]]
    measure(lab, "outside", "--drop", "--at", "snapshots")
    assert values(lab, "outside") == [[-1, -1, 3]] * 2


def test_an_edit_is_the_newest_until_the_earlier_one_is_named_again(lab):
    (lab.folder / "mine.py").write_text(MEASURE.replace("return ", "return -"))
    measure(lab, "mine.py:outside", "--at", "snapshots")
    assert values(lab, "outside") == [[-10, -20, -30]] * 2
    (lab.folder / "mine.py").write_text(MEASURE)
    measure(lab, "mine.py:outside", "--dry-run")
    assert values(lab, "outside") == [[-10, -20, -30]] * 2
    measure(lab, "mine.py:outside")
    assert values(lab, "outside") == [[1, 2, 3]] * 2

    runs = gensweep.load(lab.store)
    (older,) = (name for name in runs if name.endswith("]") and runs[name][0] == -30)
    assert "The sweep lists" not in measure(lab, older, "--drop")
    assert values(lab, "outside") == [[1, 2, 3]] * 2
    assert not [name for name in gensweep.load(lab.store) if "[" in name]


def test_a_run_that_goes_on_takes_over_no_value_of_a_measure_that_was_redone(lab):
    """The runs of 3 epochs keep their values, which are made wrong here so that they can be told from new ones."""
    right, store = values(lab, "sotl"), Store(str(lab.store))
    lab.run("train", "tiny.yaml", "--set", "max_epochs=6")
    assert "Left in earlier sweeps: 6 values" in measure(lab, "sotl", "--redo")
    for run_id, rows in pd.read_parquet(lab.store / "snapshot_measures").groupby("run_id"):
        store.write_rows(
            "snapshot_measures", run_id, rows.assign(value=-5.0, reason=None, curve=None).to_dict("records")
        )
    lab.run("train", "tiny.yaml", "--set", "max_epochs=4")
    assert [run[:2] for run in values(lab, "sotl")] == [run[:2] for run in right]
    assert [run[:2] for run in values(lab, "tse_ema")] == [[-5, -5]] * 2  # so values do carry over


def test_no_value_is_taken_over_once_the_list_of_removed_measures_is_damaged(tmp_path):
    store, rows = Store(str(tmp_path)), [{"measure": "sotl"}, {"measure": "margin"}]
    record_removed(store, ["sotl"])
    assert reusable(store, rows) == rows[1:]
    store.write("versions.json", b"damaged")
    assert reusable(store, rows) == []
    record_removed(store, ["other"])  # which writes it anew
    assert reusable(store, rows) == []


class Killed(BaseException):
    pass


class Dying(Store):
    """It takes so many changes, and then the process is killed."""

    def __init__(self, location, changes):
        super().__init__(location)
        self.changes = changes

    def write(self, path, content):
        self._change()
        super().write(path, content)

    def delete(self, path):
        self._change()
        super().delete(path)

    def _change(self):
        self.changes -= 1
        if self.changes < 0:
            raise Killed


def test_a_kill_at_any_point_loses_nothing_and_no_seal_restores_what_has_gone(trained, tmp_path):
    run_id, seen = next((trained / "runs").iterdir()).stem, set()
    for changes in count():
        folder = shutil.copytree(trained, tmp_path / str(changes))
        archive = Store(str(tmp_path / f"archive-{changes}"))
        archive.create()
        try:
            remove_values(Dying(str(folder), changes), run_id, lambda row: row["measure"] == "sotl", "drop", archive)
            break
        except Killed:
            pass
        is_shown = "sotl" in set(pd.read_parquet(folder / f"measures/{run_id}.parquet").measure)
        seen.add(is_shown)
        seals = [json.loads(file.read_text()) for file in folder.glob(f"attempts/{run_id}/*.result.json")]
        assert is_shown or not any(row["measure"] == "sotl" for seal in seals for row in seal["measures"])
        assert archive.exists(f"measures/{run_id}.parquet")
        result = Attempt(Store(str(folder)), run_id, "later").earlier_result()
        assert {"tse_ema", "outside"} <= {row["measure"] for row in result["measures"]}
    assert seen == {True, False}


def test_a_head_drops_what_it_is_sent(lab):
    job = make_drop_job(["mine.py:outside"], str(lab.store), ["lr=0.02"], ["final"])
    words = [sys.executable, "-m", "gensweep", "receive"]
    subprocess.run(words, env=lab.environment, input=MESSAGE.dump_json((job, None, code_here())) + b"\n", check=True)
    assert values(lab, "outside") == [[1, 2, 3], [1, 2, -1]]
