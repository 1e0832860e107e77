from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.images import to_device
from gensweep.worker.measures.example_gradients import layerwise, per_example
from gensweep.worker.networks import build_network, count_parameters
from gensweep.worker.seeds import generator
from gensweep.worker.sweep_run import sweep_run
from tests.worker import obvious
from tests.worker.linear import LinearRun, assert_calibrated
from tests.worker.samples import (
    CPU,
    digit_images,
    digits,
    every_group,
    finished,
    measured,
    random_images,
    small,
    trained,
)


def test_gradient_variance_of_a_linear_model_has_its_closed_form():
    run = LinearRun(wrong=0.3)
    for sample in (None, 512, 10_000):
        row = measured("final_grad_variance", run, gradient_examples=sample)
        assert row["value"] == pytest.approx(run.gradient_variance(), rel=1e-5) and row["standard_error"] is None


@every_group
def test_gradient_variance_is_that_of_a_loop_over_examples(group, monkeypatch):
    monkeypatch.setitem(layerwise.IMAGES, "cpu", 1 if group == "mlp" else 12)
    (train, test), pixels = digits(20), digit_images(20).train_images
    trainer = trained(small(group), 3, train)
    run = finished(trainer, train, test)
    inputs = obvious.inputs(pixels, pixels, run.train.views if group == "logit_averaging" else None, 1)
    for name, moment in [("initial_grad_variance", "epoch1"), ("final_grad_variance", "final")]:
        network = obvious.Network(trainer.config, trainer.weights[moment])
        gradients = obvious.example_gradients(network, inputs, train.targets)
        assert measured(name, run)["value"] == pytest.approx(gradients.var(0, correction=0).sum().item(), rel=1e-4)


@every_group
def test_layerwise_sums_are_those_of_whole_per_example_gradients(group):
    config = small(group)
    examples, index = digits(20)[0].transformed(config, generator(0)), torch.arange(20)
    network = trained(config, 2, digits(20)[0]).network.eval()
    (squares, total, along), (expected_squares, expected_total, expected_along) = (
        [torch.cat([c.squares for c in chunks]), sum(c.total for c in chunks), torch.cat([c.along for c in chunks])]
        for sums in (layerwise.layerwise_sums, per_example.per_example_sums)
        for chunks in [list(sums(network, examples, index))]
    )
    torch.testing.assert_close(squares, expected_squares, rtol=1e-4, atol=0)
    torch.testing.assert_close(along, expected_along, rtol=1e-4, atol=1e-5)
    assert (total - expected_total).norm() < 1e-5 * expected_total.norm()


def test_gradient_variance_keeps_its_digits_in_a_layer_of_the_studys_size():
    config, images = RunConfig(model="mlp", width=16), random_images(8, (32, 32, 3))
    weights, (train, test) = build_network(config, CPU).state_dict(), to_device(images, CPU)
    inputs = obvious.inputs(images.train_images, images.train_images)
    expected = obvious.example_gradients(obvious.Network(config, weights), inputs, train.targets).var(0, correction=0)
    row = measured("final_grad_variance", sweep_run(config, [1.0], lambda moment: weights, train, test))
    assert row["value"] == pytest.approx(expected.sum().item(), rel=1e-4)


@pytest.mark.parametrize(
    ("group", "room", "most"), [("mlp", 5.5, 5), ("mlp", 0.5, 1), ("mlp", 1e6, 64), ("logit_averaging", 1e6, 16)]
)
def test_only_so_many_gradients_are_held_at_a_time(group, room, most, monkeypatch):
    config = small(group)
    monkeypatch.setitem(per_example.GRADIENT_BYTES, "cpu", int(room * 4 * count_parameters(config)))
    examples = digits(70)[0].transformed(config, generator(0))
    network, passes = build_network(config, CPU), []
    next(per_example.example_gradients(network, examples, torch.arange(1)))  # which sizes them, by a pass of its own
    network.register_forward_hook(lambda *_: passes.append(1))
    sizes = []
    for chunk in per_example.example_gradients(network, examples, torch.arange(70)):
        sizes.append(len(chunk[0]))
        assert len(passes) == len(sizes) and not any(part.requires_grad for part in chunk)
    assert max(sizes) == most and sum(sizes) == 70


@pytest.mark.parametrize("size", [2, 4])
def test_the_mean_over_all_samples_is_the_whole_sets_variance(size, monkeypatch):
    run, values = LinearRun(count=6, scale=0.1, wrong=0.5), []
    for sample in combinations(range(6), size):
        run.behaviour()  # which draws a sample of its own, once
        monkeypatch.setattr(torch, "randperm", lambda *_, sample=sample, **__: torch.tensor(sample))
        run.shared.clear()
        values.append(measured("final_grad_variance", run, gradient_examples=size)["value"])
    assert np.mean(values) == pytest.approx(run.gradient_variance(), rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "model"),
    [(64, {"wrong": 0.3}), (192, {"wrong": 0.3}), (64, {"scale": 1e-3, "offset": 3.0, "wrong": 0.1})],
    ids=["a quarter", "most of the set", "large mean gradient"],
)
def test_a_samples_standard_error_is_its_spread_over_seeds(size, model):
    runs = [LinearRun(seed, count=256, **model) for seed in range(100)]
    rows = [measured("final_grad_variance", run, gradient_examples=size) for run in runs]
    assert_calibrated(rows, runs[0].gradient_variance())


@pytest.mark.parametrize("sample", [None, 63])
@pytest.mark.parametrize("offset", [300.0, 3e4])
def test_the_variance_of_gradients_that_are_much_alike_keeps_its_digits(offset, sample):
    run = LinearRun(count=64, scale=1e-9, offset=offset)
    row = measured("final_grad_variance", run, gradient_examples=sample)
    assert len(set(run.y)) == 1
    assert row["value"] == pytest.approx(run.gradient_variance(), rel=0.02 if sample else 1e-3)


@pytest.mark.parametrize("count", [1, 7])
@pytest.mark.parametrize("model", ["mlp", "skipinit"])
def test_the_variance_over_copies_of_one_example_is_not_below_zero(model, count):
    config, train = small(model=model), digits()[0]
    weights = build_network(config, CPU).state_dict()
    for place in range(8):
        copies = replace(train, inputs=train.inputs[[place] * count], targets=train.targets[[place] * count])
        run = sweep_run(config, [1.0], lambda moment: weights, copies, copies)
        squared_norm = measured("implicit_regulariser", run)["value"]
        assert 0 <= measured("final_grad_variance", run)["value"] < 1e-10 * squared_norm
