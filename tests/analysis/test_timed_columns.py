"""Which columns with an @ are read as snapshots, and what that leaves unchanged."""

import pandas as pd
import pytest

import gensweep
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.output.tables.csv import to_csv
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study
from tests.analysis.stores import Store
from tests.analysis.through_time import EPOCHS, runs

PLAIN = [name for name in runs() if "@" not in name]


def study(table, **options):
    return make_study(from_frame(table), ReportOptions(**options))


def chosen(table, **options):
    """The columns that are scored, and the snapshots of each measure that is followed."""
    group = study(table, **options).groups[0]
    return list(group.measures), {each.name: list(each.at) for each in group.trajectories.measures}


def named(columns):
    return pd.DataFrame({name: [0.1, 0.3, 0.2] for name in ["gap", *columns.split()]})


def test_snapshots_leave_the_other_findings_as_they_were():
    with_time, without = gensweep.evaluate(runs()), gensweep.evaluate(runs()[PLAIN])
    for name in ("statistics", "rivals", "by_hparam", "leaders"):
        pd.testing.assert_frame_equal(getattr(with_time, name), getattr(without, name))
    assert without.trajectories.empty


def test_a_snapshot_is_not_guessed_to_be_a_setting():
    table = pd.DataFrame(
        {"gap": range(12), "seed": [0, 1, 2] * 4, "norm": range(12), "norm@0": sorted([1, 2, 3, 4] * 3)}
    )
    assert list(study(table.rename(columns={"norm@0": "size"})).groups[0].hparams) == ["size"]
    assert list(study(table).groups[0].hparams) == []


@pytest.mark.parametrize(
    "columns",
    [
        "acc@1 acc@5",
        "train_acc@1 train_acc@5 test_acc@1 test_acc@5",
        "recall recall@10 recall@20 val/NDCG@10 val/NDCG@50 pass@1 pass@100",
        "sharpness@0.5 sharpness@1 sharpness@2",
        "robustness@8",
        "user@host load@node-2",
    ],
)
def test_other_uses_of_the_sign_stay_ordinary_measures(columns):
    assert chosen(named(columns)) == (columns.split(), {})
    assert "--epoch-columns names those that are" in " ".join(study(named(columns)).notes)


@pytest.mark.parametrize(
    ("columns", "scored", "followed"),
    [
        ("margin@2", [], {"margin": [2]}),
        ("stable_rank@1 stable_rank@5 f1@0 f1@5", [], {"stable_rank": [1, 5], "f1": [0, 5]}),
        ("m m@2", ["m"], {"m": [2]}),
        ("m@10 m@2 n@2 acc@10 recall@10", ["acc@10", "recall@10"], {"m": [2, 10], "n": [2]}),
        ("m@1 m@5 test_acc@1 test_acc@5", [], {"m": [1, 5]}),
        ("recall@epoch3 recall@10", ["recall@10"], {"recall": [3]}),
        ("m@error=0.1 m@loss=1e-2 m@loss=1.0", [], {"m": ["error=0.1", "loss=1", "loss=0.01"]}),
        ("metrics.m m@1 m@1_standard_error m[a=1]@1", ["metrics.m"], {"metrics.m": [1], "m[a=1]": [1]}),
        ("logit_gap@1 logit_gap@2 val_loss@1 val_loss@2", [], {"logit_gap": [1, 2]}),
    ],
)
def test_epochs_are_recognised(columns, scored, followed):
    assert chosen(named(columns)) == (scored, followed)


def test_the_flag_overrules_the_guess():
    table = named("m@1 m@2 recall@1 recall@2")
    assert chosen(table, epoch_columns=("none",)) == (list(table)[1:], {})
    for patterns in (("recall",), ("recall@*",), ("recall@1", "recall@2")):
        assert chosen(table, epoch_columns=patterns) == (["m@1", "m@2"], {"recall": [1, 2]})
    with pytest.raises(gensweep.AnalysisError, match="did you mean 'recall'"):
        study(table, epoch_columns=("recal",))


@pytest.mark.parametrize("spelling", ["Margin @ 2", "margin@02", "margin@2.0", "margin@epoch2", "MARGIN@Epoch 2"])
def test_spellings(spelling):
    group = study(runs().rename(columns={"margin@2": spelling})).groups[0]
    assert list(group.measures) == ["margin", "noise", "fading"]
    assert group.trajectories.measures[0].at[2].tolist() == runs()["margin@2"].tolist()


