import math

import numpy as np
import pandas as pd
import pytest

from gensweep.orchestrator.cluster.identity import ROOT
from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.config import RunConfig
from gensweep.worker.networks import count_parameters
from scripts.benchmark.cases import GROUPS, SIZES, configure
from scripts.gpu_check.projection import project
from scripts.gpu_check.rungs import LEARNING_RATES, NETWORKS, Rung
from scripts.gpu_check.study import share_checked, study


def test_the_study_is_the_default_sweep_and_the_ladder_has_its_extremes():
    runs = load_sweep("thesis", []).runs
    assert sorted((run.group, run.config.run_id) for run in study()) == sorted((run.group, run.run_id) for run in runs)
    sizes = [count_parameters(run.config) for run in runs]
    assert [count_parameters(configure(*case)) for case in NETWORKS.values()] == [min(sizes), max(sizes)]
    assert set(LEARNING_RATES) == {run.config.lr for run in runs}


def test_the_likely_epochs_are_near_those_of_the_replicated_runs():
    taken = pd.read_csv(ROOT.parent / "docs/replication/runs.csv").set_index("run_id").epochs.dropna()
    likely = pd.Series({run.config.run_id: run.epochs for run in study()})[taken.index]
    assert len(taken) == 45 and likely.sum() == pytest.approx(taken.sum(), rel=0.1)


@pytest.mark.parametrize("milestone", [0.01, 0.25])
def test_the_share_checked_is_the_mean_over_an_exponential_fall(milestone):
    losses = np.geomspace(np.log(10), milestone, 100_000)
    assert share_checked(RunConfig(milestone=milestone)) == pytest.approx((milestone / losses).mean(), rel=1e-3)


def timed(**rungs):
    """Every network takes 1 ms a step today, 10 µs an example in a check, and 30 µs in a gradient measure."""
    today = {"step_seconds": 1e-3, "check_seconds": 1e-5, "gradient_seconds": 3e-5}
    rows = {"groups": {f"{group} {size}": today for group in GROUPS for size in SIZES}, "start-up": {"run_seconds": 10}}
    return rows | {f"x: {network}": row for network, row in rungs.items()}


def test_hours_worked_out_by_hand():
    rows = timed(smallest={"step_seconds": 2.5e-4}, largest={"step_seconds": 2.5e-4})
    seconds = {
        "steps": sum(run.epochs for run in study()) * 1563 * 2.5e-4,
        "checks": sum(run.epochs * share_checked(run.config) for run in study()) * 0.5,
        "measures": 270 * (7 * 0.5 + 2 * 1.5),
        "start-up": 54 * 10,
    }
    projection = project(Rung("x", sharing="stacked"), rows, 32)
    assert projection["hours_of"] == pytest.approx({part: value / 3600 for part, value in seconds.items()})
    assert projection["hours"] == pytest.approx(sum(seconds.values()) / 3600)


def test_a_baseline_checks_the_whole_training_set_at_its_own_pace():
    row = {"step_seconds": 4e-3, "check_seconds": 2e-5}
    projection = project(Rung("x", baseline="resident"), timed(smallest=row, largest=row), 32)
    assert projection["epoch_seconds"] == pytest.approx(dict.fromkeys(NETWORKS, 1563 * 4e-3 + 1))


def test_other_networks_gain_between_the_smallest_and_the_largest():
    rows = timed(smallest={"step_seconds": 1e-4}, largest={"step_seconds": 1e-3})
    least, most = (epoch_work(configure(*case)) for case in NETWORKS.values())
    seconds = 0
    for run in study():
        way = min(1, max(0, math.log(epoch_work(run.config) / least, most / least)))
        seconds += run.epochs * 1563 * 1e-4 * 10**way
    assert project(Rung("x"), rows, 32)["hours_of"]["steps"] == pytest.approx(seconds / 3600)


def test_a_rung_that_failed_on_one_network_is_not_projected():
    assert project(Rung("x"), timed(smallest={"step_seconds": 1e-3}), 32) is None
