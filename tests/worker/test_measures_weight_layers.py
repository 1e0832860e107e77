"""Any network's weight matrices: which there are, and what is folded into them."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm
from torchvision.ops import FrozenBatchNorm2d

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.measures import TrainedRun
from gensweep.worker.measures.weights.weight_layers import weight_layers
from tests.worker import own_networks as own
from tests.worker.samples import digits, finished, small, trained


def run_of(network, *shape):
    inputs = torch.randn(6, *shape, generator=torch.Generator().manual_seed(0))
    return TrainedRun(lambda _: copy.deepcopy(network).eval(), Examples(inputs, torch.zeros(6).long()))


def with_statistics(norm):
    for tensor in (norm.weight, norm.running_var):
        tensor.data.uniform_(0.5, 2)
    return norm


@pytest.mark.parametrize(
    ("layer", "norm", "shape"),
    [
        (lambda: nn.Linear(4, 6, bias=False), nn.BatchNorm1d, (4,)),
        (lambda: nn.Conv1d(4, 6, 3, padding=2, padding_mode="circular", bias=False), nn.BatchNorm1d, (4, 5)),
        (lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2, bias=False), nn.BatchNorm2d, (4, 5, 5)),
        (lambda: nn.Conv3d(4, 6, 2, padding="valid", dilation=2, bias=False), nn.BatchNorm3d, (4, 3, 3, 3)),
        (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2, bias=False), nn.BatchNorm2d, (4, 3, 3)),
        (lambda: nn.Conv2d(4, 6, 3, bias=False), FrozenBatchNorm2d, (4, 8, 8)),
        (lambda: nn.ConvTranspose2d(4, 6, 3, groups=2, bias=False), FrozenBatchNorm2d, (4, 3, 3)),
        (lambda: weight_norm(nn.Conv2d(4, 6, 3, bias=False)), nn.BatchNorm2d, (4, 3, 3)),
    ],
)
def test_a_folded_layer_does_what_the_layer_and_its_batch_norm_do(layer, norm, shape):
    network = own.built(lambda: nn.Sequential(layer(), nn.Dropout(), with_statistics(norm(6)), nn.Flatten()))
    run = run_of(network, *shape)
    ((name, found),) = weight_layers(run).items()
    x, apply = run.train.inputs, found.convolution.apply if found.convolution else F.linear
    torch.testing.assert_close(apply(x, found.weight).flatten(1), network(x))
    assert name == "0.weight" and len(found.matrix) == 6 and not run.notes
    assert not found.convolution or found.convolution.input_shape == (1, *shape)


@pytest.mark.parametrize(
    "between",
    [
        lambda net, h: net.norm(net.middle(h).relu()),
        lambda net, h: net.norm(net.middle(h).relu_()),
        lambda net, h: net.norm(z := net.middle(h)) + z,
        lambda net, h: net.norm(net.middle(net.middle(h))),
        lambda net, h: net.norm(net.middle(h[:, None].expand(-1, 16, -1))).mean(1),
    ],
)
def test_a_batch_norm_that_cannot_be_folded_is_left_out_and_noted(between):
    run = own.Run(own.net(between, middle=own.linear(), norm=lambda: with_statistics(nn.BatchNorm1d(16))))
    assert torch.equal(weight_layers(run)["middle.weight"].weight, run.network().middle.weight)
    assert any("1 of the batch norms" in note for note in run.notes)
    assert any("norm.weight" in note for note in run.notes)


class Dividing(FrozenBatchNorm2d):
    def forward(self, x):
        return (x - self.running_mean[:, None, None]) / self.running_var[:, None, None].sqrt()


@pytest.mark.parametrize(("between", "norm"), [(nn.ReLU, FrozenBatchNorm2d), (nn.Identity, Dividing)])
def test_a_frozen_batch_norm_that_is_not_folded_is_noted(between, norm):
    network = own.built(lambda: nn.Sequential(nn.Conv2d(4, 6, 3), between(), with_statistics(norm(6)), nn.Flatten()))
    run = run_of(network, 4, 5, 5)
    assert torch.equal(weight_layers(run)["0.weight"].weight, network[0].weight)
    assert "1 of the batch norms" in run.notes.pop()


def test_a_computed_weight_is_trainable_if_its_parts_are():
    network = nn.Sequential(weight_norm(nn.Linear(4, 4)).requires_grad_(False), weight_norm(nn.Linear(4, 3)))
    network[0].bias.requires_grad_()
    assert [layer.is_trainable for layer in weight_layers(run_of(network, 4)).values()] == [False, True]


def test_each_moment_is_folded_with_its_own_alpha():
    run = finished(trained(small(), 2, digits()[0]), *digits())
    name, block = "blocks.0.conv2.weight", run.network().blocks[0]
    assert block.alpha != 0 and not weight_layers(run, "initial")[name].weight.any()
    assert torch.equal(weight_layers(run)[name].weight, block.alpha * block.conv2.weight)
    assert not run.notes


def test_attention_has_three_matrices_that_can_be_changed_in_a_copy():
    run = own.Run(own.attention(batch_first=True))
    layers, network = weight_layers(run), run.network()
    attention = [f"in_proj_weight[{part}]" for part in "qkv"] + ["out_proj.weight"]
    others = ["layer.linear1.weight", "layer.linear2.weight", "first.weight", "last.weight"]
    assert list(layers) == [f"layer.self_attn.{name}" for name in attention] + others
    assert run.notes == {"the measures of weight matrices leave out layer.norm1.weight, layer.norm2.weight"}
    keys, packed = layers["layer.self_attn.in_proj_weight[k]"], network.layer.self_attn.in_proj_weight
    assert torch.equal(keys.matrix, packed[4:8])
    keys.unfolded(network).zero_()
    assert packed.any(1).tolist() == [True] * 4 + [False] * 4 + [True] * 4


def test_a_bare_table_counts_and_a_bare_vector_does_not():
    parts = {
        "table": lambda: nn.Parameter(torch.randn(1, 4, 4)),
        "token": lambda: nn.Parameter(torch.randn(1, 1, 4)),
    }
    run = own.Run(own.net(lambda net, h: (h.view(-1, 4, 4) + net.table + net.token).flatten(1), **parts))
    shapes = {name: layer.matrix.shape for name, layer in weight_layers(run).items()}
    assert shapes == {"table": (4, 4), "first.weight": (16, 64), "last.weight": (10, 16)}


def test_tied_weights_come_once():
    run = own.Run(own.net(lambda net, h: net.pair(h), pair=own.tied))
    assert list(weight_layers(run)) == ["pair.0.weight", "first.weight", "last.weight"]


@pytest.mark.parametrize(
    "make", [*own.UNUSED.values(), *own.RANDOM.values(), *own.AWKWARD.values(), own.ON_THE_BATCH["functional"]]
)
def test_unused_weights_are_left_out_and_odd_networks_have_layers(make):
    assert list(weight_layers(own.Run(make))) == ["first.weight", "last.weight"]


def test_a_computed_weight_cannot_be_changed():
    run = run_of(weight_norm(nn.Linear(4, 3)), 4)
    with pytest.raises(Undefined, match="computed from other weights"):
        weight_layers(run)["weight"].unfolded(run.network())
