"""What a network is made of decides its layout in the measures, and whether it is tried first."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gensweep.worker.measures.inspection.behaviour import Behaviour, try_network
from gensweep.worker.measures.inspection.usage import Usage, find_usage
from gensweep.worker.networks import NETWORKS, build_network, plain
from gensweep.worker.networks.plain import is_plain
from tests.worker.layered_networks import Doubling, around, images, layer, run_of
from tests.worker.own_networks import built
from tests.worker.samples import CPU, same, small, value


def viewing(net, h):
    return h.view(len(h), -1)


LAYOUTS = {  # a network, and whether its kernels become channels-last
    "ordinary": (around(), True),
    "view after the last convolution": (around(viewing), True),
    "view after each": (layer(lambda: nn.Conv2d(4, 4, 3), 64, lambda n, h: viewing(n, n.layer(h))), False),
    "view of a kernel": (around(lambda net, h: h + net.first.weight.view(-1)[0]), False),
    "other outputs": (around(lambda net, h: h + net.first.weight.as_strided((6,), (1,))), False),
    "other outputs behind a shut gate": (
        around(
            lambda net, h: h + net.gate * net.first.weight.as_strided((6,), (1,)),
            gate=lambda: nn.Parameter(torch.zeros(())),
        ),
        False,
    ),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_a_working_copy_is_channels_last_where_that_changes_no_output(case, cuda):
    make, is_channels_last = LAYOUTS[case]
    for device in (CPU, cuda):
        run = run_of(make, images(count=4), device)
        network = run.working_copy()
        assert network.first.weight.is_contiguous(memory_format=torch.channels_last) == is_channels_last
        torch.testing.assert_close(network(run.train.inputs).cpu(), built(make)(images(count=4).inputs))
        assert all(weight.is_contiguous() for weight in run.network().parameters())


def test_the_stored_losses_come_from_the_network_as_it_is_built():
    def make():
        return nn.Sequential(nn.Conv2d(2, 32, 3), nn.Conv2d(32, 3, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    examples, layouts = images(count=50), []

    def watched():
        network = make()
        network[1].register_forward_hook(lambda _, a, z: layouts.append(z.is_contiguous()))
        return network

    run = run_of(watched, examples)
    run.working_copy()(examples.inputs)
    assert layouts[-1] is False
    layouts.clear()
    expected = F.cross_entropy(built(make)(examples.inputs), examples.targets, reduction="none")
    same(run.train_scores.losses, expected.detach().double())
    assert set(layouts) == {True}


def test_a_measure_does_not_depend_on_the_layout():
    in_either = [run_of(make, images()) for make in (around(), around(lambda n, h: h + 0 * n.first.weight.view(-1)[0]))]
    assert [run.working_copy().first.weight.is_contiguous() for run in in_either] == [False, True]
    for name in ("value_sensitivity", "final_grad_variance", "gradient_confusion", "adversarial_sharpness"):
        first, second = (value(name, run, noise_draws=2, ascent_steps=2) for run in in_either)
        assert first == pytest.approx(second, rel=1e-3)


@pytest.mark.parametrize("model", NETWORKS)
def test_a_built_in_network_is_plain_and_is_left_as_it_is_built(model):
    ours = build_network(small(model=model), CPU).eval()
    run = run_of(lambda: build_network(small(model=model), CPU), images((1, 8, 8)))
    assert run.is_plain()
    assert [w.stride() for w in run.working_copy().parameters()] == [w.stride() for w in ours.parameters()]


def every_plain_layer():
    return nn.Sequential(
        *[nn.Conv3d(1, 2, 1), nn.BatchNorm3d(2), nn.Flatten(1, 2), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)],
        *[nn.ReLU(inplace=True), nn.MaxPool2d(2, 1), nn.AvgPool2d(2, 1), nn.AdaptiveAvgPool2d(3), nn.Dropout2d()],
        *[nn.Flatten(2), nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), nn.MaxPool1d(2, 1), nn.AvgPool1d(2, 1)],
        *[nn.AdaptiveAvgPool1d(3), nn.Dropout1d(), nn.Flatten(), nn.LayerNorm(12), nn.Dropout(), nn.Identity()],
        *(kind() for kind in sorted(plain.ACTIVATIONS, key=str)),
        nn.Linear(12, 3),
    )


def test_the_trials_find_nothing_in_the_layers_that_are_spared_them():
    network, examples = built(every_plain_layer), images((1, 2, 6, 6))
    assert {type(layer) for layer in network} == plain.LAYERS and is_plain(network)
    assert try_network(lambda: built(every_plain_layer), examples.inputs) == Behaviour()
    assert find_usage(network, examples) == Usage()


CHANGES = {
    "own class": lambda net: net.append(Doubling(3, 3).eval()),
    "batch statistics": lambda net: net.append(nn.BatchNorm1d(3, track_running_stats=False).eval()),
    "still training": lambda net: net.append(nn.Dropout()),
    "softmax over the batch": lambda net: net.append(nn.Softmax(0).eval()),
    "flattens the batch": lambda net: net.append(nn.Flatten(0).eval()),
    "overwrites a saved output": lambda net: net.append(nn.ReLU(inplace=True).eval()),
    "hook": lambda net: net[0].register_forward_hook(lambda *_: None),
    "hook before": lambda net: net.register_forward_pre_hook(lambda *_: None),
    "backward hook": lambda net: net.register_full_backward_hook(lambda *_: None),
    "replaced forward": lambda net: setattr(net[1], "forward", lambda x: x - x.mean(0)),
    "spare weight": lambda net: setattr(net, "weight", nn.Parameter(torch.ones(1))),
    "spare layer": lambda net: setattr(net[0], "spare", nn.Linear(1, 1).eval()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_anything_else_is_tried(change):
    network = nn.Sequential(nn.Linear(3, 3), nn.Tanh()).eval()
    assert is_plain(network)
    CHANGES[change](network)
    assert not is_plain(network)


def test_a_hook_on_all_modules_counts():
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert not is_plain(nn.Linear(3, 3).eval())
