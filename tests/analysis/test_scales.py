"""Per cent mixed with fractions is refused, and what only looks like it is scored."""

import numpy as np
import pandas as pd
import pytest

from gensweep.analysis import AnalysisError
from tests.analysis.test_exports import EXPORTS, NUMBER, PLAIN, study_of


@pytest.mark.parametrize(
    ("name", "gap", "cause"),
    [
        ("percent-in-half.csv", "train_acc-test_acc", "'train_acc' seems to be in percent in row 32, 33,"),
        ("percent-in-one-column.csv", "test_err-train_err", "'test_err' seems to be in percent and 'train_err' a"),
    ],
)
def test_percent_among_fractions_is_refused(refusal, name, gap, cause):
    assert cause in refusal(EXPORTS / name, "--gap", gap)


RATES = PLAIN.assign(train_err=1 - PLAIN.train_acc, test_err=1 - PLAIN.test_acc, gap=PLAIN.train_acc - PLAIN.test_acc)


def in_percent(columns, rows=slice(None)):
    runs = RATES.copy()
    runs.loc[rows, columns] *= 100
    return runs


@pytest.mark.parametrize(
    ("columns", "rows", "gap"),
    [
        (["test_acc"], [7], "train_acc-test_acc"),
        (["train_acc", "test_acc"], NUMBER != 7, "train_acc-test_acc"),
        (["train_acc"], NUMBER, "train_acc-test_acc"),
        (["train_err", "test_err"], NUMBER < 20, "test_err-train_err"),
        (["train_err"], NUMBER < 20, "test_err-train_err"),
        (["gap"], NUMBER % 2 == 0, "gap"),
        (["test_acc"], NUMBER < 20, "gap"),  # as a measure
    ],
)
def test_other_mixtures_are_refused(columns, rows, gap):
    with pytest.raises(AnalysisError, match=r"in percent"):
        study_of(in_percent(columns, rows), gap=gap)


ALL_PERCENT = in_percent(["train_acc", "test_acc", "train_err", "test_err", "gap"])


@pytest.mark.parametrize(
    ("runs", "gap"),
    [
        (ALL_PERCENT, "train_acc-test_acc"),
        (ALL_PERCENT, "test_err-train_err"),
        (ALL_PERCENT.assign(train_err=0.0), "test_err-train_err"),
        (ALL_PERCENT.assign(train_err=0.6), "test_err-train_err"),
        (ALL_PERCENT.assign(gap=np.geomspace(0.05, 30, 60)), "gap"),
        (PLAIN.assign(train_loss=0.01, test_loss=[0.1, 10] * 30), "test_loss-train_loss"),
        (pd.concat([ALL_PERCENT, RATES[:3].assign(state="failed")]), "train_acc-test_acc"),
    ],
)
def test_losses_and_tables_all_in_percent_are_scored(runs, gap):
    assert len(study_of(runs, gap=gap).groups[0].gap) == 60


def test_a_run_at_chance_among_a_hundred_classes_is_kept_with_a_note():
    study = study_of(pd.concat([ALL_PERCENT, PLAIN[:1].assign(train_acc=0.98, test_acc=1.0)]))
    assert len(study.groups[0].gap) == 61
    assert "far smaller in row 60" in " ".join(study.notes)


@pytest.mark.parametrize("names", [("train", "test"), ("train_f1", "test_f1"), ("train/AUC", "val/AUC")])
@pytest.mark.parametrize(("columns", "rows"), [(["train_acc", "test_acc"], NUMBER < 3), (["test_acc"], NUMBER)])
def test_scores_that_are_not_named_as_accuracies_are_checked_too(names, columns, rows):
    renamed = dict(zip(["train_acc", "test_acc"], names, strict=True))
    with pytest.raises(AnalysisError, match=r"in percent"):
        study_of(in_percent(columns, rows).rename(columns=renamed), gap="-".join(names))
    assert len(study_of(ALL_PERCENT.rename(columns=renamed), gap="-".join(names)).groups[0].gap) == 60
