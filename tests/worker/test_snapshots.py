"""Snapshots, and measures at them. The oracle is the same run, trained in another store and stopped there."""

import json
from dataclasses import replace

import pytest
import torch

from gensweep.format.snapshots import LOG, epochs_among
from gensweep.worker import plugins
from gensweep.worker.config import MeasureRequest
from gensweep.worker.execution.measuring import MeasureFailed
from gensweep.worker.execution.repeating import NotRepeatable
from gensweep.worker.store import Store
from tests.worker.launching import launch, outcome, run_of, state_of, table
from tests.worker.own_optimizers import noisy_network, own
from tests.worker.own_state import Counting
from tests.worker.samples import every_group, small

SCORES = ["train_loss", "train_accuracy", "test_loss", "test_accuracy", "gap"]
LEARNING = small("mlp", width=8, optimizer="adam", lr=0.004, train_size=64, milestone=0, max_epochs=10)


def own_measure(function):
    plugins.admit(
        [plugins.Plugin(f"mine.py:{function.__name__}", function.__name__, plugins.Code(function.__module__, {}))]
    )
    return MeasureRequest(function.__name__, json.dumps({"code": function.__name__}))


def values(rows):
    return rows.set_index("measure")[["value", "standard_error", "reason"]].to_csv(float_format="%r")


def test_log_is_zero_and_the_powers_of_two_up_to_the_last_epoch():
    assert epochs_among([LOG], 1) == [0, 1]
    assert epochs_among([LOG, 5, 9, "loss=1"], 8) == [0, 1, 2, 4, 5, 8]


def assert_snapshots_change_nothing(folder, config):
    plain, watched = run_of(config), run_of(config, [LOG, 3, "loss=2.3", "error=0.8", "loss=0"])
    assert launch(folder / "plain", plain).epochs == launch(folder / "watched", watched).epochs
    with_them, without = (
        outcome(folder / name, plain, ["runs", "curves", "measures"]) for name in ("watched", "plain")
    )
    assert with_them.pop("weights").items() > without.pop("weights").items()
    assert with_them == without


@every_group
def test_taking_snapshots_changes_nothing_in_the_run(tmp_path, group):
    assert_snapshots_change_nothing(tmp_path, small(group, train_size=40, max_epochs=4, dropout=0.1))


@pytest.mark.parametrize("model", [noisy_network, Counting])
def test_nor_in_a_users_network(tmp_path, model):
    assert_snapshots_change_nothing(tmp_path, own(small(train_size=300, max_epochs=4), model=model))


def test_nor_on_a_gpu(tmp_path, cuda):
    assert_snapshots_change_nothing(tmp_path, small("sgld", train_size=40, max_epochs=4, dropout=0.1, augment=True))


def latest_loss_and_norm(run):
    return run.losses[-1] + sum(weight.norm() for weight in run.network().parameters()) + torch.rand(())


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"views": 2, "confusion_size": 8, "optimizer": "sgld"}])
def test_every_measure_and_score_at_an_epoch_is_that_of_the_run_stopped_there(tmp_path, changes):
    config, mine = replace(LEARNING, **changes), [own_measure(latest_loss_and_norm)]
    run = run_of(config, [1, 7], ("all",), mine)
    launch(tmp_path / "whole", run)
    measured, scored = (table(tmp_path / "whole", name, run) for name in ("snapshot_measures", "snapshots"))
    for epoch in (1, 7):
        stopped = run_of(replace(config, max_epochs=epoch), (), ("all",), mine)
        launch(tmp_path / str(epoch), stopped)
        expected = table(tmp_path / str(epoch), "measures", stopped)
        assert values(measured[measured.epoch == epoch]) == values(expected) and expected.value.count() > 10
        row = table(tmp_path / str(epoch), "runs", stopped)
        assert scored[scored.epoch == epoch][SCORES].values.tolist() == row[SCORES].values.tolist()


@pytest.mark.parametrize("afterwards", [False, True])
@pytest.mark.parametrize(("quantity", "value"), [("loss", 1.9), ("error", 0.4)])
def test_a_milestone_is_where_a_run_with_that_milestone_stops(tmp_path, quantity, value, afterwards):
    config, name = replace(LEARNING, augment=True, flip=False, lr=0.02), f"{quantity}={value}"
    stopped, run = run_of(replace(config, stop_on=quantity, milestone=value)), run_of(config, [name])
    epochs = launch(tmp_path / "stopped", stopped).epochs
    assert 1 < len(epochs) < config.max_epochs
    if afterwards:
        launch(tmp_path / "whole", run_of(config))
    assert launch(tmp_path / "whole", run).epochs == (epochs if afterwards else list(range(1, 11)))
    assert table(tmp_path / "whole", "snapshots", run)[["milestone", "epoch"]].values.tolist() == [[name, len(epochs)]]
    expected = table(tmp_path / "stopped", "measures", stopped)
    assert values(table(tmp_path / "whole", "snapshot_measures", run)) == values(expected)


