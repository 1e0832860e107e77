"""The built-in measures on networks as users write them: the right value, or a null that says why."""

import itertools
import random

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

from gensweep.worker.evaluation import means_up_to
from gensweep.worker.measures.inspection.behaviour import Behaviour
from tests.worker.own_networks import (
    AWKWARD,
    ON_THE_BATCH,
    ORDINARY,
    RANDOM,
    UNUSED,
    Caching,
    Float32,
    Float64,
    Net,
    NoGradients,
    Run,
    Squeezing,
    built,
    complex_weights,
    linear,
    listed,
    net,
    recurrent,
    tied,
)
from tests.worker.samples import FEW, WITHOUT_RETRAINING, digits, measured, same

pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad", "ignore:There is a performance")

OF_LOSSES = {"sotl", "sotl_e50", "tse_ema", "epochs_to_loss", "prequential_loss"}
OF_MATRICES = {
    *(f"log_{kind}_of_{norm}" for kind in ("prod", "sum") for norm in ("spec", "fro")),
    *["fro_over_spec", "param_norm", "fro_dist", "dist_spec_init", "alpha", "alpha_weighted", "stable_rank"],
}
WITHOUT_OUTPUTS = {*OF_LOSSES, *OF_MATRICES, "parameters", "pac_bayes_kl", "distance_from_init"}
# Beside the weights, these read only the outputs of the network as it is.
OF_OUTPUTS = {
    *(f"log_{kind}_of_{norm}_over_margin" for kind in ("prod", "sum") for norm in ("spec", "fro")),
    *["margin", "inverse_margin", "log_spec_orig_main", "log_spec_init_main", "negative_entropy"],
}
OF_PATHS = {"log_l1_path_capacity", "log_l2_path_capacity", "path_norm", "path_norm_over_margin"}
OF_WHOLE_BATCHES = {"implicit_regulariser", "snip", "nwot"}
CONDITIONS = {"condition_mu", "condition_c2", "condition_c3", "sharpness_bound"}
OF_LAYERS = {"vc_bound", "log_l2_capacity", "log_spectral_capacity", "log_lipschitz", *CONDITIONS, *OF_PATHS}


def rows_of(run, names=WITHOUT_RETRAINING):
    return {name: measured(name, run, **FEW) for name in names}


def values_of(run, names=WITHOUT_RETRAINING):
    return {name: row["value"] for name, row in rows_of(run, names).items()}


@pytest.fixture(scope="module")
def plain():
    values = values_of(Run(Net))
    assert None not in values.values()
    return values


@pytest.mark.parametrize("case", ON_THE_BATCH)
def test_a_measure_that_slices_the_data_is_null_where_an_output_depends_on_its_batch(case):
    run = Run(ON_THE_BATCH[case])
    reasons = {name: row["reason"] for name, row in rows_of(run).items()}
    assert {name for name in WITHOUT_RETRAINING if reasons[name] is None} == WITHOUT_OUTPUTS | OF_WHOLE_BATCHES
    assert all("depends on its batch" in reason for reason in reasons.values() if reason)
    (note,) = (note for note in run.notes if "weight matrices leave out" not in note)
    assert "gap" in note and "evaluation batch, which is up to 128 examples" in note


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
        loss = F.cross_entropy(network(run.train.inputs[batch]), run.train.targets[batch])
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
    assert {name for name in WITHOUT_RETRAINING if reasons[name] is None} == WITHOUT_OUTPUTS
    assert all("from one pass to the next" in text for text in [*filter(None, reasons.values()), *run.notes])
    assert len(run.notes) == 1
    torch.rand(()), np.random.random(), random.random()
    same((again.test_scores, again.train_scores), (run.test_scores, run.train_scores))


def test_a_generator_of_its_own_and_both_faults_at_once_are_found():
    own_generator = net(lambda net, h: h * net.draws.uniform(), draws=lambda: np.random.default_rng(0))
    assert Run(own_generator).behaviour() == Behaviour(is_random=True)
    both = net(lambda net, h: F.dropout(h - h.mean(0)))
    assert Run(both).behaviour() == Behaviour(is_random=True, depends_on_batch=True)


