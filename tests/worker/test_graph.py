"""That a step can be captured, and that a bad capture is never used."""

import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gensweep.worker.data.images import ImageExamples
from gensweep.worker.device import prepare_device
from gensweep.worker.networks import build_network
from gensweep.worker.training.graph import use_graph
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.trainer import Trainer
from tests.worker.samples import CPU, GROUPS, digits, every_group, same, small

aten = torch.ops.aten
STATEFUL = [small("resnet", momentum=0.9, augment=True), small("sgld")]


class HostReads(TorchDispatchMode):
    """Notes what would make the host wait for a GPU: a value read, a shape that depends on values, a tensor sent."""

    def __init__(self):
        super().__init__()
        self.reads, self.calls = [], []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function, [x for x in args if isinstance(x, int | float)], kwargs))
        tagged = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        if tagged or function in (aten._local_scalar_dense.default, aten.lift_fresh.default):
            self.reads.append(function)
        return function(*args, **kwargs or {})


def new_steps(config, device=CPU):
    return Steps(config, build_network(config, device), digits(72, device)[0])


def snapshot(steps):
    """Listed here again, so that a tensor that `Steps.state` forgot would show."""
    optimizer = [x for name in ("state", "squares") for x in getattr(steps.optimizer, name, [])]
    return [x.clone() for x in (*steps.network.parameters(), *steps.network.buffers(), *optimizer)]


def assert_trains_as_if_untouched(steps):
    untouched = new_steps(steps.config, steps.examples.device)
    same(snapshot(steps), snapshot(untouched))
    assert [steps.run_epoch(epoch) for epoch in (1, 2, 3)] == [untouched.run_epoch(epoch) for epoch in (1, 2, 3)]
    same(snapshot(steps), snapshot(untouched))


every_step = pytest.mark.parametrize(
    "config",
    [
        *map(small, GROUPS),
        small(momentum=0.9, weight_decay=0.1, schedule="cosine"),
        small(model="vgg", optimizer="adamw", lr=0.01, weight_decay=0.1, schedule="cosine", dropout=0.2),
    ],
    ids=[*GROUPS, "momentum", "adamw"],
)


@every_step
def test_a_step_never_reads_back_to_the_host(config):
    steps = new_steps(config)
    with HostReads() as watcher:
        steps.step()
        steps.step(3)
    assert watcher.reads == []
    assert aten.threshold_backward.default in [call[0] for call in watcher.calls]  # it sees the backward pass too


@every_step
def test_an_epoch_reads_back_once(config):
    steps = new_steps(config)
    with HostReads() as watcher:
        steps.run_epoch(1)
    assert watcher.reads == [aten._local_scalar_dense.default]


@pytest.mark.parametrize(
    "read",
    [lambda x: x[0].item(), lambda x: bool(x[0]), lambda x: x[x[0]], lambda x: x[x > 0], lambda x: torch.tensor([1])],
    ids=["item", "if", "0-d index", "mask", "list"],
)
def test_the_watcher_catches_a_read(read):
    values = torch.arange(3)
    with HostReads() as watcher:
        read(values)
    assert watcher.reads


@every_step
def test_every_step_is_the_same_operations_on_tensors_that_stay_in_place(config):
    """A replay repeats the captured step's numbers and addresses, before and after SGLD's burn-in."""
    steps, traces = new_steps(config), []
    for epoch in (1, 2):
        steps.begin_epoch(epoch)
        with HostReads() as watcher:
            steps.step()
        tensors = [*steps.state, steps.order, steps.examples.inputs, steps.examples.views]
        traces.append((watcher.calls, [x.data_ptr() for x in tensors if x is not None]))
        steps.run_epoch(epoch)
    assert traces[0] == traces[1]


def warmed_up(steps):
    steps.begin_epoch(1)
    steps.step()


@pytest.mark.parametrize("config", STATEFUL, ids=["resnet", "sgld"])
def test_a_good_capture_is_used_for_every_full_batch(config):
    steps, replays = new_steps(config), []

    def capture(steps):
        warmed_up(steps)
        return lambda: (replays.append(1), steps.step())

    assert use_graph(steps, capture) is None
    replays.clear()
    assert_trains_as_if_untouched(steps)
    assert len(replays) == 3 * 4


@pytest.mark.parametrize("config", STATEFUL, ids=["resnet", "sgld"])
@pytest.mark.parametrize("in_replay", [False, True])
def test_a_failed_capture_gives_the_reason_and_leaves_eager_steps(config, in_replay):
    def fail():
        warmed_up(steps)
        raise RuntimeError("CUDA error: not permitted\nA page of advice")

    steps = new_steps(config)
    why = use_graph(steps, lambda steps: fail if in_replay else fail())
    assert why == "the CUDA graph could not be captured (CUDA error: not permitted)" and steps.replay is None
    assert_trains_as_if_untouched(steps)


