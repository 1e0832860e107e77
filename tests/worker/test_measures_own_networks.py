"""The built-in measures on networks as users write them: the right value, or a null that says why."""

import itertools
import random

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from tests.worker.samples import CPU, digits, measured, same, small
from worker.data.examples import Examples
from worker.evaluation import loss_up_to
from worker.measures import MEASURES, TrainedRun
from worker.measures.behaviour import Behaviour

pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad", "ignore:There is a performance")

SETTINGS = {"noise_draws": 2, "ascent_steps": 2, "condition_examples": 4}
WITHOUT_OUTPUTS = {"sotl", "sotl_e50", "tse_ema", "parameters", "pac_bayes_kl", "distance_from_init"}
CONDITIONS = {"condition_mu", "condition_c2", "condition_c3", "sharpness_bound"}
OF_LAYERS = {"vc_bound", *CONDITIONS, *(name for name in MEASURES if name.startswith("log_"))}


class Net(nn.Module):
    """Two layers, with `between(self, hidden)` between them. `parts` are functions that make further attributes."""

    def __init__(self, between=lambda net, h: h, **parts):
        super().__init__()
        first, last = nn.Linear(64, 16, bias=False), nn.Linear(16, 10, bias=False)
        for name, make in parts.items():  # they are drawn last, but come first among the weights
            setattr(self, name, make())
        self.first, self.last, self.between = first, last, between

    def forward(self, images):
        return self.last(self.between(self, self.first(images.flatten(1)).relu()))


class Run(TrainedRun):
    """Its labels are the plain network's answers, so that the margin is positive. It builds each copy anew."""

    def __init__(self, make, count=12, device=CPU, at=None, **settings):
        self.make, self.at = make, at or {}
        train, test = digits(count, device)
        with torch.no_grad():
            labels = built(Net).to(device)(train.images).argmax(1)
        train = Examples(train.images, labels, train.black)
        super().__init__(small(model="own.py:network", **settings), [1.0], dict, train, test)

    def network(self, moment="final"):
        return built(self.at.get(moment, self.make), seed=int(moment == "initial")).to(self.train.device)


def built(make, seed=0):
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return make().eval()


def net(*arguments, **parts):
    return lambda: Net(*arguments, **parts)


def rows_of(run, names=MEASURES):
    return {name: measured(name, run, **SETTINGS) for name in names}


def values_of(run, names=MEASURES):
    return {name: row["value"] for name, row in rows_of(run, names).items()}


@pytest.fixture(scope="module")
def plain():
    values = values_of(Run(Net))
    assert None not in values.values()
    return values


class AlwaysTraining(nn.BatchNorm1d):
    def train(self, mode=True):
        return super().train(True)


def gated(value):
    return net(lambda net, h: h + net.gate * h.mean(0), gate=lambda: nn.Parameter(torch.tensor(value)))


def in_bf16(net, h):
    with torch.autocast("cpu", torch.bfloat16):
        return net.deep(h).float()


def deep():
    layers = [nn.Linear(16, 256), *(nn.Linear(256, 256) for _ in range(12)), nn.Linear(256, 16)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=3 / layer.in_features**0.5)  # so that rounding grows from layer to layer
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.Tanh())))


def routed(net, h):
    """Each image goes to one of the experts, so their batches' sizes depend on the other images."""
    output, choices = torch.zeros_like(h), net.router(h).argmax(1)
    for number, expert in enumerate(net.experts):
        if (chosen := choices == number).any():
            output[chosen] = expert(h[chosen])
    return output


def linear(outputs=16):
    return lambda: nn.Linear(16, outputs)


def attention(batch_first):
    layer = lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=batch_first)  # noqa: E731
    return net(lambda net, h: net.layer(h.view(-1, 4, 4)).flatten(1), layer=layer)


def recurrent(batch_first):
    layer = lambda: nn.LSTM(4, 4, 2, dropout=0.5, batch_first=batch_first)  # noqa: E731
    return net(lambda net, h: net.layer(h.view(-1, 4, 4))[0].flatten(1), layer=layer)


