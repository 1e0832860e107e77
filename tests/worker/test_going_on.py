"""Runs that go on from an earlier one. The oracle is the same run, trained from the start in another store."""

import json
import random
import shutil
from dataclasses import replace

import pytest
import torch

from gensweep.orchestrator.costs.remainder import remainder
from gensweep.worker.training.steps import Steps
from tests.worker import own_optimizers as mine
from tests.worker import own_state
from tests.worker.launching import launch, outcome, plan, run_of, state_of, table
from tests.worker.own_optimizers import own
from tests.worker.samples import small
from tests.worker.test_snapshots import LEARNING, own_measure

pytestmark = pytest.mark.filterwarnings("ignore:Run .* takes eager steps")

NOISY = small("resnet", train_size=40, augment=True, dropout=0.1, milestone=0, max_epochs=3, burn_in_steps=4, lr=0.01)
CONVERGING = replace(LEARNING, lr=0.02, milestone=0.5, max_epochs=30)


def go_on(folder, config, snapshots=(), **changes):
    """What it took to follow `config` with those changes. The result must be a fresh one's, and the old one stay."""
    first, second = run_of(config, snapshots), run_of(replace(config, **changes), snapshots)
    launch(folder / "store", first)
    before, launched = outcome(folder / "store", first), launch(folder / "store", second)
    launch(folder / "fresh", second)
    assert outcome(folder / "store", second) == outcome(folder / "fresh", second)
    assert outcome(folder / "store", first) == before
    return launched


CASES = {
    **{name: lambda name=name: replace(NOISY, optimizer=name) for name in ("sgd", "sgld", "adam", "adamw")},
    "momentum": lambda: replace(NOISY, momentum=0.9, weight_decay=0.01, warmup_epochs=4),
    "sam": lambda: replace(NOISY, optimizer="sam", momentum=0.9),
    "views and bf16": lambda: replace(NOISY, views=2, precision="bf16"),
    "own schedule": lambda: own(NOISY, schedule=own_state.halving),
    "library layers": lambda: own(NOISY, model=own_state.with_library_layers),
    **{
        name: lambda name=name: own(replace(NOISY, model="mlp"), optimizer=own_state.of_torch(name))
        for name in ("Adadelta", "Adafactor", "Adagrad", "Adamax", "ASGD", "Muon", "NAdam", "RAdam", "Rprop")
    },
    "stashed activations": lambda: own(NOISY, model=own_state.with_a_stash),
    "own network": lambda: own(replace(NOISY, optimizer="adam"), model=mine.noisy_network),
    **{
        f"own {each.__name__}": lambda each=each: own(NOISY, optimizer=each)
        for each in (mine.rmsprop, mine.lbfgs, mine.SharpnessAware, mine.Langevin)
    },
}


@pytest.mark.parametrize("case", CASES)
def test_more_epochs_cost_only_the_new_ones(tmp_path, case):
    config = CASES[case]()
    assert go_on(tmp_path, config, max_epochs=5) == ([4, 5], 3, None)
    assert launch(tmp_path / "store", run_of(replace(config, max_epochs=6))) == ([6], 5, None)


@pytest.mark.parametrize("case", ["sgld", "adam"])
def test_on_a_gpu_too(tmp_path, cuda, case):
    assert go_on(tmp_path, replace(CASES[case](), model="mlp"), [2, 3], max_epochs=5) == ([4, 5], 3, None)


def test_snapshots_are_handed_on_and_taken_further(tmp_path):
    snapshots = ["log", 6, 7, "loss=1.5", "loss=0.1", "error=0", "loss=0"]
    launched = go_on(tmp_path, replace(CONVERGING, milestone=0, max_epochs=6), snapshots, max_epochs=20)
    assert launched.epochs == list(range(7, 21))


def test_a_run_that_had_converged_trains_no_epoch_and_repeats_no_built_in_measure(tmp_path):
    launched = go_on(tmp_path, CONVERGING, ["log", "loss=0.01"], max_epochs=60)
    assert launched.epochs == [] and 1 < launched.reused < 30
    runs = [run_of(replace(CONVERGING, max_epochs=count)) for count in (30, 60)]
    for data_set in ("measures", "snapshot_measures"):
        assert table(tmp_path / "store", data_set, runs[0]).seconds.equals(
            table(tmp_path / "store", data_set, runs[1]).seconds
        )


