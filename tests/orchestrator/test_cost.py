import re

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from gensweep.orchestrator.costs.runtime import Timing, disk_bytes, epoch_work, epochs_left, estimate
from gensweep.orchestrator.sweep import load_sweep
from gensweep.worker.config import THESIS_MEASURES, MeasureRequest, Run, RunConfig
from gensweep.worker.networks import build_network
from gensweep.worker.store.survey import RunState
from tests.worker.own_optimizers import own
from tests.worker.samples import small


def run(measures=THESIS_MEASURES, **settings):
    return Run(RunConfig(**settings), "all", tuple(map(MeasureRequest, measures)))


def seconds(runs, timed, state=None):
    return estimate(runs, {run.run_id: state or RunState() for run in runs}, timed)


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
    assert seconds([run(seed=1)], timed, RunState(row={"epochs": 100})).likely == pytest.approx(10)
    assert seconds([run(["sotl"])], timed, RunState(row={"epochs": 100})).likely == 0
    assert seconds([run(["adversarial_sharpness"])], timed, RunState(row={"epochs": 100})).likely > 10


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
    assert epochs_left(RunConfig(), measuring) == 0
    left = seconds([run()], [Timing(run(), epoch_seconds=1)], measuring)
    assert 0 < left.most < 20 and left.lengths_are_known


def test_disk_is_near_what_a_run_leaves(unbroken_store):
    runs = load_sweep(str(unbroken_store.parents[1] / "tiny.yaml")).runs
    files = [path for path in unbroken_store.rglob("*") if path.is_file() and path.parent.name != "report"]
    assert sum(disk_bytes(run.config) for run in runs) == pytest.approx(sum(f.stat().st_size for f in files), rel=0.5)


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