ON_THE_BATCH = {
    "no running statistics": net(lambda n, h: n.norm(h), norm=lambda: nn.BatchNorm1d(16, track_running_stats=False)),
    "functional": net(lambda net, h: F.batch_norm(h, None, None, training=True)),
    "train() overridden": net(lambda net, h: net.norm(h), norm=lambda: AlwaysTraining(16)),
    "centred": net(lambda net, h: h - h.mean(0)),
    "slightly, and detached": net(lambda net, h: h - 0.001 * h.detach().mean(0)),
    "largest": net(lambda net, h: h / h.max()),
    "attention": attention(batch_first=False),
    "recurrent": recurrent(batch_first=False),
    "place": net(lambda net, h: h + torch.arange(len(h), device=h.device)[:, None] / 10),
    "size": net(lambda net, h: h / len(h)),
    "shut gate": gated(0.0),  # the gate's own gradient depends on the batch
    "beside a masked class": lambda: nn.Sequential(Net(lambda net, h: h - h.mean(0) / 100), Masked()),
}
ORDINARY = {
    "running statistics": net(lambda net, h: net.norm(h), norm=lambda: nn.BatchNorm1d(16)),
    "dropout": net(lambda net, h: F.dropout(h, 0.5, net.training)),
    "a draw that is not used": net(lambda net, h: 0 * h if torch.rand(()) < 0.5 and net.training else h),
    "attention": attention(batch_first=True),
    "recurrent": recurrent(batch_first=True),
    "experts": net(routed, router=linear(3), experts=lambda: nn.ModuleList(nn.Linear(16, 16) for _ in range(3))),
    "huge": net(lambda net, h: 1e8 * h),
    "dead": net(lambda net, h: 0 * h),
    "chaotic": net(lambda net, h: net.deep(h), deep=deep),
    "bf16": net(in_bf16, deep=deep),
}
RANDOM = {
    "dropout": net(lambda net, h: F.dropout(h, 0.5)),
    "numpy": net(lambda net, h: h * np.random.uniform(0.5, 1)),
    "now and then": net(lambda net, h: h if random.random() < 0.9 else h / 2),
}


class Masked(nn.Module):
    def forward(self, logits):
        return logits.masked_fill(torch.arange(10, device=logits.device) == 9, -1e9)


@pytest.mark.parametrize("case", ON_THE_BATCH)
def test_a_measure_that_slices_the_data_is_null_where_an_output_depends_on_its_batch(case):
    run = Run(ON_THE_BATCH[case])
    reasons = {name: row["reason"] for name, row in rows_of(run).items()}
    assert {name for name in MEASURES if reasons[name] is None} == {*WITHOUT_OUTPUTS, "implicit_regulariser"}
    assert all("depends on its batch" in reason for reason in reasons.values() if reason)
    (note,) = run.notes
    assert "gap" in note and "evaluation batch, which is up to 128 images" in note


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_network_raises_no_alarm(case):
    run = Run(ORDINARY[case], count=100)
    assert not run.diverged and not run.notes
    assert run.behaviour()._replace(fails_alone=False) == Behaviour()  # which would only cost time


def test_torchvisions_resnet_raises_no_alarm():
    stem = lambda: nn.Conv2d(1, 3, 1)  # noqa: E731
    assert Run(lambda: nn.Sequential(stem(), torchvision.models.resnet18(num_classes=10))).behaviour() == Behaviour()


def test_a_gpu_finds_the_same(cuda):
    def found(make):
        return Run(make, device=cuda).behaviour()

    assert found(ON_THE_BATCH["slightly, and detached"]) == Behaviour(depends_on_batch=True)
    assert found(RANDOM["dropout"]) == Behaviour(is_random=True)
    assert found(ORDINARY["chaotic"])[:2] == found(ORDINARY["running statistics"])[:2] == (False, False)
    names = ["parameters", "final_grad_variance", "implicit_regulariser", "log_l2_path_capacity"]
    for make in (UNUSED["discarded"], AWKWARD["squeeze"], AWKWARD["checkpoint"], ON_THE_BATCH["centred"]):
        expected = {
            name: value and pytest.approx(value, rel=1e-3) for name, value in values_of(Run(make), names).items()
        }
        assert values_of(Run(make, device=cuda), names) == expected


def test_the_network_is_tried_at_the_weights_that_are_measured(plain):
    names = ["initial_grad_variance", "final_grad_variance"]
    late = values_of(Run(ON_THE_BATCH["centred"], at={"epoch1": Net, "initial": Net}), names)
    early = values_of(Run(Net, at={"epoch1": ON_THE_BATCH["centred"]}), names)
    assert list(late.values()) == [plain[names[0]], None] and list(early.values()) == [None, plain[names[1]]]