@pytest.mark.parametrize("case", UNUSED)
def test_an_unused_layer_changes_no_measure(case, plain):
    run = Run(UNUSED[case])
    assert values_of(run) == pytest.approx(plain, rel=1e-6)
    assert (plain["parameters"], plain["vc_bound"]) == (64 * 16 + 16 * 10, 2 * (64 * 16 + 16 * 10))
    (note,) = run.notes
    assert "leave out spare" in note


def test_a_layer_that_few_examples_use_counts():
    train = digits(300)[0]
    last = built(Net).first(train.inputs[-1].flatten()).relu().detach()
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
    for image, label in zip(run.train.inputs, run.train.targets, strict=True):
        parts = torch.autograd.grad(F.cross_entropy(network(image[None]), label[None]), list(network.parameters()))
        rows.append(torch.cat([part.to_dense().flatten() for part in parts]).double())
    gradients = torch.stack(rows)
    assert values["final_grad_variance"] == pytest.approx(gradients.var(0, correction=0).sum().item(), rel=1e-4)
    assert values["gradient_confusion"] == pytest.approx(max(0, -(gradients @ gradients.T).min().item()), rel=1e-3)
    assert (values["parameters"], values["vc_bound"]) == (64 * 16 + 16 * 10 + more, None)


@pytest.mark.parametrize("case", AWKWARD)
def test_checkpoints_and_trouble_with_one_image_change_no_measure(case, plain):
    differences = {
        "checkpoint": {"hessian_top_eigenvalue": None, "hessian_trace": None},  # it has no second derivative
        # It has each ReLU twice, which doubles the kernel.
        "checkpoint, not reentrant": {"nwot": plain["nwot"] + FEW["nwot_batch"] * np.log(2)},
    }
    expected = plain | differences.get(case, {})
    assert values_of(Run(AWKWARD[case])) == {name: v and pytest.approx(v, rel=1e-4) for name, v in expected.items()}


@pytest.mark.parametrize("make", [Squeezing, ON_THE_BATCH["functional"]], ids=["squeeze", "batch statistics"])
def test_a_last_image_is_not_evaluated_alone(make):
    run = Run(make, count=129)
    expected = F.cross_entropy(run.network()(run.train.inputs), run.train.targets).item()
    assert run.train_scores.losses.mean().item() == pytest.approx(expected)
    assert means_up_to(torch.inf, "loss", run.network(), run.train)["loss"] == pytest.approx(expected)


OF_GRADIENTS = {
    *(name for name in WITHOUT_RETRAINING if "stiffness" in name or "grad" in name),
    *["implicit_regulariser", "fisher_rao_norm", "adversarial_sharpness", "epsilon_sharpness", "adaptive_sharpness"],
    *["hessian_top_eigenvalue", "hessian_trace", "kv_margin", "synflow", "snip", "nwot", "laplace_evidence"],
    *["ntk_alignment", "ntk_change", "ntk_evidence"],
}


@pytest.mark.parametrize(
    ("make", "nulls", "reason"),
    [
        (NoGradients, OF_GRADIENTS, "the network's backward pass fails in evaluation mode"),
        (Float32, {*OF_PATHS, "synflow"}, "a copy of the network in float64"),
        (Float64, OF_LAYERS, "not defined for a network with"),
        (Caching, WITHOUT_RETRAINING.keys() - WITHOUT_OUTPUTS - OF_OUTPUTS, "caches or rewrites its weights"),
        (complex_weights, WITHOUT_RETRAINING.keys() - OF_LOSSES - OF_MATRICES - OF_OUTPUTS, "complex weights"),
    ],
)
def test_what_a_network_cannot_do_costs_only_the_measures_that_need_it(make, nulls, reason, plain):
    rows = rows_of(Run(make))
    assert {name for name, row in rows.items() if row["reason"]} == nulls
    assert all(reason in rows[name]["reason"] for name in nulls)
    others = WITHOUT_RETRAINING.keys() - nulls
    assert {n: rows[n]["value"] for n in others} == pytest.approx({n: plain[n] for n in others}, rel=1e-3)
