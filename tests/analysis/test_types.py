"""A DataFrame, a Parquet file or JSON keeps its types."""

import numpy as np
import pandas as pd
import pytest

from gensweep.analysis import AnalysisError, load
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study

TYPED = pd.DataFrame(
    {
        "gap": [0.1 + 0.2, 1 / 3, 1e-17, 1.234],
        "single": np.float32([0.1, 0.2, np.nan, 0.4]),
        "code": ["001", "01", "1", "002"],
        "size": ["1,000", "999", "2,000", "1,5"],
        "version": ["1.1", "1.10", "1.2", "1.2"],
        "augment": [True, False, True, False],
        "optimizer": pd.Categorical(["sgd", "adam", None, "sgd"], ["sgd", "adam"], ordered=True),
        "seed": pd.array([2**62, 2**62 + 1, None, 0], "Int64"),
        "flag": pd.array([True, None, False, True], "boolean"),
        "began": pd.to_datetime(["2024-01-01", None, "2024-01-03", "2024-01-04"], utc=True),
        "took": pd.to_timedelta([1, 2, 3, 4], "s"),
    }
)


def group_of(runs, **options):
    return make_study(from_frame(runs), ReportOptions(**options)).groups[0]


def test_parquet_is_loaded_as_it_was_saved(tmp_path):
    TYPED.set_index("code").to_parquet(tmp_path / "t.parquet")
    loaded = load(tmp_path / "t.parquet").drop(columns="group")
    pd.testing.assert_frame_equal(loaded, TYPED, check_exact=True, check_like=True)


def test_only_columns_of_numbers_are_measures_and_they_are_exact():
    group = group_of(TYPED)
    assert group.gap.tolist() == TYPED.gap.tolist()
    assert list(group.measures) == ["single"]
    np.testing.assert_array_equal(group.measures.single, TYPED.single.astype(float))


@pytest.mark.parametrize("name", ["code", "size", "version"])
def test_text_that_looks_like_numbers_stays_text(name):
    assert group_of(TYPED, hparams=(name,)).raw_hparams[name].tolist() == TYPED[name].tolist()
    with pytest.raises(AnalysisError, match="not a number"):
        group_of(TYPED, measures=(name,))


def test_large_seeds_are_told_apart():
    assert group_of(TYPED.assign(augment=True, optimizer="sgd")).configurations.nunique() == 1


def test_arrays_in_cells_and_a_header_of_two_levels():
    columns = {
        ("params", "layers"): [np.array([8, 4]), np.array([8, 2])],
        ("gap", ""): [0.1, 0.2],
        ("norm", ""): [1, 2],
    }
    assert group_of(pd.DataFrame(columns)).hparams["params.layers"].tolist() == ["[8, 4]", "[8, 2]"]


@pytest.mark.parametrize(
    "text",
    [
        '[{"id": "001", "gap": 0.5}, {"gap": NaN, "id": "002"}]',
        '\ufeff{"id": "001", "gap": 0.5}\r\n\r\n{"id": "002"}\r\n',
        '{"project": "p", "tags": [], "runs": [{"id": "001", "gap": 0.5}, {"id": "002", "gap": null}]}',
    ],
)
def test_json_records(tmp_path, text):
    (tmp_path / "t.json").write_text(text)
    expected = pd.DataFrame({"id": ["001", "002"], "gap": [0.5, np.nan], "group": "all"})
    pd.testing.assert_frame_equal(load(tmp_path / "t.json"), expected)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.json", "[]", "has no runs"),
        ("t.json", "", "has no runs"),
        ("t.json", '{"gap": {"0": 1}}', "orient='records'"),
        ("t.json", "[1, 2]", "not one list of objects"),
        ("t.jsonl", '{"gap": 1}\n{"gap": ', "line 2"),
        ("t.json", '[{"gap": 1, "gap": 2}]', "two values for 'gap'"),
        ("t.json", '[{"a.b": 1, "a": {"b": 2}}]', "two different values for 'a.b'"),
        ("t.csv", "gap,config\n1,{'lr': 1}\n2,{'lr': print(2)}\n", "Row 3 of column 'config' is not a dictionary"),
    ],
)
def test_what_is_no_list_of_runs_is_refused(tmp_path, refusal, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal(name)


def test_a_printed_dictionary_may_hold_numpy_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("name,summary\na,{'gap': np.float64(0.25)}\nb,{'gap': -inf}\n")
    assert load(tmp_path / "t.csv")["summary.gap"].tolist() == [0.25, -np.inf]
