"""Data that the device cannot hold, and the work that measures share."""

import copy
import gc
from collections import Counter

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from gensweep.worker.data import examples
from gensweep.worker.measures import MeasureConfig, compute_measure, free_passes, requests
from tests.library.samples import Reader, seeded, texts, values  # noqa: F401
from tests.worker.samples import FEW, WITHOUT_RETRAINING, digits, finished, fitted

NAMES = ["margin", "final_grad_variance", "cosine_stiffness_train_test", "adversarial_sharpness"]


@pytest.mark.filterwarnings("ignore:Its gradients are taken an example at a time")
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_model_on_a_gpu_has_the_cpus_values(cuda, monkeypatch, is_streamed):
    def on_the_device(run):
        return next(run.batches())[0]["mask"].is_cuda and run.train.targets.is_cuda != is_streamed

    if is_streamed:
        monkeypatch.setattr(examples, "RESIDENT_SHARE", 0)
    model, train, test = Reader(), texts(), texts()
    found = values(copy.deepcopy(model).to(cuda), train, [*NAMES, on_the_device], test=test, ascent_steps=2)
    assert found == pytest.approx(
        values(model, train, NAMES, test=test, ascent_steps=2) | {"on_the_device": 1}, rel=1e-3
    )


def test_data_larger_than_the_device_is_streamed(pretend_gpu):
    model, data = nn.Linear(500, 3), TensorDataset(torch.randn(1000, 500), torch.arange(1000) % 3)
    names = ["margin", "final_grad_variance"]
    expected = values(model, data, names)
    pretend_gpu.memory.total = pretend_gpu.memory.limit = data.tensors[0].nbytes // 2
    assert values(model.to("cuda"), data, names) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("order", [1, -1])
def test_shared_work_is_done_once_and_freed_after_its_last_measure(order):
    class Counting(dict):
        def __setitem__(self, key, value):
            done[key] += 1
            super().__setitem__(key, value)

    run, done, held = finished(fitted("mlp"), *digits()), Counter(), {}
    run.shared = Counting()
    waiting = list(requests(MeasureConfig(("all",), **FEW)))[::order]
    while waiting:
        row = compute_measure(waiting.pop(0), run)
        free_passes(run, waiting)
        held[row["measure"]] = {key[0].__name__ for key in run.shared}
    assert len(done) >= 7 and set(done.values()) == {1} and not run.shared
    assert ("weight_noise" in held["value_sensitivity"]) == (order == 1)
    assert not held["sharpness_bound" if order == 1 else "vc_bound"] & {"_chain", "_mu"}
    assert list(held) == list(WITHOUT_RETRAINING)[::order]


def test_a_later_measure_has_the_memory_of_earlier_ones(pretend_gpu):
    def in_use(run):
        return pretend_gpu.memory.live

    model, data = nn.Linear(300, 300).to("cuda"), (torch.randn(4, 300), torch.arange(4))
    gc.collect()
    alone = values(model, data, ["margin", in_use])["in_use"]
    gc.collect()
    after = values(model, data, ["value_sensitivity", "pac_bayes_kl", "final_grad_variance", in_use], noise_draws=2)
    assert after["in_use"] - alone < model.weight.nbytes / 10
