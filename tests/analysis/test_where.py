"""--where chooses runs, and the study is then that of a table with only those."""

import itertools
import re
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import gensweep
from gensweep.analysis import AnalysisError
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study
from gensweep.analysis.thesis.against import compare
from tests.analysis.stores import Store, run_id

RUNS = pd.DataFrame(
    {
        "gap": [0.1, 0.2, 0.3, 0.4],
        "train_accuracy": np.array([0.9, 0.95, 0.99, np.nan], "float32"),
        "test_acc": [70.0, 80.0, 85.0, 90.0],
        "config/lr": ["0.001", "0.01", "0.1", "0.1"],
        "hp.augment": [True, False, True, None],
        "schedule": ["none", "Cosine", "warm and cold", None],
        "version": ["1.1", "1.10", "1.10", "2.0"],
        "seed": [2**62, 2**62 + 1, 3, 4],
        "margin": [1.0, 2.0, 3.0, 4.0],
        "margin@2": [4.0, 3.0, 2.0, 1.0],
        "margin@loss=0.1": [2.0, 2.0, 3.0, -1.0],
        "sharpness[draws=10,sigma=0.1]": [5.0, 6.0, 7.0, 8.0],
        "Time in bias and noise": [1.0, 2.0, 3.0, 4.0],
        "batch_size": [32, 64, "full", 128],
    }
)


def study(runs, *where, **options):
    return make_study(from_frame(runs), ReportOptions(where=where, **options))


def chosen(runs, *where, **options):
    return [row for group in study(runs, *where, **options).groups for row in group.gap.index]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("train_accuracy>0.95", [2]),
        ("train_accuracy>=0.95", [1, 2]),
        ("  Train Accuracy ≥ 95 % ", [1, 2]),
        ("train_accuracy<.95", [0]),
        ("train_accuracy==0.95", [1]),
        ("train_accuracy!=0.95", [0, 2]),
        ("0.9<train_accuracy≤0.99", [1, 2]),
        ("0.95>train_accuracy", [0]),
        ("test_acc>80", [2, 3]),
        ("lr=1e-3", [0]),
        ("config/lr > '0.01' AND margin<4", [2]),
        ("(lr>0.001) & (margin<3)", [1]),
        ("lr in (0.001, 1e-2)", [0, 1]),
        ("lr not in [0.1]", [0, 1]),
        ("hp.augment=true", [0, 2]),
        ("augment!=TRUE", [1]),
        ("augment=0", [1]),
        ("schedule=none", [0]),
        ("schedule!=cosine", [0, 2]),
        ("schedule=='warm and cold'", [2]),
        ('schedule in ("warm and cold", cosine)', [1, 2]),
        ("version=1.10", [1, 2]),
        (f"seed={2**62 + 1}", [1]),
        ("margin@2>2", [0, 1]),
        ("margin@loss=0.1=2", [0, 1]),
        ("margin@loss=0.1<-0.5", [3]),
        ("sharpness[draws=10, sigma=0.1]<=6", [0, 1]),
        ("sharpness>7", [3]),
        ("`time in bias and noise`>3", [3]),
        ("batch_size=full", [2]),
        ("batch_size>32 and batch_size!=full", [1, 3]),
    ],
)
def test_a_condition_chooses_its_rows(where, rows):
    assert chosen(RUNS, where) == rows


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("train_accuracy", "in quotes for the shell"),
        ("", "needs a condition"),
        ("margin=>2", "Cannot read"),
        ("margin>", "Cannot read"),
        ("margin>1 and", "Cannot read"),
        ("margin>1,lr<1", "Cannot read"),
        ("1<margin>2", "Cannot read"),
        ("margin@loss=0.1", "Cannot read"),
        ("margin<2 or margin>3", "lr in (0.1, 0.01)"),
        ("train_acuracy>0.9", "did you mean 'train_accuracy'"),
        ("margin>gap", "not a number"),
        ("margin>1,5", "not a number"),
        ("lr!=fast", "not a number"),
        ("margin!=nan", "never chosen"),
        ("schedule!=none,cosine", "in (a, b)"),
        ("schedule<3", "as text"),
        ("version>1", "as text"),
        ("batch_size>32", "Row 2 of column 'batch_size' holds 'full'"),
        ("test_acc>0.95", "write 95."),
        ("test_acc>75%", "without the % sign"),
        ("train_accuracy<95", "write 0.95 or 95%"),
        ("margin>4", "margin holds 1.0, 2.0, 3.0, 4.0"),
    ],
)
def test_a_doubtful_condition_is_refused_with_its_remedy(where, said):
    with pytest.raises(AnalysisError, match=re.escape(said)):
        study(RUNS, where)


def test_the_text_is_never_executed(tmp_path):
    file = tmp_path / "made"
    for where in (f"open({str(file)!r}, 'w')", f"margin>len(open({str(file)!r}, 'w').name)"):
        with pytest.raises(AnalysisError):
            study(RUNS, where)
    assert not file.exists()


def test_a_threshold_cannot_hide_a_mixture_of_percent_and_fractions():
    with pytest.raises(AnalysisError, match="seems to be in percent"):
        study(RUNS.assign(train_accuracy=[0.96, 0.97, 98, 99]), "train_accuracy>95")


def test_notes_count_what_was_left_out_and_doubt_the_choice():
    notes = " ".join(study(RUNS, "train_accuracy>0.9", "schedule!=cosin").notes)
    assert "2 of 4 runs (1 failing train_accuracy > 0.9, 1 without a value of train_accuracy)" in notes
    assert "No run fails --where 'schedule != cosin'" in notes
    assert "biases" not in notes
    for where in ("gap>0.1", "test_acc>70"):
        assert any("biases every τ" in note for note in study(RUNS, where).notes)


