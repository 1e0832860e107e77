"""A sweep's run, trained again for a measure: it is the run's own training, and leaves the store as it was."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from gensweep.errors import InputError
from gensweep.orchestrator.view.wording import progress
from gensweep.worker import plugins
from gensweep.worker.config import Options, Run
from gensweep.worker.measures import MEASURES, MeasureConfig, requests
from gensweep.worker.measures.train_again import Retraining
from gensweep.worker.run import execute
from gensweep.worker.seeds import generator
from gensweep.worker.store import heartbeat, layout
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.trainer import Trainer
from tests.worker import own_optimizers as mine
from tests.worker.launching import launch, outcome, run_of, state_of, table
from tests.worker.own_optimizers import own
from tests.worker.samples import digits, finished, measured, same, small, trained

EVERY = ("instability", "disagreement", "ticket_sparsity")
NOISY = small("mlp", augment=True, dropout=0.1, milestone=0, max_epochs=5, weight_decay=0.01, burn_in_steps=1)
CASES = {
    "fused": lambda: replace(NOISY, dropout=0),
    "momentum and schedule": lambda: replace(NOISY, momentum=0.9, schedule="cosine", warmup_epochs=2),
    **{name: lambda name=name: replace(NOISY, optimizer=name, lr=0.01) for name in ("sgld", "adamw", "sam")},
    "batch norm, views and bf16": lambda: replace(NOISY, model="resnet", width=1, views=2, precision="bf16"),
    "own network": lambda: own(NOISY, model=mine.noisy_network),
    **{
        f"own {each.__name__}": lambda each=each: own(NOISY, optimizer=each)
        for each in (mine.lbfgs, mine.SharpnessAware, mine.Langevin)
    },
}
STORED = small("mlp", train_size=40, lr=0.2, momentum=0.5, milestone=0, max_epochs=4)


def random_masks(network):
    draws, weights = generator(0), dict(network.named_parameters())
    return {name: torch.rand(w.shape, generator=draws, device="cpu") < 0.5 for name, w in weights.items() if w.ndim > 1}


def assert_pruned(weights, masks):
    for name, mask in masks.items():
        assert torch.equal(weights[name].cpu() != 0, mask)


@pytest.mark.parametrize("case", CASES)
def test_in_the_runs_order_it_is_the_run_and_in_another_it_is_that_orders_run(case):
    config, sets = CASES[case](), digits()
    trainer = trained(config, 3, sets[0])
    run, state = finished(trainer, *sets), torch.get_rng_state()
    for after in (0, 2):
        same(run.retrained(Retraining(after=after, order_seed=config.seed)).weights, trainer.weights["final"])
    other = run.retrained(Retraining(order_seed=7)).weights
    same(torch.get_rng_state(), state)
    same(other, trained(replace(config, order_seed=7), 3, sets[0]).weights["final"])


@pytest.mark.parametrize("case", CASES)
def test_every_pass_sees_pruned_weights_at_zero(case):
    """Also SAM's second pass, and those of a line search."""
    config, examples = CASES[case](), digits()[0]
    masks = random_masks(Trainer(config, examples).network)
    trainer = Trainer(config, examples, pruned=masks)
    trainer.steps.masks.prune(masks)
    if case != "fused":  # which a hook would turn off
        trainer.network.register_forward_pre_hook(lambda network, _: assert_pruned(network.state_dict(), masks))
    trainer.steps.begin_epoch(1)
    for _ in range(2):
        trainer.steps.step()
        assert_pruned(trainer.network.state_dict(), masks)


@pytest.mark.parametrize("optimizer", ["adam", "sgld", "sam"])
def test_a_captured_step_follows_masks_that_begin_later(optimizer, cuda, monkeypatch):
    config, sets = small("mlp", optimizer=optimizer, lr=0.01, burn_in_steps=1, batch_size=20), digits(device=cuda)
    trainer, replayed, run_epoch = trained(config, 2, sets[0]), [], Steps.run_epoch
    masks, run = random_masks(trainer.network), finished(trainer, *sets)

    def noting(steps, epoch):
        replayed.append(steps.replay is not None)
        return run_epoch(steps, epoch)

    monkeypatch.setattr(Steps, "run_epoch", noting)
    weights = run.retrained(Retraining(after=1, masks=masks)).weights
    assert_pruned(weights, masks)
    assert replayed == [True, True]
    eager = finished(trainer, *(replace(each._moved(torch.device("cpu")), streamed_to=cuda) for each in sets))
    torch.testing.assert_close(eager.retrained(Retraining(after=1, masks=masks)).weights, weights)
    assert replayed[2:] == [False, False]


def test_sparse_gradients_are_masked_too():
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(4, 10, sparse=True)

        def forward(self, images):
            return self.table(images.flatten(1)[:, 20:22].gt(0).long()).sum(1)

    trainer = trained(own(small(), model=lambda: Table()), 2, digits()[0])
    masks = random_masks(trainer.network)
    assert_pruned(finished(trainer, *digits()).retrained(Retraining(masks=masks)).weights, masks)


