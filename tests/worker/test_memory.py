"""Batches are sized by the memory that they take, and halved when it runs out."""

import pytest
import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

from gensweep.worker import memory
from gensweep.worker.data.images import ImageExamples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.evaluation import means_up_to, predict
from gensweep.worker.measures import MEASURES
from gensweep.worker.networks import build_network
from gensweep.worker.sweep_run import sweep_run
from tests.worker.samples import CPU, FEW, digits, finished, fitted, measured, small


def peak_bytes(work):
    """By torch's own record of its allocator, so with the kernels' scratch space."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return int(torch.tensor([event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())]).cumsum(0).max())


def pictures(count, side):
    images = torch.randn(count, side, side, 3, generator=torch.Generator().manual_seed(0))
    return ImageExamples(images, torch.arange(count) % 10, torch.zeros(3))


def test_the_bytes_of_an_image_are_those_counted_by_hand():
    network = nn.Sequential(nn.Flatten(), *(layer for _ in range(3) for layer in (nn.LazyLinear(100), nn.ReLU())))
    images = torch.ones(2, 1, 5, 5)
    network(images)
    assert memory.example_bytes(network, images, backward=False) == 4 * (25 + 2 * 100)  # the input, and two layers'
    assert memory.example_bytes(network, images, backward=True) == 4 * (25 + 4 * 100)  # each ReLU's output is kept


def test_sizing_draws_no_random_numbers():
    before = torch.get_rng_state()
    memory.fitting_batch(lambda images: images + torch.rand(()), digits()[0], 128)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["milestone", "value_sensitivity", "final_grad_variance", "adversarial_sharpness"])
@pytest.mark.parametrize("model", ["skipinit", "resnet"])
def test_large_images_stay_near_the_budget(model, name, monkeypatch):
    config, info, examples = small(model=model, width=4), DatasetInfo((64, 64, 3), 10, 48), pictures(48, 64)
    network = build_network(config, CPU, info).eval()

    def work():
        if name == "milestone":
            return means_up_to(torch.inf, "loss", network, examples)["loss"]
        run = sweep_run(config, [1.0], lambda _: network.state_dict(), examples, examples, info=info)
        assert measured(name, run, noise_draws=2, ascent_steps=1)["reason"] is None

    unbounded = peak_bytes(work)
    monkeypatch.setitem(memory.BATCH_BYTES, "cpu", 6 << 20)
    assert peak_bytes(work) < 9 << 20 < unbounded / 2


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("changes", [{"width": 8, "depth": 2}, {"model": "resnet", "width": 16, "depth": 4}])
def test_a_gpus_batch_of_224_pixels_takes_2_gib_at_most(changes, backward, monkeypatch):
    monkeypatch.setitem(memory.BATCH_BYTES, "meta", memory.BATCH_BYTES["cuda"])
    with torch.device("meta") as meta:  # shapes without memory
        network = build_network(small(**changes), meta, DatasetInfo((224, 224, 3), 10, 2048)).eval()
        examples = ImageExamples(torch.empty(2048, 224, 224, 3), torch.empty(2048), torch.zeros(3))
        size = memory.fitting_batch(network, examples, 2048, backward)
        assert 1 << 30 < size * memory.example_bytes(network, examples.first_inputs(size), backward) <= 2 << 30


def with_room_for(images, network, refused, error=torch.OutOfMemoryError):
    def allocate(_, inputs):
        if len(inputs[0]) > images:
            refused.append(len(inputs[0]))
            raise error("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    network.register_forward_pre_hook(allocate)
    return network


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, RuntimeError, MemoryError])
def test_batches_are_halved_until_they_fit(error):
    examples, network, refused = digits(200)[0], build_network(small(), CPU).eval(), []
    expected = predict(network, examples)
    torch.testing.assert_close(predict(with_room_for(20, network, refused, error), examples), expected)
    assert refused == [128, 64, 32]


def test_the_cpus_own_error_counts_as_running_out():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(1 << 60, dtype=torch.uint8)
    assert memory.is_out_of_memory(raised.value)


def test_one_example_that_does_not_fit_is_an_error():
    config, refused = small("logit_averaging"), []
    examples = digits(200)[0].transformed(config, torch.Generator())
    with pytest.raises(torch.OutOfMemoryError):
        means_up_to(1, "loss", with_room_for(3, build_network(config, CPU), refused), examples)["loss"]
    assert refused == [128, 64, 32, 16, 8, 4]


def test_another_error_is_not_tried_again():
    calls = []

    def network(images):
        calls.append(len(images))
        return images.view(2, 64)

    with pytest.raises(RuntimeError, match="invalid for input"):
        predict(network, digits()[0])
    assert calls == [2, 40]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, measure in MEASURES.items() if measure.passes])
def test_a_measure_has_the_same_value_in_halved_batches(name, monkeypatch):
    trainer, refused = fitted("mlp" if name in ("condition_mu", "sharpness_bound") else "resnet"), []
    settings = FEW | {"ascent_steps": 2}
    roomy = finished(trainer, *digits())
    if name == "hessian_trace":  # a network with a hook is not plain, and gets further probes
        unhooked = roomy._networks
        monkeypatch.setattr(roomy, "_networks", lambda *moment: with_room_for(10**6, unhooked(*moment), []))
    expected = measured(name, roomy, **settings)
    run = finished(trainer, *digits())
    network, room = run._networks, trainer.config.batch_size if MEASURES[name].retrains else 8
    monkeypatch.setattr(run, "_networks", lambda *moment: with_room_for(room, network(*moment), refused))
    row = measured(name, run, **settings)
    assert refused and row["value"] == pytest.approx(expected["value"], rel=1e-3)
