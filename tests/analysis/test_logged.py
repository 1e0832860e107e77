import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gensweep
from gensweep.analysis.sources.logged import column_name, mlflow_name


@pytest.mark.parametrize(
    ("column", "spelt"),
    [
        ("margin", "margin"),
        ("margin@2", "margin at 2"),
        ("margin@loss=1e-05_standard_error", "margin at loss:1e-05_standard_error"),
        ("sharpness[draws=10,sigma=0.1]@2", "sharpness with draws:10 and sigma:0.1 at 2"),
        ("model.hidden size", "model.hidden_/20_size"),
    ],
)
def test_a_name_stays_readable_in_mlflow(column, spelt):
    assert (mlflow_name(column), column_name(spelt)) == (spelt, column)


@pytest.fixture(scope="module")
def check_in_mlflow():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow.utils.validation import _validate_metric_name

        yield _validate_metric_name


@settings(deadline=None)
@given(st.lists(st.sampled_from([*'ab2é_=,[]@:/ "{😀', " at ", " and ", "_/20_", "_standard_error"]), max_size=8))
def test_mlflow_takes_any_name_and_it_is_read_back(check_in_mlflow, pieces):
    column = "m" + "".join(pieces)
    check_in_mlflow(mlflow_name(column))
    assert column_name(mlflow_name(column)) == column


def export(sweep="a", store="here"):
    rows = [
        {
            "params.lr": str(number / 10),
            "metrics.gap": number / 100,
            "metrics.train/loss": 1 / number,
            "metrics.measures/margin": -number,
            "metrics.measures/dropped": float("nan"),
            "tags.gensweep.run_id": f"{number:016x}",
            "tags.gensweep.sweep": sweep,
            "tags.gensweep.store": store,
            "tags.gensweep.state": "converged",
            "tags.gensweep.sweep_size": "6",
            "tags.gensweep.listings": json.dumps([[number, "rates", ["lr"]]]),
        }
        for number in range(1, 5)
    ]
    return pd.DataFrame(rows)


def test_sweeps_that_share_an_experiment_are_scored_apart():
    other = export("b").assign(**{"metrics.measures/margin": [1, 2, 3, 4]})
    foreign = pd.DataFrame([{"metrics.gap": 0.5, "metrics.accuracy": 0.9}])
    statistics = gensweep.evaluate(pd.concat([export(), other, foreign], ignore_index=True)).statistics
    assert statistics[["group", "measure", "tau_gap"]].to_numpy().tolist() == [
        ["a: rates", "margin", -1],
        ["b: rates", "margin", 1],
    ]


def test_a_run_that_two_groups_share_counts_once_where_they_are_joined():
    runs = export().assign(**{"params.model": "mlp"})
    runs.loc[0, "tags.gensweep.listings"] = json.dumps([[1, "rates", ["lr"]], [5, "other", ["lr"]]])
    assert gensweep.evaluate(runs, group="model").statistics.runs.tolist() == [4]


def test_an_export_says_what_it_lacks_and_mixes(caplog):
    gensweep.evaluate(pd.concat([export()[:2], export(store="there")[2:]]))
    assert "not begun or not logged: 2 runs of the sweep" in caplog.text
    assert "several stores: here, there" in caplog.text


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (pd.concat([export(), export()]), "repeats an earlier row's run"),
        (export().assign(**{"tags.gensweep.listings": "[[1"}), "is damaged; export again"),
        (export().assign(**{"tags.gensweep.listings": "[]"}), "only runs of earlier sweeps"),
        (export().assign(**{"tags.gensweep.traits": "[1]"}), "is damaged; export again"),
        (export().drop(columns="tags.gensweep.state"), "no column 'tags.gensweep.state'"),
        (export().rename(columns=lambda name: name.partition(".")[2]), "mlflow experiments csv"),
    ],
)
def test_an_export_that_would_mislead_is_refused(runs, message):
    with pytest.raises(gensweep.AnalysisError, match=message):
        gensweep.evaluate(runs)
