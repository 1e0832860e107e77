"""Sums of the examples' gradients are those of a loop, by the layerwise path wherever that is right."""

import copy
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.example_gradients import layerwise
from gensweep.worker.measures.example_gradients.layer_gradients import Factored
from gensweep.worker.measures.example_gradients.layer_rules import NotLayerwise
from gensweep.worker.measures.gradients import gradient_sums
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients
from gensweep.worker.networks import NETWORKS, build_network
from gensweep.worker.seeds import generator
from gensweep.worker.task import Task, mse
from scripts.benchmark.twin import twin_of
from tests.worker.layered_networks import GENERAL, LAYERWISE, Tagger, around, folded_time_first, images, linear, run_of
from tests.worker.own_networks import built
from tests.worker.samples import CPU, digits, small, value

pytestmark = pytest.mark.filterwarnings(
    "ignore:Using padding='same'", "ignore:There is a performance", "ignore:None of the inputs have requires_grad"
)
COUNT = 9  # two batches of four, and a lone example


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(layerwise, "IMAGES", {"cpu": 4, "cuda": 4})


def is_layerwise(run):
    network, index = copy_for_example_gradients(run), run.sample(run.train, None, "gradient examples")
    if layerwise.why_not_layerwise(network, run.train, index) is not None:
        return False
    return bool(list(layerwise.layerwise_sums(network, run.train, index)))


def cross_entropy(network, views, target):
    return F.cross_entropy(network(views.contiguous()).reshape(len(views), -1).mean(0), target)


def assert_sums_are_a_loops(run, make, examples, loss=cross_entropy, tolerance=1e-4):
    found, network, squares, along = gradient_sums(run, "final", None), built(make), [], []
    pairs = zip(network.parameters(), copy_for_example_gradients(run).parameters(), strict=True)
    weights = [weight for weight, measured in pairs if measured.requires_grad]
    totals = [torch.zeros(weight.numel(), dtype=torch.float64) for weight in weights]
    for place in run.sample(run.train, None, "gradient examples").tolist():
        inputs, targets = examples.batch(torch.tensor([place]))
        views = {name: part[0] for name, part in inputs.items()} if isinstance(inputs, dict) else inputs[0]
        network.zero_grad()
        loss(network, views, targets[0]).backward()
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        squares.append(sum(g.double().square().sum() for g in gradients))
        along.append(sum((g.double() * w.detach()).sum() for g, w in zip(gradients, weights, strict=True)))
        totals = [total + g.flatten() for total, g in zip(totals, gradients, strict=True)]
    squares, along = torch.stack(squares), torch.stack(along)
    torch.testing.assert_close(found.squares.cpu(), squares, rtol=tolerance, atol=0)
    torch.testing.assert_close(found.along.cpu(), along, rtol=0, atol=tolerance * along.abs().max().item())
    rounding = tolerance / 100 * squares.max().sqrt()
    for ours, expected in zip(found.total.cpu().split([len(total) for total in totals]), totals, strict=True):
        assert (ours - expected).norm() <= tolerance * expected.norm() + rounding


@pytest.mark.parametrize("case", LAYERWISE | GENERAL)
def test_a_network_gets_the_sums_of_a_loop_and_the_path_that_suits_it(case):
    make = (LAYERWISE | GENERAL)[case]
    run = run_of(make, images())
    assert_sums_are_a_loops(run, make, images())
    assert is_layerwise(run) == (case in LAYERWISE)


@pytest.mark.parametrize(
    "case",
    [
        *["groups", "attention", "linear, many rows", "batch norm", "group norm", "embedding with padding"],
        *["attention, masked", "attention of the last token", "taps that meet only padding"],
        *["a factor", "in place on a view", "paired lone examples", "tied", "time first and folded", "checkpoint"],
    ],
)
def test_a_gpu_does_the_same(case, cuda):
    make, examples = (LAYERWISE | GENERAL)[case], images(count=5)
    run = run_of(make, examples, cuda)
    assert_sums_are_a_loops(run, make, examples)
    assert is_layerwise(run) == (case in LAYERWISE)


@pytest.mark.parametrize("case", ["attention", "linear, many rows", "batch norm", "embedding", "a term", "groups"])
def test_views_are_averaged_before_the_loss(case, monkeypatch):
    monkeypatch.setitem(layerwise.IMAGES, "cpu", 8)
    examples = digits(COUNT)[0].transformed(small(views=2), generator(0))
    examples = replace(examples, targets=examples.targets % 3)

    def make():
        return nn.Sequential(nn.Conv2d(1, 2, 3), LAYERWISE[case]())

    run = run_of(make, examples)
    assert_sums_are_a_loops(run, make, examples)
    assert is_layerwise(run)


def test_keywords_logits_and_a_class_for_each_token():
    draws = torch.Generator().manual_seed(0)
    tokens, mask, targets = (torch.randint(most, (COUNT, 5), generator=draws) for most in (7, 2, 3))
    examples = Examples({"tokens": tokens, "mask": mask}, targets, task=Task(has_classes=False))
    run = run_of(Tagger, examples)
    assert_sums_are_a_loops(run, Tagger, examples, lambda net, x, y: F.cross_entropy(net(**x).logits[0], y))
    assert is_layerwise(run)