def test_a_tighter_milestone_goes_on_and_can_keep_the_old_one_as_a_snapshot(tmp_path):
    epochs = launch(tmp_path / "store", run_of(CONVERGING)).epochs
    tighter = run_of(replace(CONVERGING, milestone=0.05), ["loss=0.5"])
    more = launch(tmp_path / "store", tighter).epochs
    assert more and epochs + more == launch(tmp_path / "fresh", tighter).epochs
    assert outcome(tmp_path / "store", tighter) == outcome(tmp_path / "fresh", tighter)


@pytest.mark.slow
def test_whatever_rules_follow_each_other_each_result_is_a_fresh_ones(tmp_path):
    chance, kinds = random.Random(0), set()
    rules = [("loss", value) for value in (0, 0.05, 0.3, 0.31, 1.5)] + [("error", value) for value in (0, 0.1, 0.5)]
    for number in range(36):
        stop_on, milestone = chance.choice(rules)
        config = replace(
            CONVERGING, train_size=300, lr=0.005, stop_on=stop_on, milestone=milestone, max_epochs=chance.randint(1, 9)
        )
        run, store = run_of(config), tmp_path / f"store {number // 4}"
        if (store / "runs" / f"{run.run_id}.parquet").exists():
            continue
        launched, fresh = launch(store, run), launch(tmp_path / str(number), run)
        assert outcome(store, run) == outcome(tmp_path / str(number), run)
        assert launched.epochs == fresh.epochs[launched.reused :]
        kinds.add(launched.obstacle or ("went on" if launched.reused and launched.epochs else "other"))
    assert len(kinds) == 4, kinds


def test_it_starts_from_the_furthest_state_that_it_passes(tmp_path):
    for epochs in (2, 4, 8):
        launch(tmp_path, run_of(replace(LEARNING, max_epochs=epochs)))
    assert launch(tmp_path, run_of(replace(LEARNING, max_epochs=6))) == ([5, 6], 4, None)


@pytest.mark.parametrize(("max_epochs", "trained"), [(4, []), (12, list(range(5, 13)))])
def test_it_goes_on_from_the_checkpoint_of_an_interrupted_run(tmp_path, max_epochs, trained):
    launch(tmp_path / "store", run_of(LEARNING, ["log"]), stop_before=5)
    run = run_of(replace(LEARNING, max_epochs=max_epochs), ["log"])
    assert launch(tmp_path / "store", run) == (trained, 4, None)
    launch(tmp_path / "fresh", run)
    assert outcome(tmp_path / "store", run) == outcome(tmp_path / "fresh", run)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (lambda: replace(NOISY, schedule="cosine"), "the schedule cosine depends on max_epochs"),
        (lambda: replace(NOISY, schedule="step"), "the schedule step depends on max_epochs"),
        (lambda: own(NOISY, schedule=own_state.linear), "depends on max_epochs"),
        (lambda: own(NOISY, optimizer=own_state.scheduled), "a scheduler of its own"),
        (lambda: own(NOISY, optimizer=mine.on_a_plateau), "no checkpoint holds it"),
        (lambda: own(NOISY, optimizer=own_state.Lookahead), "Lookahead.slow changes in training"),
        (lambda: own(NOISY, model=own_state.counting_in_a_dict), "network.counts changes in training"),
        (lambda: own(NOISY, model=own_state.frozen_later), "network.first.weight.requires_grad changes"),
        (lambda: own(NOISY, objective=own_state.anchored_in_a_list), "network.anchors changes"),
        (lambda: own(NOISY, objective=own_state.anchored_on_the_weights), ".anchor changes"),
        (lambda: own(NOISY, optimizer=own_state.Fading), "Fading.factor changes"),
        (lambda: own(NOISY, model=own_state.Counting), "network.calls changes in evaluation mode"),
    ],
)
def test_where_the_paths_differ_it_says_why_and_starts_over(tmp_path, config, words):
    launched = go_on(tmp_path, config(), max_epochs=5)
    assert launched[:2] == ([1, 2, 3, 4, 5], 0) and words in launched.obstacle


def test_a_cosine_schedule_goes_on_to_a_tighter_milestone(tmp_path):
    launched = go_on(tmp_path, replace(CONVERGING, schedule="cosine"), milestone=0.1)
    assert launched.reused and launched.epochs[0] == launched.reused + 1


def test_a_run_that_diverged_is_taken_over(tmp_path):
    assert go_on(tmp_path, small("mlp", lr=1e6, train_size=64), max_epochs=800).epochs == []


def its_max_epochs(run):
    return run.settings["max_epochs"]


