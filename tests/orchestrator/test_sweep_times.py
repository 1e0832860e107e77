"""`snapshots`, `measure_at` and --at, as people type them."""

import re

import pytest

from gensweep.errors import InputError
from gensweep.orchestrator.jobs.job import for_store, make_job
from gensweep.orchestrator.jobs.plan import make_plan
from gensweep.orchestrator.sweep import load_sweep
from gensweep.orchestrator.sweep.times import read_at


@pytest.fixture
def load(tmp_path):
    def load(text, *changes):
        (tmp_path / "sweep.yaml").write_text(text)
        return load_sweep(str(tmp_path / "sweep.yaml"), changes)

    return load


@pytest.mark.parametrize(
    ("typed", "snapshots"),
    [
        ("Log", ("log",)),
        ("5", (5,)),
        ("[1e2, 5, 0, 5, 2.0, initial, final]", (0, 2, 5, 100)),
        ("1,2", (1, 2)),
        ("[error=0.05, loss=0.01, 100, log, loss=1]", ("log", 100, "loss=1", "loss=0.01", "error=0.05")),
        ("[loss = 0.1, loss<=0.1, loss<0.1, {loss: 0.1}, loss: .1, train_loss=1e-1, Loss=0.10]", ("loss=0.1",)),
        ("{loss: [0.1, 1], error: 0}", ("loss=1", "loss=0.1", "error=0")),
        ("100000", (100_000,)),
        ("none", ()),
        ("[]", ()),
    ],
)
def test_spellings_of_snapshots(load, typed, snapshots):
    [plain] = load("base: {lr: 0.1}").runs
    for sweep in load(f"base:\n  lr: 0.1\n  snapshots: {typed}"), load("base: {lr: 0.1}", f"snapshots={typed}"):
        [run] = sweep.runs
        assert (run.snapshots, run.measure_at, run.run_id) == (snapshots, ("final",), plain.run_id)
        assert sweep.axes == {"all": []}


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("0.1", "write loss=0.1"),
        ("-1", "not a time in a run"),
        ("true", "not a time in a run"),
        ("snapshots", "not a time in a run"),
        ("1 2", "commas"),
        ("test_loss=0.1", "the training set's loss or error"),
        ("accuracy=0.95", "error=0.05 for an accuracy of 95%"),
        ("error=5", "a share below 1"),
        ("error=0,05", "leading zero"),
        ("loss=0,1", "above 0"),
        ("loss=nan", "above 0"),
        ("loss>0.1", "at or below"),
        ("1e12", "write `final`"),
        ("[[1, 2], [3]]", "this is a list"),
        ("", "missing"),
        pytest.param(str(list(range(1001))), "1,000 snapshots, not 1,001", id="many"),
    ],
)
def test_bad_snapshots_name_their_line_and_the_remedy(load, typed, words):
    with pytest.raises(InputError, match=f"line 2, base.snapshots.*{re.escape(words)}"):
        load(f"base:\n  snapshots: {typed}")


def test_groups_have_their_own_times_and_what_is_measured_is_kept(load):
    text = """
    base: {snapshots: [4, 1], measure_at: snapshots}
    groups: {a: {}, b: {snapshots: log}, c: {measure_at: [loss=0.1, 2]}, d: {measure_at: final}}
    """
    assert [(run.snapshots, run.measure_at) for run in load(text).runs] == [
        ((1, 4), ("final", 1, 4)),
        (("log",), ("final", "log")),
        ((1, 2, 4, "loss=0.1"), (2, "loss=0.1")),
        ((1, 4), ("final",)),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("base: {measure_at: snapshots}", "add `snapshots: log`"),
        ("base: {measure_at: []}", "no time at which to measure"),
        ("grid: {snapshots: [1, 2]}", "move it under `base:`"),
        ("groups: {a: {grid: {measure_at: [1, 2]}}}", "cannot be an axis"),
        ("snapshots: log", "indent it under `base:`."),
        ("base: {snapshot: log}", "did you mean 'snapshots'"),
        pytest.param(f"base: {{snapshots: {list(range(1000))}, measure_at: 1000}}", "not 1,001", id="many"),
    ],
)
def test_misplaced_times_are_refused(load, text, words):
    with pytest.raises(InputError, match=re.escape(words)):
        load(text)


def test_at_takes_the_same_forms():
    assert read_at(["loss: 0.1, 2,1", "[Final]"]) == ("final", 1, 2, "loss=0.1")
    with pytest.raises(InputError, match=r"--at: '0\.5' is not a whole number"):
        read_at(["1,0.5"])


def test_a_users_measure_may_be_named_as_the_keys_are(tmp_path):
    (tmp_path / "timely.py").write_text("def snapshots(run, scale=1): return scale\ndef measure_at(run): return 1\n")
    (tmp_path / "sweep.yaml").write_text(
        "base: {measures: [timely.py:snapshots, timely.py:measure_at], snapshots.scale: 2, measure_at: 3}"
    )
    [run] = for_store(make_job(str(tmp_path / "sweep.yaml"), str(tmp_path / "store"))).selected
    assert [request.name for request in run.measures] == ["snapshots", "measure_at"]
    assert '"scale": 2' in run.measures[0].settings
    assert run.snapshots == run.measure_at == (3,)


def test_an_error_milestone_needs_classes(tmp_path):
    (tmp_path / "line.py").write_text(
        "import torch\ndef line():\n    x = torch.arange(16.).view(8, 2)\n    return (x, x[:, :1]), (x, x[:, :1])\n"
    )
    (tmp_path / "sweep.yaml").write_text("base: {dataset: line.py:line, model: mlp, loss: mse, snapshots: error=0.1}")
    with pytest.raises(InputError, match=r"error=0\.1 needs one whole number an example"):
        make_plan(for_store(make_job(str(tmp_path / "sweep.yaml"), str(tmp_path / "store"))))