@pytest.mark.parametrize(
    ("loss", "plain"), [(mse, F.mse_loss), (lambda z, y: (z - y).abs().mean(1), F.l1_loss)], ids=["mse", "own"]
)
def test_any_loss_in_float64(loss, plain):
    inputs, task = images().inputs.double(), Task(loss, has_classes=False)
    examples, make = Examples(inputs, inputs[:, 0, 0, :3], task=task), lambda: LAYERWISE["attention"]().double()
    run = run_of(make, examples)
    assert_sums_are_a_loops(run, make, examples, lambda net, x, y: plain(net(x)[0], y), tolerance=1e-11)
    assert is_layerwise(run)


@pytest.mark.parametrize("middle", [lambda net, h: net.layer(h), folded_time_first], ids=["right", "wrong"])
def test_the_trial_tells_right_from_wrong_where_the_loss_has_no_gradient(middle):
    network, examples = built(linear(middle)), images()
    network.last.weight.data *= 1e6
    examples = replace(examples, targets=network(examples.inputs).argmax(1))
    assert F.cross_entropy(network(examples.inputs), examples.targets) == 0
    why = layerwise.why_not_layerwise(network, examples, torch.arange(COUNT))
    assert why == ("the rules give other gradients than a backward pass" if middle is folded_time_first else None)


def with_one_marked_example():
    """The trial does not come to it."""
    examples = images()
    examples.inputs[run_of(around(), examples).sample(examples, None, "gradient examples")[5]] *= 100
    return examples


def is_marked(h):
    return h.abs().amax((1, 2, 3), keepdim=True) > 20


def test_an_example_that_takes_another_way_ends_the_layerwise_pass():
    make = linear(
        lambda net, h: net.layer(h) + (is_marked(h) * h @ net.layer.weight / 100 if is_marked(h).any() else 0)
    )
    examples = with_one_marked_example()
    run = run_of(make, examples)
    assert_sums_are_a_loops(run, make, examples)
    with pytest.raises(NotLayerwise, match="no rule"):
        is_layerwise(run)


def test_a_layer_that_is_shut_for_the_examples_tried_is_not_trusted():
    make, examples = linear(lambda net, h: h + is_marked(h) * folded_time_first(net, h)), with_one_marked_example()
    run = run_of(make, examples)
    assert_sums_are_a_loops(run, make, examples)
    assert not is_layerwise(run)


@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.parametrize("bias", [False, True])
def test_a_built_in_network_is_layerwise(model, bias):
    def make():
        return build_network(small(model=model, bias=bias), CPU)

    run = run_of(make, images((1, 8, 8)))
    assert_sums_are_a_loops(run, make, images((1, 8, 8)))
    assert is_layerwise(run) and run.is_plain()


def test_a_users_copy_of_our_network_is_layerwise_and_has_its_sums():
    ours, examples = build_network(small(), CPU), images((1, 8, 8))
    for name, weight in ours.named_parameters():
        if name.endswith("alpha"):
            weight.data.fill_(0.5)
    run = run_of(lambda: twin_of(ours), examples)
    assert_sums_are_a_loops(run, lambda: ours, examples)
    assert is_layerwise(run) and not run.is_plain()


def test_torchvisions_resnet_is_layerwise_and_channels_last():
    network, examples = built(lambda: torchvision.models.resnet18(num_classes=3)), images((3, 16, 16), count=3)
    run = run_of(lambda: copy.deepcopy(network), examples)
    assert_sums_are_a_loops(run, lambda: network, examples, tolerance=1e-3)
    assert is_layerwise(run) and not run.working_copy().conv1.weight.is_contiguous()


@pytest.mark.parametrize("scale", [1, 1e-25])
def test_rows_whose_gradients_cancel_or_underflow_keep_their_digits(scale):
    draws = torch.Generator().manual_seed(0)
    inputs = 1 + 1e-3 * torch.randn(3, 2, 50, generator=draws)
    deltas = scale * torch.randn(3, 1, 40, generator=draws) * torch.tensor([[1.0], [-1.0]])
    found = Factored(torch.zeros(40, 50), deltas, inputs, outputs=torch.zeros_like(deltas)).sums().squares
    torch.testing.assert_close(found, (deltas.double().mT @ inputs.double()).square().sum((1, 2)), rtol=1e-6, atol=0)


def test_the_transformer_of_the_modular_addition_example_is_layerwise():
    plugins = runpy.run_path(str(Path(__file__).parents[2] / "examples/modular_addition/plugins.py"))
    examples, make = Examples(*plugins["sums"](p=5)[:2]), lambda: plugins["transformer"]((3,), 5)
    run = run_of(make, examples)
    assert_sums_are_a_loops(run, make, examples)
    assert is_layerwise(run)


@pytest.mark.slow
@pytest.mark.parametrize("by_norms", [False, True])
def test_the_variance_is_backpacks(by_norms):
    from backpack import extend

    from scripts.benchmark.peers.subjects import convolutional
    from scripts.benchmark.peers.variance import backpack_variance

    examples = images((3, 32, 32))
    expected = backpack_variance(extend(built(convolutional)), by_norms, (examples.inputs, examples.targets), 5)
    assert value("final_grad_variance", run_of(convolutional, examples)) == pytest.approx(expected, rel=1e-5)
