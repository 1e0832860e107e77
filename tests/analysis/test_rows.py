"""Rows that are no runs, or no new evidence, among those of `exports/plain.csv`."""

import pandas as pd
import pytest

from gensweep.analysis import load
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.reading import read_source
from gensweep.analysis.sources.location import locate
from gensweep.analysis.study import make_study
from tests.analysis.test_exports import CONFIGURATIONS, NUMBER, PLAIN, study_of

MEANS = PLAIN.groupby(["lr", "width"], as_index=False).mean()


def below_each_configuration(means):
    return pd.concat([PLAIN, means.set_axis(NUMBER[4::5])]).sort_index(kind="stable")


def study_of_csv(runs, folder):
    runs.to_csv(folder / "t.csv")
    return make_study(read_source(locate(str(folder / "t.csv"))), ReportOptions(gap="train_acc-test_acc"))


@pytest.mark.parametrize(
    "runs",
    [
        below_each_configuration(MEANS.assign(seed="Avg.")),
        below_each_configuration(MEANS.assign(lr="Mean", width=None, seed=None)),
        pd.concat([PLAIN.mean().to_frame("mean").T, PLAIN]),
        pd.concat([PLAIN, PLAIN.describe()]),
    ],
)
def test_summaries_among_the_runs_are_skipped(runs, tmp_path):
    for study in study_of(runs), study_of_csv(runs, tmp_path):
        assert study.groups[0].measures.sharp.tolist() == PLAIN.sharp.tolist()
        assert study.groups[0].configurations.tolist() == CONFIGURATIONS
        assert "as they are summaries: row" in " ".join(study.notes)


def test_a_setting_may_be_a_number_or_mean(tmp_path):
    runs = PLAIN.assign(width=PLAIN.width.astype(object).where(PLAIN.width != 16, "mean"))
    assert study_of_csv(runs, tmp_path).groups[0].configurations.tolist() == CONFIGURATIONS


def test_a_row_without_any_setting_is_pointed_out():
    study = study_of(pd.concat([PLAIN, MEANS[:1].drop(columns=["lr", "width", "seed"])]))
    assert "though every hyper-parameter is empty: row 60;" in " ".join(study.notes)


def test_the_rule_below_a_markdown_header_is_no_run(tmp_path):
    (tmp_path / "t.txt").write_text("| lr | gap |\n|:---|---:|\n| 0.1 | 0.2 |\n| 0.3 | 0.4 |\n")
    assert load(tmp_path / "t.txt").gap.tolist() == [0.2, 0.4]


def test_exports_that_overlap_do_not_make_seeds_independent():
    study = study_of(pd.concat([PLAIN, PLAIN[:30]]))
    assert study.groups[0].configurations.tolist() == CONFIGURATIONS + CONFIGURATIONS[:30]


def test_rows_without_a_seed_among_others_are_pointed_out():
    study = study_of(below_each_configuration(MEANS.assign(seed=None)))
    assert "though they have no seed: row 5, 11," in " ".join(study.notes)