@pytest.mark.parametrize("size", [3, 7, 32])
def test_the_implicit_regulariser_takes_whole_batches_where_outputs_depend_on_them(size):
    run = Run(ON_THE_BATCH["no running statistics"], count=7, batch_size=size)
    network, squares = run.network(), []
    for batch in map(list, itertools.combinations(range(7), min(size, 7))):
        loss = F.cross_entropy(network(run.train.images[batch]), run.train.labels[batch])
        squares.append(sum(g.square().sum().item() for g in torch.autograd.grad(loss, list(network.parameters()))))
    row = measured("implicit_regulariser", run)
    if size < 7:
        assert abs(row["value"] - np.mean(squares)) < 3 * row["standard_error"] < row["value"] / 2
    else:
        assert (row["value"], row["standard_error"]) == (pytest.approx(squares[0], rel=1e-4), None)


@pytest.mark.parametrize("case", RANDOM)
def test_a_network_that_is_random_has_nulls_and_a_repeatable_gap(case):
    run, again = Run(RANDOM[case]), Run(RANDOM[case])
    states = torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()
    reasons = {name: row["reason"] for name, row in rows_of(run).items()}
    same((torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()), states)
    assert {name for name in MEASURES if reasons[name] is None} == WITHOUT_OUTPUTS
    assert all("from one pass to the next" in text for text in [*filter(None, reasons.values()), *run.notes])
    assert len(run.notes) == 1
    torch.rand(()), np.random.random(), random.random()
    same((again.test_scores, again.train_scores), (run.test_scores, run.train_scores))


def test_a_generator_of_its_own_and_both_faults_at_once_are_found():
    own_generator = net(lambda net, h: h * net.draws.uniform(), draws=lambda: np.random.default_rng(0))
    assert Run(own_generator).behaviour() == Behaviour(is_random=True)
    both = net(lambda net, h: F.dropout(h - h.mean(0)))
    assert Run(both).behaviour() == Behaviour(is_random=True, depends_on_batch=True)


UNUSED = {
    "never called": net(spare=linear(1000)),
    "a bare weight": net(spare=lambda: nn.Parameter(torch.ones(7))),
    "only in training": net(lambda net, h: h + net.spare(h) if net.training else h, spare=linear()),
    "discarded": net(lambda net, h: (net.spare(h), h)[1], spare=linear()),
    "frozen and discarded": net(lambda net, h: (net.spare(h), h)[1], spare=lambda: linear()().requires_grad_(False)),
}


@pytest.mark.parametrize("case", UNUSED)
def test_an_unused_layer_changes_no_measure(case, plain):
    run = Run(UNUSED[case])
    assert values_of(run) == pytest.approx(plain, rel=1e-6)
    assert (plain["parameters"], plain["vc_bound"]) == (64 * 16 + 16 * 10, 2 * (64 * 16 + 16 * 10))
    (note,) = run.notes
    assert "leave out spare" in note


def test_a_layer_that_few_examples_use_counts():
    train = digits(300)[0]
    last = built(Net).first(train.images[-1].flatten()).relu().detach()
    run = Run(net(lambda n, h: n.rare(h) if (h - last).norm(dim=1).min() < 1e-3 else h, rare=linear()), count=300)
    assert measured("parameters", run)["value"] == 64 * 16 + 16 * 10 + 17 * 16


def test_a_layer_that_no_gradient_reaches_counts_and_has_a_note():
    run = Run(net(lambda net, h: h + net.side(h).detach(), side=linear()))
    assert values_of(run, ["parameters", "final_grad_variance"])["parameters"] == 64 * 16 + 16 * 10 + 17 * 16
    assert list(run.notes) == ["no gradient reaches side.weight, side.bias, so the measures take that gradient as zero"]


def test_a_frozen_layer_is_a_layer_but_no_part_of_theta(plain):
    def frozen():
        network = Net()
        network.first.requires_grad_(False)
        return network

    values, last = values_of(Run(frozen)), built(Net).last.weight
    assert (values["parameters"], values["vc_bound"]) == (160, 2 * 160)
    assert values["pac_bayes_kl"] == pytest.approx(last.square().sum().item() / (2 * 0.01**2))
    assert values["log_l2_capacity"] == plain["log_l2_capacity"]


def tied():
    layers = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16))
    layers[2].weight = layers[0].weight
    return layers


def listed():
    network = Net(lambda net, h: h @ net.plain_list[0], middle=lambda: nn.Parameter(torch.randn(16, 16)))
    network.plain_list = [network.middle]
    return network


