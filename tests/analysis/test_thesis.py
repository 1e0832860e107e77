from pathlib import Path

import pandas as pd
import pytest

from gensweep.analysis.data import THESIS_RUNS, THESIS_STATISTICS
from tests.analysis.stores import Store

REFERENCE = Path(__file__).with_name("reference")
STATISTICS = ["ncmi_min", "ncmi_mean", "tau_gap", "tau_tse_ema"]


def indexed(table):
    return table.set_index(["group", "measure"]).sort_index()


EXPECTED = indexed(pd.read_csv(REFERENCE / "expected_statistics.csv"))


def assert_close(found, expected, tolerance):
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=tolerance)


@pytest.mark.slow
def test_the_shipped_runs_give_the_expected_statistics(report):
    made = report(THESIS_RUNS)
    assert_close(indexed(made.statistics)[STATISTICS], EXPECTED[STATISTICS], 1e-5)
    assert set(made.statistics.runs) == {45}
    assert len(made.runs) == 270
    assert "tse_ema 0.61 [0.46,0.74] 0.71 0.24 0.14† 1.00" in made.text
    assert "sgld: 45 of 45 runs; over lr, width, depth; mean test accuracy 0.784" in made.text


@pytest.mark.slow
@pytest.mark.parametrize(("name", "save"), [("t.csv", pd.DataFrame.to_csv), ("t.parquet", pd.DataFrame.to_parquet)])
def test_row_order_and_a_saved_index_change_nothing(report, tmp_path, name, save):
    save(pd.read_csv(THESIS_RUNS).sample(frac=1, random_state=0), tmp_path / name)
    assert_close(indexed(report(name).statistics)[STATISTICS], EXPECTED[STATISTICS], 1e-5)


@pytest.mark.slow
def test_as_published_gives_the_thesis_tables(report):
    made = report(THESIS_RUNS, "--as-published")
    found = indexed(made.statistics)
    variant = EXPECTED[["ncmi_min_as_published", "ncmi_mean_as_published"]].set_axis(STATISTICS[:2], axis="columns")
    assert_close(found[STATISTICS[:2]], variant, 1e-5)
    published = indexed(pd.read_csv(THESIS_STATISTICS))
    finely_rounded = pd.IndexSlice[:, ["tse_ema", "initial_grad_variance", "final_grad_variance"]]
    printed = found[STATISTICS].round(3)  # as the thesis prints them; unrounded, the worst is off by 0.0071
    assert_close(printed.loc[finely_rounded, :], published.loc[finely_rounded, STATISTICS], 0.007 + 1e-12)
    assert set(found.ncmi_method) == {"as_published"}
    assert "as published" in made.text


def test_the_same_runs_in_a_store_give_the_same_statistics(report, tmp_path):
    runs = pd.read_csv(THESIS_RUNS).query("group in ['control', 'sgld']")
    axes, measures = ["lr", "width", "depth"], EXPECTED.index.unique("measure")
    store = Store(tmp_path / "store", {"control": axes, "sgld": axes})
    for number, run in enumerate(runs.to_dict("records")):
        settings = {axis: run[axis] for axis in axes}
        store.plan(number, run["group"], measures, **settings)
        store.measure(number, *({"measure": name, "value": run[name]} for name in measures))
        store.finish(number, (run["test_accuracy"] + run["gap"]) - run["test_accuracy"], run["group"], **settings)
    assert_close(
        indexed(report(store.path).statistics)[STATISTICS], EXPECTED.loc[["control", "sgld"], STATISTICS], 1e-5
    )