def test_the_gap_and_the_group_are_those_of_the_flags():
    runs = pd.DataFrame({"train": [0.3, 0.3, 0.9], "held": [0.2, 0.25, 0.1], "arch": list("aab"), "norm": [1, 2, 3]})
    assert chosen(runs, "gap>=0.1", "group=a", gap="train-held", group="arch") == [0]


def test_a_log_is_judged_at_each_runs_last_step():
    rows = [
        {
            "trial_id": name,
            "training_iteration": step,
            "gap": step / 10,
            "train_loss": start / step,
            "norm": step + start,
        }
        for name, start in (("a", 3), ("b", 9))
        for step in (1, 2, 3)
    ]
    assert chosen(pd.DataFrame(rows), "train_loss>2") == [5]
    assert chosen(pd.DataFrame(rows), "training_iteration<=2") == [1, 4]


def assert_same(ours, theirs):
    for name in (each.name for each in fields(theirs)):
        if isinstance(table := getattr(theirs, name), pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(ours, name), table)
    assert ours.summary == theirs.summary


def test_the_findings_are_those_of_a_table_with_only_those_rows():
    random = np.random.default_rng(0)
    rates = random.uniform(size=20)
    runs = pd.DataFrame(itertools.product(rates, "ab", [0, 1]), columns=["lr", "group", "seed"])
    runs = runs.assign(gap=runs.lr + random.uniform(size=80), epochs=9, dropout=(runs.lr > 0.7) / 10)
    runs = runs.assign(margin=runs.gap + random.uniform(size=80), rare=runs.gap.where(runs.lr > 0.7))
    runs["margin@2"], runs["margin@4"] = runs.margin - random.uniform(size=80), runs.margin.where(runs.lr > 0.7)
    ours = gensweep.evaluate(runs, where=["lr<0.7", "group=b"])
    assert_same(ours, gensweep.evaluate(runs[(runs.lr < 0.7) & (runs.group == "b")]))
    assert ours.statistics.hparams.tolist() == ["lr"] and ours.trajectories.epoch.tolist() == [2]


def test_capacity_tests_use_only_the_chosen_runs(tmp_path):
    store = Store(tmp_path, {"labels": ["random_labels", "train_size"]})
    for number, (share, size) in enumerate(itertools.product([0.0, 1.0], [100, 200, 400, 800])):
        store.add(
            number, 0.1 + share, 1.0 + share * size * (size < 800), "labels", random_labels=share, train_size=size
        )
    runs = gensweep.load(tmp_path)
    ours = gensweep.evaluate(runs, where="train_size<800")
    assert_same(ours, gensweep.evaluate(runs[runs.train_size < 800]))
    assert ours.capacity_tests.runs.tolist() == [6]


def test_only_the_chosen_runs_are_set_against_the_thesis():
    runs = gensweep.load("thesis").assign(batch_size=lambda runs: np.where(runs.depth < 4, 32, 64))
    ours, theirs = compare(study(runs, "depth<4")), compare(study(runs[runs.depth < 4]))
    pd.testing.assert_frame_equal(ours.summary, theirs.summary)
    assert ours.notes == theirs.notes and len(ours.runs) == 180


def test_a_stores_report_lists_each_run_with_its_reason(tmp_path, command):
    store = Store(tmp_path / "store", {"a": ["lr"], "b": ["lr"]})
    for number, accuracy in enumerate([1.0, 0.99, 0.5, None, 0.6]):
        group = "b" if number == 4 else "a"
        store.add(number, number / 10, float(number), group, lr=number + 1)
        store.finish(number, number / 10, group, outcomes={"train_accuracy": accuracy}, lr=number + 1)
    store.plan(5, "a", lr=6)
    result = command(store.path, "--where", "train_accuracy>0.95", "--where", "lr>0")
    said, failing = " ".join(result.output.split()), "failing train_accuracy > 0.95"
    assert "--where leaves no run there: b." in said and "2 of 5 runs" in said and "Missing: 1 pending" in said
    runs = pd.read_csv(store.path / "report/runs.csv", dtype=str, keep_default_na=False)
    assert runs.run_id.tolist() == list(map(run_id, range(6)))
    assert runs.left_out.tolist() == ["", "", failing, "without a value of train_accuracy", failing, "pending"]
    assert "train_accuracy&gt;0.95 and lr&gt;0" in (store.path / "report/report.html").read_text()


def test_a_store_may_be_chosen_from_before_its_first_result(tmp_path, report):
    store = Store(tmp_path / "store", {"control": ["lr"]})
    store.plan(0, lr=0.1)
    assert report(store.path, "--where", "train_accuracy>0.95").runs.left_out.tolist() == ["pending"]


def test_runs_are_listed_as_left_out_of_groups_that_were_pooled():
    rows = [{"Group": f"g{k}", "lr": k, "seed": s, "gap": k + s / 3, "norm": k * s} for k in range(5) for s in (0, 1)]
    (group,) = study(pd.DataFrame(rows), "lr>0").groups
    assert len(group.gap) == 8 and group.left_out.to_dict() == {0: "failing lr > 0", 1: "failing lr > 0"}


def test_a_shared_run_is_left_out_once(tmp_path):
    store = Store(tmp_path, {"a": ["lr"], "b": ["lr"]})
    for number in range(3):
        store.add(number, number / 10, float(number), "a", lr=number, model="mlp")
        store.plan(number, "b", lr=number, model="mlp")
    (group,) = study(gensweep.load(tmp_path), "lr>0", "group=b", group="model").groups
    assert (len(group.gap), len(group.left_out)) == (2, 1)
