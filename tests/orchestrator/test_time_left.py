"""The live view's time left, on recorded and made-up timings. Nothing here reads a clock."""

from dataclasses import replace

import numpy as np
import pytest

from gensweep.orchestrator.costs.fit import Case, predict, seconds_by_work
from gensweep.orchestrator.view.time_left import TimeLeft
from gensweep.worker.config import THESIS_MEASURES, MeasureRequest, Run, RunConfig
from gensweep.worker.store.survey import RunState
from scripts.benchmark.time_left.recordings import RECORDINGS, Cost, Recording
from scripts.benchmark.time_left.replay import SETTINGS, Setting, plan_of, replay
from scripts.benchmark.time_left.scores import Look, score
from scripts.benchmark.time_left.watch import looks_in


def equal_runs(count, **settings):
    """Each has 10 epochs of 2 seconds, and is measured in 10."""
    config = RunConfig(**{"milestone": 0, "max_epochs": 10} | settings)
    measures = tuple(map(MeasureRequest, THESIS_MEASURES))
    return Recording({Run(replace(config, seed=seed), "all", measures): Cost(10, 20, 10, 0) for seed in range(count)})


def after_one_epoch(recording, **others):
    """The first look, when the first run has done an epoch. `others` is the state of the rest."""
    plan = plan_of(recording, Setting())
    states = dict.fromkeys(plan.states, RunState(**others))
    states[plan.missing[0].run_id] = RunState(attempt={"epoch": 1, "seconds": 2}, is_active=True)
    return TimeLeft(plan).look(states, list(states), now=0)


def assert_within(factor, recording, setting):
    found = score(replay(recording, setting, looks=40))
    assert 1 / factor < found.least and found.most < factor and found.within_two == 1, found


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *(("miniature", setting) for setting in SETTINGS),
        ("miniature, measure transfer", "one device"),
        ("miniature, measure transfer", "two, 2 s between runs"),
        ("thesis, mlp", "four"),
        ("thesis, simulated", "one device"),
        ("thesis, simulated, a cost a layer", "one device"),
    ],
)
def test_it_is_within_a_factor_of_two_once_a_tenth_of_the_runs_are_done(name, setting):
    assert_within(2, RECORDINGS[name](), SETTINGS[setting])


@pytest.mark.parametrize("slowness", [0.05, 50])
def test_it_learns_what_a_new_measure_costs(slowness):
    costs, trained = RECORDINGS["miniature, measure transfer"]()
    scaled = {run: Cost(cost.epochs, *(slowness * seconds for seconds in cost[1:])) for run, cost in costs.items()}
    assert_within(2, Recording(scaled, trained), Setting())


@pytest.mark.parametrize(
    "setting",
    [Setting(), Setting(devices=2), Setting(gap=60), Setting(done_before=0.5, earlier_slowness=10)],
    ids=["alone", "two devices", "slow starts", "other hardware"],
)
def test_equal_runs_are_foretold_closely(setting):
    looks = replay(equal_runs(40), setting, looks=150)
    assert score(looks).median == pytest.approx(1, rel=0.1)


def test_the_first_epoch_gives_an_estimate_which_is_an_upper_bound_if_runs_can_stop_early():
    assert after_one_epoch(equal_runs(3)) == (pytest.approx(3 * 30 - 2), False)
    assert after_one_epoch(equal_runs(3, milestone=0.1)) == (pytest.approx(3 * 30 - 2), True)


@pytest.mark.parametrize(("launch", "runs"), [("replay", 1), ("an earlier one", 3)])
def test_a_run_that_failed_counts_only_if_it_will_be_tried_again(launch, runs):
    left = after_one_epoch(equal_runs(3), attempt={"state": "failed", "launch": launch})
    assert left.seconds == pytest.approx(runs * 30 - 2)


def test_a_run_is_not_shared_among_devices():
    nearly_done = {"attempt": {"epoch": 9, "seconds": 18}, "is_active": True}
    assert after_one_epoch(equal_runs(3), **nearly_done).seconds == pytest.approx(30 - 2)


def test_nothing_is_said_while_no_run_is_at_work():
    plan = plan_of(equal_runs(4), Setting(done_before=0.5))
    assert TimeLeft(plan).look(plan.states, [run.run_id for run in plan.missing], now=0) is None


def test_the_fit_finds_each_settings_factor_for_a_combination_that_it_has_not_seen():
    truth = {("sgd", 1): 1, ("sam", 1): 2, ("sgd", 4): 3}
    known = [Case(1, {"optimizer": optimizer, "views": views}) for optimizer, views in truth] * 50
    [(least, likely, most)] = predict(known, [*truth.values()] * 50, [Case(1, {"optimizer": "sam", "views": 4})], 1)
    assert least <= likely == pytest.approx(6, rel=0.05) and likely <= most


@pytest.mark.parametrize("power", [0.25, 1])
def test_large_networks_show_whether_small_ones_will_be_cheap(power):
    works = np.linspace(100, 400, 30)
    small, large = seconds_by_work(works, works**power, [20, 400])
    assert small / large == pytest.approx(0.05**power, rel=0.15)


def test_the_benchmark_reads_the_view_and_ends_with_the_last_run():
    lines = [
        (0, "demo: 1,004 runs, 1,000 done, 4 to go."),
        (10, "1,000 of 1,004 runs done, 0 running, 0 failed"),
        (50, "\x1b[2K1,001 of 1,004 runs done, 1 running, 0 failed; up to 2 min left"),
        (90, "1,003 of 1,004 runs measured, 1 running, 0 failed; about 10 s left"),
        (110, "1,004 of 1,004 runs done, 0 running, 0 failed"),
        (150, "1,004 of 1,004 runs done, 0 running, 0 failed"),
    ]
    first, *looks = looks_in(lines)
    assert np.isnan(first.ratio) and looks == [Look(0.25, 0.4, 2), Look(0.75, 0.8, 0.5)]
    assert score([first, *looks, Look(0.75, 0.85, 3), Look(0.75, 0.95, 9)]) == (2, 0.5, 2, 3, pytest.approx(2 / 3))
