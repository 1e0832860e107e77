"""The graph's self-check, with kernels that do not give the same bits twice."""

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from gensweep.worker.data.images import ImageExamples
from gensweep.worker.networks import build_network
from gensweep.worker.training.graph import use_graph
from gensweep.worker.training.steps import Steps
from tests.worker.samples import CPU, digits, small
from tests.worker.test_graph import BAD_CAPTURES


class NoisyGradients(TorchDispatchMode):
    """As convolutions' backward kernels that add in any order."""

    def __init__(self, size, seed=0):
        super().__init__()
        self.size, self.draws = size, torch.Generator().manual_seed(seed)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function is torch.ops.aten.convolution_backward.default:
            for gradient in (part for part in result if part is not None):
                gradient.mul_(1 + self.size * torch.randn(gradient.shape, generator=self.draws))
        return result


def steps_of(config, examples=None):
    return Steps(config, build_network(config, CPU), examples or digits(72)[0])


def faithful(steps):
    return steps.step


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_noise_in_the_last_bits_of_the_studys_resnet_does_not_cost_it_the_graph(seed):
    draws = torch.Generator().manual_seed(seed)
    images = ImageExamples(torch.randn(96, 32, 32, 3, generator=draws), torch.arange(96) % 10, torch.zeros(3))
    steps = steps_of(small("resnet", dataset="cifar10", width=8, depth=2, batch_size=32, lr=0.01), images)
    with NoisyGradients(2e-7, seed):
        assert use_graph(steps, faithful) is None


@pytest.mark.parametrize(("precision", "size"), [("float32", 2e-7), ("float32", 3e-3), ("bf16", 4e-3)])
@pytest.mark.parametrize("group", ["control", "resnet", "sgld"])
def test_a_replay_may_be_as_far_off_as_eager_steps_are_from_each_other(group, precision, size):
    with NoisyGradients(size):
        assert use_graph(steps_of(small(group, precision=precision)), faithful) is None


def test_a_replay_may_not_be_noisier_than_that():
    def noisy(steps):
        mode = NoisyGradients(3e-3)

        def replay():
            with mode:
                steps.step()

        return replay

    assert use_graph(steps_of(small("resnet")), noisy) == "replayed steps did not match eager ones"


@pytest.mark.slow
@pytest.mark.parametrize("size", [2e-7, 0.3])
@pytest.mark.parametrize("case", BAD_CAPTURES)
def test_no_noise_hides_a_faulty_graph(case, size):
    config, capture = BAD_CAPTURES[case]
    with NoisyGradients(size):
        assert use_graph(steps_of(config), capture) == "replayed steps did not match eager ones"


class WarmingUp(nn.Module):
    calls = 0

    def forward(self, logits):
        self.calls += 1
        return logits * (1 + self.calls / 1000)


def test_a_count_in_python_is_not_taken_for_noise():
    steps = steps_of(small())
    steps.network.append(WarmingUp())
    assert use_graph(steps, faithful) == "the network changes a Python number at each step"


def test_a_graph_that_leaves_no_room_for_an_eager_step_is_not_used():
    def capture(steps):
        step = steps.step

        def without_room():
            raise torch.OutOfMemoryError("CUDA out of memory")

        steps.step = without_room
        return step

    steps = steps_of(small())
    assert "out of memory" in use_graph(steps, capture) and steps.replay is None
