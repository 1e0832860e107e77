"""From a source and the flags to groups, and the same from Python."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gensweep.analysis import AnalysisError, evaluate, load
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.reading import read_source
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.sources.location import locate
from gensweep.analysis.study import make_study
from tests.analysis import obvious
from tests.analysis.stores import Store, run_id

TABLES = Path(__file__).parents[3] / "shared" / "tables"
needs_tables = pytest.mark.skipif(not TABLES.is_dir(), reason="shared/tables is not beside the checkout")


def study_of(columns, **options):
    return make_study(from_frame(pd.DataFrame(columns)), ReportOptions(**options))


def scored(columns):
    runs = pd.DataFrame(columns)
    return runs.assign(gap=np.linspace(0.1, 0.5, len(runs)), norm=np.arange(len(runs)) % 7)


@pytest.mark.parametrize(
    ("gap", "expected"),
    [("a-b", 100), ("a - b", 5), ("b-a", -5), ("Top-1 Train-top-1_test", 30), ("a-b - c", 99), ("a - b-c", -42)],
)
def test_the_gap_may_be_a_difference_of_names_with_a_minus(gap, expected):
    columns = {"a": [8], "b": 3, "c": 1, "a-b": 100, "b-c": 50, "top-1 train": 90, "top-1 test": 60}
    study = study_of(columns, gap=gap)
    assert study.groups[0].gap.tolist() == study.runs[study.options.gap].tolist() == [expected]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gap": "a-b-c"}, "may be 'a - b-c' or 'a-b - c'"),
        ({"gap": "train_acc-tset_acc"}, "'tset_acc' .did you mean 'test_acc'.*one of: a, c, a-b"),
        ({"gap": "train_acc-test_acc"}, "'train_acc' seems to be in percent"),
        ({"gap": "a", "measures": ("NORM",)}, "may be column 'norm' or 'Norm'"),
        ({"gap": "a", "test_size": 0}, "number of test examples"),
        ({"gap": "a", "against": "paper"}, "give --against thesis"),
    ],
)
def test_an_unclear_request_is_refused(options, cause):
    columns = {"a": [8], "c": 1, "a-b": 2, "b-c": 3, "train_acc": 99.0, "test_acc": 0.7, "norm": 1, "Norm": 2}
    with pytest.raises(AnalysisError, match=cause):
        study_of(columns, **options)


def test_the_parts_of_a_difference_are_no_measures_and_a_reversed_one_is_pointed_out():
    study = study_of({"train": [0.9, 1], "test": [0.7, 0.6], "norm": [1, 2]}, gap="test-train")
    assert list(study.groups[0].measures) == ["norm"]
    assert "mostly negative" in " ".join(study.notes)


@pytest.mark.parametrize("seeds", [1, 3])
def test_values_drawn_at_random_are_binned_by_quantile(seeds):
    drawn = np.random.default_rng(0).lognormal(-5, 2, 40)
    runs = scored({"lr": drawn.repeat(seeds), "width": np.repeat([8, 16] * 20, seeds), "seed": [*range(seeds)] * 40})
    study = study_of(runs)
    (group,) = study.groups
    assert pd.factorize(group.hparams.lr, sort=True)[0].tolist() == pd.qcut(drawn, 5).codes.repeat(seeds).tolist()
    assert group.raw_hparams.lr.tolist() == runs.lr.tolist()
    assert group.hparams.width.tolist() == runs.width.tolist()
    assert group.configurations.nunique() == 40
    assert "lr, into 5 bins" in " ".join(study.notes)


@pytest.mark.parametrize("widths", [[8, 16], [8, 8]])
def test_a_long_axis_of_an_incomplete_grid_is_not_binned(widths):
    runs = scored(pd.DataFrame(product(range(12), widths), columns=["lr", "width"])[1:])
    assert study_of(runs).groups[0].hparams.lr.tolist() == runs.lr.tolist()


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"seed": [0, 1, 0, 1]}, [0, 0, 1, 1]),
        ({}, [0, 1, 2, 3]),
        ({"seed": [0, 0, 0, 1]}, [0, 1, 2, 3]),
        ({"seed": [5, 6, 7, 8], "dropout": [0, 0.5, 0, 0]}, [0, 1, 2, 2]),
    ],
)
def test_runs_are_one_configuration_only_if_the_seed_alone_tells_them_apart(columns, expected):
    assert study_of(scored({"lr": [1, 1, 2, 2]} | columns)).groups[0].configurations.tolist() == expected


def test_text_among_a_hyper_parameters_numbers_is_named():
    study = study_of(scored({"lr": ["0.1", "0.l", "1e-1"], "width": [8, "n/a", None]}))
    assert study.groups[0].raw_hparams.lr.tolist() == ["0.1", "0.l", "0.1"]
    assert study.groups[0].hparams.width.tolist() == [8, "", ""]
    assert "Row 1 of lr holds '0.l'" in " ".join(study.notes)


def test_the_test_size_comes_from_the_flag_or_a_full_column():
    assert study_of(scored({"test_examples": [5, 6]})).groups[0].test_examples.tolist() == [5, 6]
    assert study_of(scored({"test_examples": [5, None]})).groups[0].test_examples is None
    assert study_of(scored({"lr": [1, 2]}), test_size=9).groups[0].test_examples.tolist() == [9, 9]


def test_thesis_is_the_published_runs_unless_a_store_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "thesis").mkdir()
    groups = make_study(read_source(locate("thesis")), ReportOptions()).groups
    assert [(group.measures.shape, set(group.test_examples)) for group in groups] == [((45, 7), {10_000})] * 6
    Store(tmp_path / "thesis", {}).add(1, 0.1, 2.0)
    assert load("thesis").sotl.tolist() == [2]


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store", {"control": ["momentum"]})
    for number, (momentum, seed) in enumerate(product([0, 0.9], range(3))):
        store.add(number, number / 10, number * 5 % 6, momentum=momentum, seed=seed, batch_size=32)
    return store


def test_a_store_gives_configurations_curves_and_provenance(store):
    curve = pd.DataFrame({"run_id": run_id(0), "epoch": [1, 2], "loss": [2.0, 1.0]})
    curve.assign(seconds=1.0).to_parquet(store.file(f"curves/{run_id(0)}.parquet"))
    store.file(f"curves/{run_id(1)}.parquet").write_text("damaged")
    study = make_study(read_source(locate(str(store.path))), ReportOptions())
    assert study.groups[0].configurations.tolist() == [0, 0, 0, 1, 1, 1]
    assert study.curves.to_dict("list") == curve.to_dict("list")
    assert f"curves/{run_id(1)}.parquet" in " ".join(study.notes)
    assert study.provenance["sweep"] == "trial"


def test_a_loaded_store_keeps_its_axes_and_measures_through_changes(store):
    runs = load(store.path).query("gap > 0").assign(own=lambda runs: -runs.gap)
    rows = evaluate(runs).statistics
    assert rows.measure.tolist() == ["sotl", "own"]
    assert rows.tau_gap.tolist() == pytest.approx([obvious.tau(runs.sotl.tolist(), runs.gap.tolist()), -1])
    assert set(rows.hparams) == {"momentum"}


def test_a_users_own_frame_may_have_any_index_and_nullable_types(caplog):
    runs = scored({"arch": ["x"] * 9, "opt": ["sgd", "adam", None] * 3}).convert_dtypes().set_index("arch")
    runs.iloc[0, -1] = pd.NA
    (row,) = evaluate(runs, group="arch", hparams="opt").statistics.itertuples()
    assert (row.group, row.runs) == ("x", 8)
    assert row.tau_gap == pytest.approx(obvious.tau(runs.norm.tolist()[1:], runs.gap.tolist()[1:]))
    assert "a value of its own: opt" in caplog.text


@needs_tables
def test_noise_in_a_random_search_is_judged_to_be_noise():
    runs = load(TABLES / "mbe_cifar10_runs.csv")
    choices = {"gap": "train_acc-final_acc", "group": "arch", "hparams": ["lr", "wd", "dropout", "optimizer"]}
    rows = evaluate(runs, measures="random_metric", **choices).statistics
    assert rows.runs.tolist() == [80] * 4
    assert rows.ncmi_min.notna().all()
    # By luck vit has p = 0.027, in scipy too, so the four looks must be allowed for.
    assert rows.tau_gap_p.min() < 0.05
    assert not rows.beats_chance.any()


@needs_tables
def test_each_group_of_an_incomplete_grid_has_its_own_hyper_parameters():
    runs = load(TABLES / "pgdl_pilot_runs.csv")
    choices = {"gap": "generalization_gap_accuracy", "group": "task", "hparams": "hp.*"}
    rows = evaluate(runs, measures="parameter_l2", **choices).statistics
    assert [len(names.split(",")) for names in rows.hparams] == [6, 4]


@pytest.mark.parametrize("empty", [0, 3])
def test_a_drawn_hyper_parameter_may_have_an_empty_cell(empty, caplog):
    random = np.random.default_rng(0)
    runs = pd.DataFrame(random.uniform(0.01, 0.3, (20, 3)), columns=["lr", "gap", "m"])
    runs.loc[empty, "lr"] = np.nan
    assert evaluate(runs).statistics.runs[0] == 20
    assert "lr, into 4 bins" in caplog.text
