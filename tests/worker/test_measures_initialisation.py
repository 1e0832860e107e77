"""The zero-cost proxies, against closed forms and plain versions."""

import copy
import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.ops import FrozenBatchNorm2d

from gensweep.worker import memory
from gensweep.worker.data.examples import Examples
from gensweep.worker.measures import TrainedRun
from gensweep.worker.task import Task
from tests.worker.own_networks import Net, Run, attention, built, net
from tests.worker.samples import RunOf, digits, finished, fitted, measured, value

NAMES = ("synflow", "snip", "nwot")
INPUTS, LABELS = digits(200)[0].plain_batch(torch.arange(200))


def run_of(network, inputs=INPUTS[:24], seed=0):
    labels = LABELS[: len(inputs)]
    return RunOf(network, Examples(inputs, labels), labels, seed)


def chain(*sizes, activation=nn.ReLU):
    def layers():
        return [each for pair in pairwise(sizes) for each in (activation(), nn.Linear(*pair, bias=False))][1:]

    return built(lambda: nn.Sequential(nn.Flatten(), *layers()))


def normalised():
    def layers():
        return [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten()]

    return built(lambda: nn.Sequential(*layers(), nn.Linear(144, 10)))


def in_training(network):
    network = copy.deepcopy(network)
    network[1].train()
    return network


def test_synflow_of_a_chain_is_its_depth_times_its_path_sum():
    network = chain(64, 20, 30, 10)
    paths = torch.linalg.multi_dot([weight.double().abs() for weight in network.parameters()][::-1]).sum()
    assert value("synflow", run_of(network)) == pytest.approx(math.log(3 * paths.item()))


def test_synflow_removes_batch_norm_and_counts_no_bias():
    network = normalised()
    network[1].running_var.fill_(9)
    kernel, bias, _, _, head, _ = (weight.detach().double().abs() for weight in network.parameters())
    onwards, made = head.view(10, 4, 36).sum((0, 2)), kernel.sum((1, 2, 3))
    assert value("synflow", run_of(network)) == pytest.approx(math.log(onwards @ made + onwards @ (made + bias)))


def synflow_with(*middle):
    network = normalised()
    for layer in middle:
        for tensor in layer.state_dict().values():
            tensor.fill_(9)
    return value("synflow", run_of(nn.Sequential(network[0], *middle, *network[3:])))


def test_synflow_keeps_the_activation_that_is_part_of_timms_batch_norm():
    from timm.layers import BatchNormAct2d

    assert synflow_with(BatchNormAct2d(4, act_layer=nn.Tanh)) == pytest.approx(synflow_with(nn.Tanh()))


def test_synflow_removes_a_frozen_batch_norm():
    assert synflow_with(FrozenBatchNorm2d(4, eps=0.1)) == pytest.approx(synflow_with())


@pytest.mark.parametrize("name", ["synflow", "nwot"])
def test_the_run_says_that_padded_positions_count(name):
    network = built(lambda: nn.Sequential(nn.Linear(8, 20), nn.ReLU(), nn.Linear(20, 3)))
    for last, is_noted in [(1, False), (-100, True)]:
        examples = Examples(INPUTS[:6, 0], torch.tensor([0] * 7 + [last]).repeat(6, 1), task=Task(has_classes=False))
        run = TrainedRun(lambda _: copy.deepcopy(network), examples)
        assert value(name, run) > 0 and any("padded" in note for note in run.notes) == is_noted


def test_synflow_goes_past_the_range_of_float64():
    network, inputs = chain(64, *[10] * 101), torch.zeros(4, 64)
    network[1].weight.data.fill_(1 / 64)
    for weight in list(network.parameters())[1:]:  # each keeps a vector of ones, but its magnitudes multiply it
        weight.data = torch.tensor([1000.0, -1000.0] * 5) + torch.eye(10)[0].repeat(10, 1)
    expected = math.log(101 * 10) + 100 * math.log(10_001)
    assert value("synflow", run_of(network, inputs)) == pytest.approx(expected, rel=1e-6)
    network[2] = nn.Tanh()  # which would be linear for a scaled input
    assert "range of float64" in measured("synflow", run_of(network, inputs))["reason"]


def test_no_flow_goes_through_skipinits_branches_and_the_run_says_so():
    run = finished(fitted("skipinit"), *digits())
    network = run.network("initial").double()
    stem = F.conv2d(torch.ones(1, 1, 8, 8).double(), network.stem.weight.abs(), padding=1)[0, :, ::4, ::4].mean((1, 2))
    flow = (network.head.linear.weight.abs()[:, : len(stem)] @ stem).sum().item()
    assert value("synflow", run) == pytest.approx(math.log(2 * flow)) and "SkipInit" in run.notes.pop()