@pytest.mark.parametrize(
    ("make", "more"),
    [
        (net(lambda net, h: net.middle(h), middle=tied), 16 * 16 + 2 * 16),
        (net(lambda net, h: net.middle(h), middle=lambda: nn.Sequential(*[nn.Linear(16, 16)] * 2)), 17 * 16),
        (listed, 16 * 16),
        (net(lambda net, h: h + net.table(h.argmax(1)), table=lambda: nn.Embedding(16, 16, sparse=True)), 16 * 16),
        (recurrent(batch_first=True), 2 * 4 * (2 * 4 * 4 + 2 * 4)),
    ],
    ids=["tied", "one layer in two places", "kept in a list", "sparse", "recurrent"],
)
def test_weights_count_once_and_have_the_gradients_of_a_loop(make, more):
    run = Run(make)
    network, rows, values = run.network(), [], values_of(run)
    for image, label in zip(run.train.images, run.train.labels, strict=True):
        parts = torch.autograd.grad(F.cross_entropy(network(image[None]), label[None]), list(network.parameters()))
        rows.append(torch.cat([part.to_dense().flatten() for part in parts]).double())
    gradients = torch.stack(rows)
    assert values["final_grad_variance"] == pytest.approx(gradients.var(0, correction=0).sum().item(), rel=1e-4)
    assert values["gradient_confusion"] == pytest.approx(max(0, -(gradients @ gradients.T).min().item()), rel=1e-3)
    assert (values["parameters"], values["vc_bound"]) == (64 * 16 + 16 * 10 + more, None)


class Checkpointed(Net):
    def forward(self, images):
        return checkpoint(self.last, self.first(images.flatten(1)).relu(), use_reentrant=True)


class Squeezing(Net):
    def forward(self, images):
        return super().forward(images).squeeze()


AWKWARD = {
    "checkpoint": Checkpointed,
    "checkpoint, not reentrant": net(lambda net, h: checkpoint(F.relu, h, use_reentrant=False)),
    "squeeze": net(lambda net, h: h[:, :, None].squeeze()),
    "squeeze, then an error": net(lambda net, h: h.squeeze().flatten(1)),
    "squeezed logits": Squeezing,
    "other logits alone": net(lambda net, h: h if len(h) > 1 else h + h),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_checkpoints_and_trouble_with_one_image_change_no_measure(case, plain):
    assert values_of(Run(AWKWARD[case])) == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("make", [Squeezing, ON_THE_BATCH["functional"]], ids=["squeeze", "batch statistics"])
def test_a_last_image_is_not_evaluated_alone(make):
    run = Run(make, count=129)
    expected = F.cross_entropy(run.network()(run.train.images), run.train.labels).item()
    assert run.train_scores.losses.mean().item() == pytest.approx(expected)
    assert loss_up_to(torch.inf, run.network(), run.train) == pytest.approx(expected)


class NoGradients(Net):
    def forward(self, images):
        with torch.set_grad_enabled(self.training):
            return super().forward(images)


class Float32(Net):
    def forward(self, images):
        return super().forward(images.float())


class Float64(Net):
    def __init__(self):
        super().__init__()
        self.double()

    def forward(self, images):
        return super().forward(images.double())


class Caching(Net):
    cached = None

    def forward(self, images):
        if self.training or self.cached is None:
            self.cached = self.first.weight.T.clone()
        return self.last((images.flatten(1) @ self.cached).relu())


def complex_weights():
    return Net(lambda net, h: (h * net.turn).real, turn=lambda: nn.Parameter(torch.ones((), dtype=torch.cfloat)))


OF_GRADIENTS = {
    *(name for name in MEASURES if "stiffness" in name or "grad" in name),
    *["implicit_regulariser", "fisher_rao_norm", "adversarial_sharpness", "epsilon_sharpness"],
}


@pytest.mark.parametrize(
    ("make", "nulls", "reason"),
    [
        (NoGradients, OF_GRADIENTS, "the network's backward pass fails in evaluation mode"),
        (Float32, {"log_l1_path_capacity", "log_l2_path_capacity"}, "a copy of the network in float64"),
        (Float64, OF_LAYERS, "not defined for a network with"),
        (Caching, MEASURES.keys() - WITHOUT_OUTPUTS - {"margin"}, "caches or rewrites its weights"),
        (complex_weights, MEASURES.keys() - {"sotl", "sotl_e50", "tse_ema", "margin"}, "complex weights"),
    ],
)
def test_what_a_network_cannot_do_costs_only_the_measures_that_need_it(make, nulls, reason, plain):
    rows = rows_of(Run(make))
    assert {name for name, row in rows.items() if row["reason"]} == nulls
    assert all(reason in rows[name]["reason"] for name in nulls)
    others = MEASURES.keys() - nulls
    assert {n: rows[n]["value"] for n in others} == pytest.approx({n: plain[n] for n in others}, rel=1e-3)