def frozen(pick):
    """A capture whose replays lose their change to one tensor."""

    def capture(steps):
        def replay():
            before = pick(steps).clone()
            steps.step()
            pick(steps).copy_(before)

        return replay

    return capture


def stale_order(steps):
    steps.begin_epoch(1)
    order = steps.order.clone()
    return lambda: (steps.order.copy_(order), steps.step())


BAD_CAPTURES = {
    "empty": (STATEFUL[0], lambda steps: lambda: None),
    "same batch": (STATEFUL[0], frozen(lambda steps: steps.cursor)),
    "no loss": (STATEFUL[0], frozen(lambda steps: steps.loss_sum)),
    "no statistics": (STATEFUL[0], frozen(lambda steps: steps.network.stem[1].running_var)),
    "one slow layer": (small(lr=1e-3), frozen(lambda steps: steps.network.blocks[0].conv1.weight.detach())),
    "no step count": (STATEFUL[1], frozen(lambda steps: steps.optimizer.steps)),
    "order of the capture": (STATEFUL[0], stale_order),
    # The trial steps fall within the burn-in, where the noise does not reach the weights.
    "same noise": (small("sgld", burn_in_steps=3000), lambda steps: lambda: (torch.manual_seed(0), steps.step())),
    "not a number": (STATEFUL[0], lambda steps: lambda: (steps.step(), steps.loss_sum.fill_(torch.nan))),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", BAD_CAPTURES)
def test_a_capture_that_differs_is_not_used(case):
    config, capture = BAD_CAPTURES[case]
    steps = new_steps(config)
    assert use_graph(steps, capture) == "replayed steps did not match eager ones" and steps.replay is None
    assert_trains_as_if_untouched(steps)


def test_devices_are_set_up_for_repeatable_float32():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32, matmul.allow_tf32 = True, False, True, True
    prepare_device()
    assert cudnn.deterministic and not (cudnn.benchmark or cudnn.allow_tf32 or matmul.allow_tf32)


@pytest.mark.slow
@every_group
def test_the_graph_is_used_and_trains_as_eager_steps_do(group, cuda):
    trainer = Trainer(small(group), digits(72, cuda)[0])
    assert trainer.why_eager is None and trainer.steps.replay is not None
    assert_trains_as_if_untouched(trainer.steps)


without_device_noise = pytest.mark.parametrize("group", [group for group in GROUPS if group != "sgld"])


@without_device_noise
def test_a_gpu_trains_as_the_cpu_does(group, cuda):
    on_gpu, on_cpu = new_steps(small(group), cuda), new_steps(small(group))
    assert use_graph(on_gpu) is None
    assert on_gpu.run_epoch(1) == pytest.approx(on_cpu.run_epoch(1), rel=1e-3)


@without_device_noise
def test_in_float64_a_gpus_weights_are_the_cpus(group, cuda):
    """In float32, rounding can put a ReLU on the other side of zero, which moves some weights by over 0.001."""

    def in_float64(device):
        plain = digits(72)[0]
        examples = ImageExamples(
            plain.inputs.double().to(device), plain.targets.to(device), plain.black.double().to(device)
        )
        return Steps(small(group), build_network(small(group), device).double(), examples)

    on_gpu, on_cpu = in_float64(cuda), in_float64(CPU)
    assert use_graph(on_gpu) is None
    assert on_gpu.run_epoch(1) == pytest.approx(on_cpu.run_epoch(1), rel=1e-8)
    torch.testing.assert_close(snapshot(on_gpu), snapshot(on_cpu), rtol=0, atol=1e-8, check_device=False)


def train_after_a_broken_capture():
    steps = new_steps(small("sgld"), prepare_device())
    update = steps.update
    steps.update = lambda *batch: update(*batch).item()
    assert "could not be captured" in use_graph(steps)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    steps.update = update
    assert_trains_as_if_untouched(steps)


@pytest.mark.gpu
def test_training_goes_on_after_a_real_capture_fails():
    # In a process of its own, because a broken capture can leave torch unable to make another.
    code = f"import {__name__} as tests; tests.train_after_a_broken_capture()"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


def test_training_goes_on_after_a_pretend_capture_fails(pretend_gpu):
    train_after_a_broken_capture()


def test_a_network_that_draws_on_the_host_is_never_captured():
    steps = new_steps(small())
    steps.network.register_forward_hook(lambda *_: random.random() and None)
    assert "Python's or numpy's generator" in use_graph(steps, lambda steps: steps.step)
    assert steps.replay is None