def test_snapshots_afterwards_train_only_that_far_and_equal_those_of_a_sweep(tmp_path):
    run = run_of(LEARNING, [0, 1, 2, 5, 10, 11])
    launch(tmp_path / "sweep", run)
    launch(tmp_path / "later", run_of(LEARNING))
    assert state_of(tmp_path / "later", run).holdings.epochs_to_repeat(run) == 5
    assert launch(tmp_path / "later", run, may_train=False).epochs == [1, 2, 3, 4, 5]
    assert outcome(tmp_path / "later", run) == outcome(tmp_path / "sweep", run)
    assert launch(tmp_path / "later", run_of(LEARNING, [2, 5], ["tse_ema"]), may_train=False).epochs == []

    assert sorted(table(tmp_path / "sweep", "snapshots", run).epoch) == [0, 1, 2, 5, 10]
    sums = table(tmp_path / "sweep", "snapshot_measures", run).query("measure == 'sotl'").set_index("epoch")
    losses = table(tmp_path / "sweep", "curves", run).loss
    assert sums.value[1:].to_dict() == pytest.approx({epoch: losses[:epoch].sum() for epoch in (1, 2, 5)})
    assert "none has been trained yet" in sums.reason[0]


def test_a_run_that_stopped_before_the_epoch_is_measured_at_its_end(tmp_path):
    launch(tmp_path, run_of(LEARNING, measures=()))
    run = replace(run_of(LEARNING, [20]), measure_at=(20,))
    assert launch(tmp_path, run, may_train=False).epochs == []
    assert list(table(tmp_path, "measures", run).measure) == ["sotl", "margin"]


def test_a_milestone_that_was_never_reached_has_no_epoch_and_is_not_sought_twice(tmp_path):
    config = replace(LEARNING, train_size=600, max_epochs=3, lr=1e-5)
    launch(tmp_path, run_of(config))
    assert launch(tmp_path, run_of(config, ["loss=0.001"])).epochs == []  # the run's own checks show it
    run = run_of(config, ["loss=0.001", "loss=0.6"])
    assert launch(tmp_path, run).epochs == [1, 2]
    assert launch(tmp_path, run).epochs == []
    assert table(tmp_path, "snapshots", run).epoch.isna().tolist() == [True, True]
    assert table(tmp_path, "snapshot_measures", run).empty


def test_weights_are_refused_from_the_first_loss_that_does_not_repeat(tmp_path):
    launch(tmp_path, run := run_of(LEARNING))
    curve = table(tmp_path, "curves", run).to_dict("records")
    curve[2]["loss"] *= 1 + 1e-15
    Store(str(tmp_path)).write_rows("curves", run.run_id, curve)
    for seal in tmp_path.glob("attempts/*/*.result.json"):
        seal.unlink()
    with pytest.raises(NotRepeatable, match="epoch 3 gave the loss"):
        launch(tmp_path, run := run_of(LEARNING, [1, 2, 4]))
    assert sorted(outcome(tmp_path, run)["weights"]) == ["epoch1", "epoch2", "final", "initial"]
    assert (
        set(table(tmp_path, "snapshot_measures", run).epoch) == set(table(tmp_path, "snapshots", run).epoch) == {1, 2}
    )


@torch.no_grad()
def moved_since_epoch_3(run):
    with torch.autocast("cpu"):
        draw, earlier = torch.rand(()), run.network(3)
    assert draw != torch.rand(()) and not torch.is_grad_enabled()
    return sum((a - b).norm() for a, b in zip(run.network().parameters(), earlier.parameters(), strict=True))


def test_a_measure_gets_any_earlier_epoch_and_no_later_one(tmp_path):
    mine = [own_measure(moved_since_epoch_3)]
    launch(tmp_path / "kept", kept := run_of(LEARNING, [2, 3], (), mine))
    at = table(tmp_path / "kept", "snapshot_measures", kept).set_index("epoch")
    assert at.value[3] == 0 and "after epoch 3, and the run has not got that far" in at.reason[2]
    assert launch(tmp_path / "made", made := run_of(LEARNING, (), (), mine)).epochs == [*range(1, 11), 1, 2, 3]
    assert values(table(tmp_path / "made", "measures", made)) == values(table(tmp_path / "kept", "measures", kept))


def fails_at_the_start(run):
    return 1 / float(
        sum((a - b).norm() for a, b in zip(*(run.network(m).parameters() for m in (0, "final")), strict=True)).detach()
    )


def test_a_measure_that_raises_at_one_snapshot_keeps_its_other_values(tmp_path):
    run = run_of(LEARNING, [0, 2], ["sotl"], [own_measure(fails_at_the_start)])
    with pytest.raises(MeasureFailed, match="ZeroDivisionError"):
        launch(tmp_path, run)
    assert "snapshot of epoch 0" in state_of(tmp_path, run).failed_measures["fails_at_the_start"]
    assert state_of(tmp_path, run).holdings.lacking_measures(run) == {0: [run.measures[-1]]}


def test_a_run_that_diverges_has_no_snapshots(tmp_path):
    launch(tmp_path, run := run_of(small("mlp", lr=1e6, train_size=64), [LOG, "loss=1"]))
    assert table(tmp_path, "runs", run).state[0] == "diverged" and table(tmp_path, "snapshots", run).empty
