"""Columns that are not what their names suggest, added to `exports/plain.csv`."""

import numpy as np
import pandas as pd
import pytest

from gensweep.analysis import AnalysisError
from tests.analysis.test_exports import CONFIGURATIONS, NUMBER, PLAIN, study_of

GATHERED = PLAIN.assign(Group=[f"config {number}" for number in CONFIGURATIONS])
FAILED = NUMBER % 10 == 3


def assert_clean(study):
    (group,) = study.groups
    assert group.measures.to_dict("list") == {"sharp": PLAIN.sharp.tolist()}
    assert group.configurations.tolist() == CONFIGURATIONS


@pytest.mark.parametrize(
    "runs",
    [
        GATHERED,
        GATHERED.drop(columns="seed"),
        GATHERED.drop(columns="width"),
        GATHERED.drop(columns="seed").rename(columns={"width": "n_embd"}),
        GATHERED.assign(Group=NUMBER),
        GATHERED.assign(Group=[1, *CONFIGURATIONS[1:]]),
    ],
)
def test_groups_that_only_gather_seeds_are_pooled(runs):
    study = study_of(runs)
    assert_clean(study)
    assert "so they are pooled; --group group keeps them apart" in " ".join(study.notes)


def test_other_groups_stay_apart():
    assert len(study_of(GATHERED, group="group").groups) == 12
    swept_within = PLAIN.assign(group=PLAIN.lr.astype(str) + (PLAIN.seed < 3).astype(str))
    for runs in swept_within, swept_within.rename(columns={"width": "rho"}):
        assert len(study_of(runs).groups) == swept_within.group.nunique()


def test_a_few_groups_of_one_configuration_are_pointed_out():
    assert "only seeds are compared" in " ".join(study_of(GATHERED[:15]).notes)


@pytest.mark.parametrize(
    "columns",
    [
        {"seed": 42, "trial": PLAIN.seed},
        {"learning_rate": PLAIN.lr / (2 + NUMBER % 5)},
        {"Runtime": NUMBER, "num_classes": 10, "log_every": 50},
        {"plot._type": "image-file", "plot.size": NUMBER, "plot.width": NUMBER},
        {"datetime_start": "2024-01-01", "value_accuracy": PLAIN.test_acc},
        {"Number": NUMBER, "Value": PLAIN.test_acc},
        {"iter": NUMBER, "total time (s)": NUMBER, "warmup_time": NUMBER},
        {"augment": ["true", "TRUE", "True"] * 20},
    ],
)
def test_extra_columns_change_nothing(columns):
    assert_clean(study_of(PLAIN.assign(**columns)))


def test_a_fold_in_hparams_is_a_setting_beside_a_seed():
    assert_clean(study_of(PLAIN.rename(columns={"width": "fold"}), hparams=("lr", "fold")))


def test_a_split_of_fractions_is_no_seed():
    runs = PLAIN.drop(columns="seed").assign(**{"config/split": 0.5 + PLAIN.seed / 10})
    assert "config/split" in study_of(runs).groups[0].hparams


def test_a_log_without_names_is_taken_at_each_runs_last_epoch():
    log = pd.concat([PLAIN.assign(epoch=epoch, sharp=PLAIN.sharp + 3 - epoch) for epoch in (1, 2)])
    log = pd.concat([log, PLAIN.assign(epoch=3)])
    study = study_of(log)
    assert_clean(study)
    assert "If epoch is a setting, name it in --hparams" in " ".join(study.notes)
    assert len(study_of(log, hparams=("lr", "width", "epoch")).groups[0].gap) == 180


def test_a_state_is_found_under_any_prefix():
    runs = PLAIN.assign(**{"attributes.status": np.where(FAILED, "FAILED", "FINISHED")})
    assert len(study_of(runs).groups[0].gap) == 54


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"diverged": FAILED}, "marked as diverged"),
        ({"converged": 1 - FAILED}, "not marked as converged"),
        ({"exit_code": 137 * FAILED}, "ended with an exit code other than 0"),
        ({"lifecycle_stage": np.where(FAILED, "deleted", "active")}, "marked as deleted in column lifecycle_stage"),
        ({"result": np.where(FAILED, "FAIL", "PASS")}, "marked as fail in column result"),
    ],
)
def test_runs_that_a_flag_casts_doubt_on_are_pointed_out(columns, said):
    study = study_of(PLAIN.assign(**columns))
    assert_clean(study)
    assert f"Counted, though {said}: 6 runs" in " ".join(study.notes)


def test_a_failed_run_may_have_words_for_its_results():
    runs = PLAIN.astype(object)
    runs.loc[FAILED, ["test_acc", "sharp"]] = "OOM"
    assert len(study_of(runs.assign(status=np.where(FAILED, "failed", "ok"))).groups[0].gap) == 54
    with pytest.raises(AnalysisError, match="holds 'OOM'"):
        study_of(runs.assign(status="ok"))


def test_a_table_without_a_gap_is_told_how_to_make_one():
    with pytest.raises(AnalysisError, match="; or one minus another, as A-B"):
        study_of(PLAIN, gap="gap")


@pytest.mark.parametrize("name", ["Run #", "restart", "cv_fold", "config/rep_id", "split"])
def test_a_counter_of_each_configurations_runs_is_their_seed(name):
    assert_clean(study_of(PLAIN.rename(columns={"seed": name})))