def test_snip_is_the_gradient_by_masks_under_the_batchs_statistics():
    network = normalised()
    weights = {name: network.get_parameter(name) for name in ("0.weight", "5.weight")}
    masks = {name: torch.ones_like(weight, requires_grad=True) for name, weight in weights.items()}
    masked = {name: weights[name] * mask for name, mask in masks.items()}
    F.cross_entropy(torch.func.functional_call(in_training(network), masked, INPUTS[:24]), LABELS[:24]).backward()
    row = measured("snip", run_of(network))
    assert row["value"] == pytest.approx(sum(mask.grad.abs().sum().item() for mask in masks.values()), rel=1e-5)
    assert row["standard_error"] is None


def log_determinant(*levels):
    codes = np.hstack([level.detach().flatten(1).numpy() > 0 for level in levels])
    return np.linalg.slogdet((codes[:, None] == codes[None]).sum(2))[1]


def test_nwot_counts_agreements_under_the_batchs_statistics():
    network = normalised()
    assert value("nwot", run_of(network)) == pytest.approx(log_determinant(in_training(network)[:2](INPUTS[:24])))


@pytest.mark.parametrize("relu", [F.relu, torch.relu_, torch.Tensor.relu, nn.ReLU6(), nn.LeakyReLU(inplace=True)])
def test_nwot_sees_a_relu_however_it_is_called(relu):
    network = built(net(lambda net, h: relu(h - 0.2)))
    first = network.first(INPUTS[:12].flatten(1))
    assert value("nwot", run_of(network, INPUTS[:12])) == pytest.approx(log_determinant(first, first.relu() - 0.2))


def test_nwot_finds_the_examples_in_any_dimension():
    first, second = (built(attention(batch_first=order)) for order in (True, False))
    second.between = lambda net, h: net.layer(h.view(-1, 4, 4).transpose(0, 1)).transpose(0, 1).flatten(1)
    inputs = INPUTS[:4]  # as many as there are tokens
    assert value("nwot", run_of(second, inputs)) == pytest.approx(value("nwot", run_of(first, inputs)))
    assert value("nwot", run_of(first, inputs)) > value("nwot", run_of(built(Net), inputs))


def test_nwot_takes_an_input_that_is_repeated_once():
    network = chain(64, 100, 10)
    assert value("nwot", run_of(network, INPUTS[:12].repeat(2, 1, 1, 1))) == pytest.approx(
        value("nwot", run_of(network, INPUTS[:12]))
    )


def test_nwot_is_null_without_enough_relus():
    assert "no ReLU" in measured("nwot", run_of(chain(64, 100, 10, activation=nn.GELU)))["reason"]
    assert "singular" in measured("nwot", run_of(chain(64, 16, 10)))["reason"]


def test_tokens_have_no_synflow():
    network = built(lambda: nn.Sequential(nn.Embedding(48, 32), nn.ReLU(), nn.Flatten(), nn.Linear(64, 10)))
    run = run_of(network, torch.arange(48).view(24, 2))
    assert "tokens" in measured("synflow", run)["reason"] and value("snip", run) > 0 and value("nwot", run) > 0


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_relu_that_torchscript_hides_is_not_missed():
    network = chain(64, 100, 100, 10)
    network[2] = torch.jit.script(network[2])
    assert all("TorchScript" in measured(name, run_of(network))["reason"] for name in (*NAMES, "kv_margin"))


def test_weights_that_are_computed_cannot_be_pruned():
    network = chain(64, 100, 10)
    nn.utils.parametrizations.spectral_norm(network[1])
    assert all(
        "weight norm" in measured(name, run_of(network))["reason"] for name in ("synflow", "snip", "prunability")
    )


def test_the_final_weights_do_not_matter():
    def values(final):
        run = TrainedRun(lambda at: built(Net, seed=final if at == "final" else 0), Run(Net).train)
        return [value(name, run, nwot_batch=4) for name in NAMES]

    assert values(1) == values(2)


@pytest.mark.parametrize("name", ["snip", "nwot"])
def test_a_batch_is_split_only_where_that_changes_nothing(name, monkeypatch):
    network = chain(64, 100, 10)
    expected = value(name, run_of(network))
    monkeypatch.setitem(memory.BATCH_BYTES, "cpu", 1)
    assert value(name, run_of(network)) == pytest.approx(expected, rel=1e-6)
    assert f"lower {name}_batch" in measured(name, run_of(normalised()))["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["snip", "nwot"])
def test_the_standard_error_is_the_spread_over_seeds(name):
    rows = [measured(name, run_of(normalised(), INPUTS, seed), snip_batch=16, nwot_batch=16) for seed in range(25)]
    assert 0.65 < np.std([row["value"] for row in rows]) / np.mean([row["standard_error"] for row in rows]) < 1.5
