import re
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from gensweep.orchestrator.costs.disk import disk_bytes
from gensweep.orchestrator.costs.measuring import OWN_PASSES, passes
from gensweep.orchestrator.costs.memory import run_bytes, without_smaller
from gensweep.orchestrator.costs.remainder import remainder
from gensweep.orchestrator.costs.runtime import SNAPSHOT_EPOCHS, estimate
from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.orchestrator.costs.timings import Timing, timings
from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.config import THESIS_MEASURES, MeasureRequest, Origin, Run, RunConfig
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.networks import build_network
from gensweep.worker.store.survey import RunState
from tests.worker.own_optimizers import own
from tests.worker.samples import small


def run(measures=THESIS_MEASURES, **settings):
    return Run(RunConfig(**settings), "all", tuple(map(MeasureRequest, measures)))


def seconds(runs, timed, state=None):
    return estimate((remainder(run, {run.run_id: state or RunState()}) for run in runs), timed)


def ended(epochs, measures=(), **more):
    """The state of a run whose epochs took 2 seconds each."""
    row = {"state": "max_epochs", "epochs": epochs, "train_seconds": 2 * epochs, "device": "cpu"}
    weights = frozenset(["initial.pt", "epoch1.pt", "final.pt"])
    row["measure_seconds"] = 10 if measures else 0
    return RunState(row=row, weights=weights, measures=frozenset(map(MeasureRequest, measures)), **more)


@pytest.mark.parametrize("model", ["skipinit", "resnet", "mlp"])
@pytest.mark.parametrize(("width", "depth"), [(8, 2), (16, 4)])
def test_work_is_near_the_operations_that_torch_counts(model, width, depth):
    config = RunConfig(model=model, width=width, depth=depth)
    with FlopCounterMode(display=False) as counter:
        build_network(config, torch.device("cpu"))(torch.zeros(2, 3, 32, 32))
    assert epoch_work(config) == pytest.approx(counter.get_total_flops() / 4 * 50_000, rel=0.1)


def test_a_run_like_one_that_ended_is_likely_to_take_as_long_less_what_it_has_done():
    timed = [Timing(run(), epoch_seconds=2, measure_seconds=10, epochs=100)]
    fresh = seconds([run(seed=1), run(seed=2)], timed)
    assert fresh.least < fresh.likely == pytest.approx(2 * 210) and fresh.likely < fresh.most
    assert fresh.lengths_are_known
    assert seconds([run(seed=1)], timed, RunState(attempt={"epoch": 40})).likely == pytest.approx(130)
    assert seconds([run(seed=1)], timed, ended(100)).likely == pytest.approx(10)
    assert seconds([run(["sotl"])], timed, ended(100)).likely == 0
    assert seconds([run(["adversarial_sharpness"])], timed, ended(100)).likely > 10


def test_the_range_holds_a_run_that_is_slower_in_proportion_to_its_size_or_its_learning_rate_or_not_at_all():
    timed = [Timing(run(), epoch_seconds=2, measure_seconds=0, epochs=100)]
    larger = epoch_work(RunConfig(width=16)) / epoch_work(RunConfig())
    for other, factor in [(run(width=16), larger), (run(lr=0.005), 2)]:
        least, _, most, _ = seconds([other], timed)
        assert least < 200 < 200 * factor < most


def test_with_no_run_ended_the_range_reaches_all_epochs():
    least, _, most, lengths_are_known = seconds([run()], [Timing(run(), epoch_seconds=1)])
    assert least < 10 and most > 400 and not lengths_are_known


def test_a_run_that_is_being_measured_has_no_epochs_left():
    measuring = RunState(attempt={"epoch": 85, "measuring": True})
    assert remainder(run(), {run().run_id: measuring}).most_epochs == 0
    left = seconds([run()], [Timing(run(), epoch_seconds=1)], measuring)
    assert 0 < left.most < 20 and left.lengths_are_known


def test_disk_is_near_what_a_run_leaves(unbroken_store):
    runs = load_sweep(str(unbroken_store.parents[1] / "tiny.yaml")).runs
    files = [path for path in unbroken_store.rglob("*") if path.is_file() and path.parent.name != "report"]
    forecast = sum(disk_bytes(remainder(run, {run.run_id: RunState()})).total for run in runs)
    assert forecast == pytest.approx(sum(file.stat().st_size for file in files), rel=0.5)