def test_bad_columns_are_refused_with_their_names():
    with pytest.raises(gensweep.AnalysisError, match="'margin@2' and 'margin@02' are both margin@2"):
        study(runs().assign(**{"margin@02": 1.0}))
    with pytest.raises(gensweep.AnalysisError, match="Row 0 of column 'margin@2' holds 'oops'"):
        study(runs().assign(**{"margin@2": ["oops", *range(23)]}))


def test_flags_choose_paths_and_single_columns():
    path = [*EPOCHS, "loss=0.1"]
    assert chosen(runs(), measures=("mar*",)) == (["margin"], {"margin": path})
    assert chosen(runs().drop(columns="margin"), measures=("margin",)) == ([], {"margin": path})
    assert chosen(runs(), measures=("margin@2",)) == (["margin@2"], {})
    assert chosen(runs(), measures=("noise@*",)) == ([f"noise@{k}" for k in EPOCHS], {})
    assert chosen(runs(), measures=("test_accuracy",)) == (["test_accuracy"], {"test_accuracy": EPOCHS})
    assert list(chosen(runs(), measures=("*",))[1]) == ["margin", "noise", "fading"]
    assert study(runs(), gap="gap@4").groups[0].gap.tolist() == runs()["gap@4"].tolist()
    assert 4 not in chosen(runs(), gap="margin@4")[1]["margin"]


def test_without_lengths_an_empty_cell_is_missing():
    row = gensweep.evaluate(runs().drop(columns="epochs"), measures="margin").trajectories.iloc[5]
    assert (row.epoch, row.runs) == (16, 8)
    assert row[["stopped", "share_of_training"]].isna().all()
    assert "it needs a column `epochs`" in row.reason


def test_an_epoch_that_only_another_group_took_is_not_made_up_of_final_values():
    table = pd.concat([runs().assign(group="a"), runs().assign(group="b", **{"margin@16": None})])
    assert [16 in group.trajectories.measures[0].at for group in study(table).groups] == [True, False]


def test_a_table_and_its_reports_runs_give_the_same_files(report, tmp_path):
    runs().to_csv(tmp_path / "t.csv", index=False)
    text = report(tmp_path / "t.csv").text
    assert "counts with its final value. Stopped: 8 runs before epoch 16." in text
    assert "Never reached loss=0.1, and so without a value there: 4 of 24 runs." in text
    first = (tmp_path / "out/trajectories.csv").read_text()
    assert first.splitlines()[2].startswith("all,margin,1,,24,")
    report((tmp_path / "out/runs.csv").rename(tmp_path / "again.csv"))
    assert (tmp_path / "out/trajectories.csv").read_text() == first


def test_a_length_that_is_no_count_is_unknown():
    found = study(runs().assign(epochs=["?", float("inf"), -1, *[40] * 21]))
    assert "No number of epochs is known for 3 runs" in " ".join(found.notes)


def test_a_store_its_frame_and_its_runs_give_the_same(report, tmp_path):
    store, table = Store(tmp_path / "store", {"control": ["lr", "width"]}), runs()
    for number, run in table.iterrows():
        store.add(number, run.gap, run.margin, lr=run.lr, width=run.width)
        store.finish(number, run.gap, outcomes={"epochs": int(run.epochs)}, lr=run.lr, width=run.width)
        passed = [epoch for epoch in EPOCHS if epoch < run.epochs]
        store.snapshots(number, *({"epoch": epoch, "gap": run[f"gap@{epoch}"]} for epoch in passed))
        store.measure_early(number, *({"measure": "sotl", "epoch": k, "value": run[f"margin@{k}"]} for k in passed))
    assert "sotl: it stays beyond chance from epoch 4 on" in report(store.path).text
    first = (tmp_path / "out/trajectories.csv").read_text()
    assert to_csv(gensweep.evaluate(gensweep.load(store.path)).trajectories) == first
    report((tmp_path / "out/runs.csv").rename(tmp_path / "again.csv"))
    assert (tmp_path / "out/trajectories.csv").read_text() == first
