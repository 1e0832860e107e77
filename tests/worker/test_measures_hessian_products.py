"""The short cuts in a product with the Hessian, against dense Hessians."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.curvature.products import Hessian
from gensweep.worker.measures.curvature.sampling import Sample
from tests.worker.hessians import dense_hessian, drawn
from tests.worker.own_networks import built


class Convolutions(nn.Module):
    """`use` applies the middle one."""

    def __init__(self, use=lambda layer, x: layer(x), change=lambda layer: layer, **options):
        super().__init__()
        self.first, self.middle = nn.Conv2d(1, 2, 2), change(nn.Conv2d(2, 2, 2, **options))
        self.use, self.last = use, nn.Conv2d(2, 3, 1)

    def forward(self, images):
        return self.last(self.use(self.middle, self.first(images).tanh()).relu_()).mean((2, 3))


def with_own_gradient(layer, inputs):
    with torch.enable_grad():
        outputs = layer(inputs)
        return outputs * torch.autograd.grad(outputs.square().sum(), layer.weight, create_graph=True)[0].mean()


CONVOLUTIONS = {
    "strided": {"stride": (2, 3), "padding": (1, 0)},
    "grouped": {"groups": 2, "dilation": 2, "bias": False},
    "reflected": {"padding": 1, "padding_mode": "reflect"},
    "frozen": {"change": lambda layer: layer.requires_grad_(False)},
    "computed weight": {"change": lambda layer: nn.utils.spectral_norm(layer)},
    "used twice": {"use": lambda layer, x: layer(input=layer(x).tanh())},
    "detached inputs": {"use": lambda layer, x: layer(x.detach()) + x.mean((2, 3), keepdim=True)},
    "checkpoint": {"use": partial(checkpoint, use_reentrant=False)},
    "mapped": {"use": lambda layer, x: torch.vmap(layer)(x[:, None])[:, 0]},
    "own gradient": {"use": with_own_gradient},
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_product_through_convolutions_is_that_of_the_dense_hessian(name):
    inputs, targets = drawn(4, 1, 6, 6), torch.arange(4) % 3
    network, twin = (built(lambda: Convolutions(**CONVOLUTIONS[name])).eval() for _ in range(2))
    hessian = Hessian(network, Examples(inputs, targets))
    vector = drawn(hessian.size)
    expected = dense_hessian(twin, inputs, targets) @ vector.double()
    assert (hessian.times(vector, Sample.evenly(torch.arange(4))) - expected).norm() < 1e-5 * expected.norm()


class Joined(nn.Module):
    def __init__(self, join):
        super().__init__()
        self.join, self.one, self.other, self.norm = join, nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3)

    def forward(self, inputs):
        return self.join(self, self.one(inputs))


JOINS = {
    "residual": lambda net, h: h + net.norm(net.other(h.relu())),
    "two factors": lambda net, h: h * net.other.bias,
    "square": lambda net, h: h * h,
    "gate": lambda net, h: h * net.other(h),
    "tied": lambda net, h: net.one(h.relu()),
    "tanh": lambda net, h: net.other(h.tanh()),
    "batch statistics": lambda net, h: F.batch_norm(h, None, None, training=True),
}


@pytest.mark.parametrize("name", JOINS)
def test_the_remainder_is_left_out_just_where_the_outputs_hessian_has_no_diagonal(name):
    network, inputs, targets = built(lambda: Joined(JOINS[name])).eval(), drawn(6, 3), torch.arange(6) % 3
    found = Hessian(network, Examples(inputs, targets)).has_remainder_trace(Sample.evenly(torch.arange(6)))
    network.double()
    mix = (network(inputs.double()) * drawn(6, 3, seed=1)).sum()
    (slope,) = torch.autograd.grad(mix, network.one.weight, create_graph=True)
    rows = [
        torch.autograd.grad(x, network.one.weight, retain_graph=True, materialize_grads=True) for x in slope.flatten()
    ]
    assert found == torch.stack([row.flatten() for (row,) in rows]).diag().any()
