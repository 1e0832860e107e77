"""Dense Hessians of tiny networks, for the tests of curvature."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures import TrainedRun
from gensweep.worker.task import Task
from tests.worker.samples import measured

TOP, TRACE = "hessian_top_eigenvalue", "hessian_trace"


def run_of(network, inputs, targets, task=None, seed=0):
    examples = Examples(inputs, targets, task=task or Task())
    return TrainedRun(lambda _: copy.deepcopy(network).eval(), examples, seed=seed)


def drawn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def dense_hessian(network, inputs, targets, loss=F.cross_entropy):
    network = copy.deepcopy(network).double().eval()
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    with sdpa_kernel(SDPBackend.MATH):
        value = loss(network(inputs.double() if inputs.is_floating_point() else inputs), targets)
    slopes = [slope.to_dense().flatten() for slope in torch.autograd.grad(value, weights, create_graph=True)]
    rows = [torch.autograd.grad(x, weights, retain_graph=True, materialize_grads=True) for x in torch.cat(slopes)]
    return torch.stack([torch.cat([part.to_dense().flatten() for part in row]) for row in rows])


def assert_matches(run, hessian):
    """A tiny network's trace is small beside a probe's noise, so its error is held against all the curvature."""
    allowed = 0.05 * torch.linalg.eigvalsh(hessian).abs().sum().item()
    top, trace = (
        measured(TOP, run),
        measured(TRACE, run, trace_tolerance=min(0.9, allowed / abs(hessian.trace().item()))),
    )
    assert top["value"] == pytest.approx(torch.linalg.eigvalsh(hessian)[-1].item(), rel=1e-3, abs=0)
    assert abs(trace["value"] - hessian.trace()) <= 4 * trace["standard_error"] + 1e-5 * abs(trace["value"])
    assert trace["standard_error"] <= 1.5 * allowed


def two_layers(activation=nn.Tanh):
    return nn.Sequential(nn.Linear(5, 6), activation(), nn.Linear(6, 3))