@pytest.mark.parametrize("k", [0, 1])
def test_it_takes_no_more_trainings_than_it_declares(k, monkeypatch):
    run, asked = finished(trained(small("mlp"), 2, digits()[0]), *digits()), []
    retrained, settings = run.retrained, {"retraining_epoch": k, "twin_pairs": 2, "ticket_rounds": 2}
    monkeypatch.setattr(run, "retrained", lambda each: asked.append(each) or retrained(each))
    for name in EVERY:
        assert measured(name, run, **settings)["reason"] is None
    assert len(asked) == sum(count(settings) for count in {MEASURES[name].trainings for name in EVERY}) == 6 + k


def test_code_that_was_not_named_is_an_error_and_no_null(monkeypatch):
    config = own(small("mlp"), optimizer=mine.rmsprop)
    run = finished(trained(config, 1, digits()[0]), *digits())
    monkeypatch.delitem(plugins._named, config.arguments("optimizer")["code"])
    with pytest.raises(InputError, match=r"needs the run's optimizer .*--code"):
        measured("instability", run)


def values_of(rows):
    return rows.set_index("measure")[["value", "standard_error", "curve"]].sort_index().to_json(double_precision=15)


def test_a_snapshot_is_a_run_that_stopped_there_and_the_run_stays_as_it_is(tmp_path):
    run, short = run_of(STORED, (0, 3), EVERY), run_of(replace(STORED, max_epochs=3), (), EVERY)
    for name, each in {"long": run, "short": short, "unmeasured": run_of(STORED, (0, 3), ())}.items():
        launch(tmp_path / name, each)
    at = table(tmp_path / "long", "snapshot_measures", run)
    assert at[at.epoch == 0].reason.str.contains("has not got past").tolist() == [True] * 3
    assert at[at.epoch == 3].value.notna().all()
    assert values_of(at[at.epoch == 3]) == values_of(table(tmp_path / "short", "measures", short))
    own_results = ("runs", "curves", "snapshots")
    assert outcome(tmp_path / "long", run, own_results) == outcome(tmp_path / "unmeasured", run, own_results)
    launch(tmp_path / "unmeasured", run, may_train=False)  # as `gensweep measure` does
    assert outcome(tmp_path / "unmeasured", run) == outcome(tmp_path / "long", run)


@pytest.mark.parametrize("changes", [{"max_epochs": 5}, {"milestone": 0, "max_epochs": 5}])
def test_a_run_that_goes_on_has_a_fresh_runs_values(tmp_path, changes):
    config = replace(STORED, milestone=0.001)
    first, second = run_of(config, (4,), EVERY), run_of(replace(config, **changes), (4,), EVERY)
    launch(tmp_path / "store", first)
    assert launch(tmp_path / "store", second).reused == 4
    launch(tmp_path / "fresh", second)
    assert outcome(tmp_path / "store", second) == outcome(tmp_path / "fresh", second)
    earlier = table(tmp_path / "store", "measures", first).set_index("measure").seconds
    later = table(tmp_path / "store", "snapshot_measures", second).set_index("measure").seconds
    carried = {name for name in EVERY if earlier[name] == later[name]}
    assert carried == set(EVERY) - ({"ticket_sparsity"} if "milestone" in changes else set())


def test_a_result_that_is_taken_over_gets_the_ticket_of_its_own_milestone(tmp_path):
    config = replace(STORED, max_epochs=30, milestone=1.0)
    first = run_of(config, (), EVERY)
    epochs = len(launch(tmp_path / "store", first).epochs)
    second = run_of(replace(config, milestone=0, max_epochs=epochs), (), EVERY)
    assert launch(tmp_path / "store", second).epochs == []
    earlier, later = (table(tmp_path / "store", "measures", run).set_index("measure") for run in (first, second))
    assert {name for name in EVERY if earlier.seconds[name] == later.seconds[name]} == {"instability", "disagreement"}


def test_status_follows_it_and_a_stop_ends_it(tmp_path, monkeypatch):
    run, seen, run_epoch = Run(STORED, "all", requests(MeasureConfig(("margin", "instability")))), [], Steps.run_epoch
    beats, enter = [], heartbeat.Heartbeat.__enter__

    def stopping(steps, epoch):
        if (steps.config.order_seed, epoch) not in seen and steps.config.order_seed is not None:
            seen.append((steps.config.order_seed, epoch))
        if len(seen) == 6:  # the second twin's second epoch
            (tmp_path / layout.stop_file("launch")).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / layout.stop_file("launch")).write_bytes(b"")
            beats[0]._thread.join()
        return run_epoch(steps, epoch)

    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(heartbeat.Heartbeat, "__enter__", lambda beat: beats.append(beat) or enter(beat))
    monkeypatch.setattr(Steps, "run_epoch", stopping)
    execute(run, Options(str(tmp_path), "launch", patience=0))
    status = state_of(tmp_path, run).attempt
    assert len(seen) == 6 and status["state"] == "stopped"
    assert progress(status, STORED.settings()) == "measuring instability: training 2, at epoch 3/4"
    assert table(tmp_path, "measures", run).measure.tolist() == ["margin"]