def test_a_users_measure_is_taken_again(tmp_path):
    for count in (30, 60):
        launch(tmp_path, run := run_of(replace(CONVERGING, max_epochs=count), [1], (), [own_measure(its_max_epochs)]))
        assert [list(table(tmp_path, name, run).value) for name in ("measures", "snapshot_measures")] == [[count]] * 2


@pytest.mark.parametrize(
    ("config", "changes", "reused"),
    [(NOISY, {"max_epochs": 5}, True), (CONVERGING, {"max_epochs": 60}, True), (LEARNING, {"max_epochs": 12}, False)],
)
def test_without_the_optimisers_state_only_plain_sgd_and_runs_that_converged_are_reused(
    tmp_path, config, changes, reused
):
    launch(tmp_path / "store", run_of(config))
    for name in ("optimizer.ckpt", "course.json"):
        next(tmp_path.glob(f"store/weights/*/*/{name}")).unlink()
    run = run_of(replace(config, **changes))
    launched, fresh = launch(tmp_path / "store", run), launch(tmp_path / "fresh", run)
    assert launched.epochs == fresh.epochs[launched.reused :] and bool(launched.reused) == reused
    assert launched.obstacle == (None if reused else "the store does not have the earlier run's optimiser state")
    assert outcome(tmp_path / "store", run) == outcome(tmp_path / "fresh", run)


def test_a_result_stands_by_itself_once_the_earlier_one_is_deleted(tmp_path):
    runs = [run_of(replace(LEARNING, max_epochs=count), ["log"]) for count in (5, 7, 9)]
    for run in runs[:2]:
        launch(tmp_path / "store", run)
    shutil.rmtree(tmp_path / "store" / "weights" / runs[0].run_id)
    assert launch(tmp_path / "store", runs[2]).epochs == [8, 9]
    launch(tmp_path / "fresh", runs[2])
    assert outcome(tmp_path / "store", runs[2]) == outcome(tmp_path / "fresh", runs[2])


@pytest.mark.parametrize("planned_from_status", [True, False])
def test_a_first_releases_checkpoint_of_a_users_network_is_not_gone_on_from(tmp_path, planned_from_status):
    config = own(NOISY, model=mine.noisy_network)
    launch(tmp_path, run_of(config), stop_before=3)
    (file,), (status,) = tmp_path.glob("attempts/*/*.checkpoint.pt"), tmp_path.glob("attempts/*/*.status.json")
    saved = torch.load(file, weights_only=True)
    torch.save({key: saved[key] for key in ("state", "losses", "seconds", "weights", "optimizer")}, file)
    if planned_from_status:
        status.write_text(json.dumps(json.loads(status.read_text()) | {"course": None, "checksum": None}))
    launched = launch(tmp_path, run_of(replace(config, max_epochs=4)))
    assert launched.epochs == [1, 2, 3, 4] and ("0.1.0" in str(launched.obstacle)) == planned_from_status


def test_another_count_of_threads_is_noted_and_repeated_epoch_by_epoch(tmp_path, monkeypatch):
    config, counts, run_epoch = replace(NOISY, train_size=200), [], Steps.run_epoch
    monkeypatch.setattr(Steps, "run_epoch", lambda *both: counts.append(torch.get_num_threads()) or run_epoch(*both))
    torch.set_num_threads(2)
    try:
        launch(tmp_path, run_of(config))
    finally:
        torch.set_num_threads(1)
    launch(tmp_path, run := run_of(replace(config, max_epochs=6)))
    assert "different counts of threads" in table(tmp_path, "runs", run).note[0]
    launch(tmp_path, run_of(run.config, [5]))
    assert counts == [2, 2, 2, 1, 1, 1, 2, 2, 2, 1, 1]


@pytest.mark.parametrize("max_epochs", [10, 12])
@pytest.mark.parametrize(("snapshots", "again"), [([2, 6, "loss=2"], 0), ([2, 4], 4)])
def test_the_plan_counts_training_again_for_what_an_interrupted_run_has_passed(tmp_path, max_epochs, snapshots, again):
    launch(tmp_path, first := run_of(LEARNING, [2, "loss=2"]), stop_before=7)
    run = plan(tmp_path, run_of(replace(LEARNING, max_epochs=max_epochs), snapshots))[0]
    left = remainder(run, {each.run_id: state_of(tmp_path, each) for each in (first, run)})
    assert left.to_repeat == again and left.most_epochs == len(launch(tmp_path, run).epochs)