def test_each_snapshot_costs_a_pass_and_its_measures():
    timed = [Timing(run(), epoch_seconds=2, measure_seconds=10)]
    kept = replace(run(milestone=0, max_epochs=10), snapshots=("log", 50))  # 0, 1, 2, 4 and 8
    assert seconds([kept], timed).likely == pytest.approx(20 + 10 + 5 * 2 * SNAPSHOT_EPOCHS)
    measured = replace(kept, measure_at=("final", "log", 50))
    assert seconds([measured], timed).likely == pytest.approx(20 + 6 * 10 + 5 * 2 * SNAPSHOT_EPOCHS)
    afterwards = seconds([measured], timed, ended(10, THESIS_MEASURES))
    assert afterwards.likely == pytest.approx(8 * 2 + 5 * 10 + 5 * 2 * SNAPSHOT_EPOCHS)


def test_a_run_that_goes_on_costs_its_new_epochs_at_its_origins_pace():
    earlier, later = run(milestone=0, max_epochs=20), run(milestone=0, max_epochs=50)
    states = {earlier.run_id: ended(20, THESIS_MEASURES), later.run_id: RunState()}
    for is_the_end, expected in [(False, 30 * 2 + 10), (True, 0)]:
        later = replace(later, origins=(Origin(earlier.config, 20, is_the_end),))
        assert estimate([remainder(later, states)], timings([later], states)).likely == pytest.approx(expected)


def test_runs_that_ended_early_say_nothing_of_the_length_of_one_that_goes_on():
    later = replace(run(), origins=(Origin(RunConfig(max_epochs=20), 20, False),))
    left = seconds([later], [Timing(run(seed=1), epoch_seconds=1, measure_seconds=0, epochs=15)])
    assert left.likely == pytest.approx(380) and not left.lengths_are_known


def test_a_run_that_has_its_row_before_its_measures_does_not_make_them_look_free():
    [timing] = timings([run()], {run().run_id: ended(10, attempt={"state": "running", "measuring": True})})
    assert (timing.epoch_seconds, timing.measure_seconds) == (2, None)


def test_the_largest_run_is_among_those_that_are_sized():
    sizes = [(2, 1), (2, 3), (4, 1), (4, 2), (8, 1)]
    configs = [RunConfig(width=w, depth=d, batch_size=b) for w, d in sizes for b in (8, 16)]
    kept = without_smaller(configs)
    assert {(config.width, config.depth) for config in kept} == {(2, 3), (4, 2), (8, 1)}
    assert max(run_bytes(config, None) for config in kept) == max(run_bytes(config, None) for config in configs)


@pytest.mark.slow
def test_a_dry_run_gives_the_basis_of_its_estimate(finished):
    words, hours = ["launch", "tiny.yaml", "--dry-run", "--set", "seeds=[0,1]"], r"Time: \d+ s to \d+ s of one device"
    stored = finished.run(*words, "--only", "seed=1")
    assert re.search(hours, stored)
    assert "the store's timings of 3 runs" in stored
    assert "Time: at most 72 epochs." in finished.run(*words, "--store", "new")
    probed = finished.run(*words, "--store", "new", "--probe")
    assert re.search(hours, probed)
    assert "Basis: a probe of 2 networks" in probed
    assert not (finished.folder / "new").exists()


def test_the_work_of_a_network_that_cannot_take_one_image_is_its_multiply_adds():
    class Squeezing(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1)).squeeze().log_softmax(1)

    assert epoch_work(own(small(train_size=50), model=lambda: Squeezing(64, 10))) == 50 * 64 * 10


def test_work_that_measures_share_counts_once():
    def cost(*names, **settings):
        return sum(passes(requests(MeasureConfig(names, **settings))).values())

    assert cost("pac_bayes_sharpness", "pacbayes_orig", "pacbayes_init") == cost("pacbayes_orig") > 0
    assert cost("pacbayes_orig", "pacbayes_mag_orig") == cost("pacbayes_orig") + cost("pacbayes_mag_orig")
    assert passes([MeasureRequest("hessian_top_eigenvalue", '{"code": "0"}')]) == {"hessian_top_eigenvalue": OWN_PASSES}


@pytest.mark.parametrize(
    ("names", "settings", "trainings"),
    [
        (("all",), {}, 0),
        (("instability", "disagreement"), {"twin_pairs": 3}, 6),
        (("retraining",), {"ticket_rounds": 5}, 2 + 5),
    ],
)
def test_retraining_costs_its_epochs_at_each_time(names, settings, trainings):
    measures = requests(MeasureConfig(names, **settings))
    asked = Run(RunConfig(max_epochs=10, milestone=0), "all", measures, (3,), (3, "final"))
    left = remainder(asked, {asked.run_id: RunState()})
    assert left.most_epochs == 10 + trainings * (3 + 10)
    timed = [Timing(asked, 2.0, measure_seconds=0, epochs=10)]
    assert estimate([left], timed).likely == pytest.approx(2 * (left.most_epochs + SNAPSHOT_EPOCHS))
