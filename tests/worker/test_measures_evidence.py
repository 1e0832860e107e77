"""The tangent kernel's measures and the Laplace evidence, against dense matrices, closed forms and other libraries."""

import copy
import math
from dataclasses import replace
from statistics import mean, stdev

import pytest
import torch
from scipy.optimize import minimize, minimize_scalar
from torch import nn
from torch.func import functional_call, jacrev
from torch.nn import functional as F

from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures import TrainedRun
from gensweep.worker.measures.evidence.gauss_newton import GaussNewton
from gensweep.worker.measures.evidence.kernels import Sampling, tangent_kernels
from gensweep.worker.measures.example_gradients import gram, layerwise
from gensweep.worker.measures.example_gradients.gradient_paths import by_fastest_path
from gensweep.worker.measures.example_gradients.likelihoods import likelihood_of
from gensweep.worker.seeds import seeded
from gensweep.worker.task import Task, mse
from tests.worker.layered_networks import GENERAL, LAYERWISE, Tagger, images, run_of
from tests.worker.own_networks import built
from tests.worker.samples import CPU, digits, measured, value

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance", "ignore:None of the inputs have requires_grad")
CASES = [
    *["biases", "groups", "linear, few rows", "batch norm", "embedding with padding", "attention of the last token"],
    *["taps that meet only padding", "frozen weight", "paired lone examples", "tied", "no rule"],
]
REGRESSION = Task(mse, has_classes=False)


def jacobian(network, inputs):
    """(examples, outputs, trainable weights)."""
    weights = {name: weight.detach() for name, weight in network.named_parameters() if weight.requires_grad}

    def outputs(weights):
        return outputs_of(lambda *args, **named: functional_call(network, weights, args, named), inputs).flatten(1)

    return torch.cat([part.flatten(2) for part in jacrev(outputs)(weights).values()], 2).double()


def dense_kernel(network, inputs):
    slopes = jacobian(network, inputs)
    return torch.einsum("icw,jcw->ij", slopes, slopes) / slopes.shape[1]


def dense_diagonal(network, inputs, summed_loss):
    slopes, outputs = jacobian(network, inputs).flatten(0, 1), outputs_of(network, inputs).detach().double()
    hessian = torch.autograd.functional.hessian(summed_loss, outputs).view(len(slopes), -1)
    return ((hessian @ slopes) * slopes).sum(0)


def our_diagonal(run, gradients=10**6):
    def diagonal(path):
        likelihood = likelihood_of(run, outputs_of(path.network, run.train.first_inputs(2)))
        return GaussNewton(run, path, likelihood, gradients).diagonal()

    return by_fastest_path(run, "final", diagonal)


def cosine(first, second):
    return F.cosine_similarity(first.flatten(), second.flatten(), dim=0).item()


def trained_on_digits(count, steps=30, outputs=10):
    """The network at its two moments, and the examples."""
    inputs, targets = digits(count)[0].plain_batch(torch.arange(count))
    with seeded(0, CPU):
        network = nn.Sequential(nn.Conv2d(1, 3, 3, stride=2), nn.Tanh(), nn.Flatten(), nn.Linear(27, outputs))
    initial, optimizer = copy.deepcopy(network), torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(network(inputs), targets).backward()
        optimizer.step()
    return {"initial": initial.eval(), "final": network.eval()}, Examples(inputs.contiguous(), targets)


def run_with(networks, examples, seed=0, **known):
    return TrainedRun(lambda moment: copy.deepcopy(networks[moment]), examples, seed=seed, **known)


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_and_the_diagonal_are_those_of_a_dense_jacobian(case, monkeypatch):
    monkeypatch.setitem(layerwise.IMAGES, "cpu", 4)
    make, examples = (LAYERWISE | GENERAL)[case], images()
    run, network = run_of(make, examples), built(make)
    ((kernel, index, _),) = tangent_kernels(run, "final", Sampling(256, 4, 10))
    torch.testing.assert_close(kernel, dense_kernel(network, examples.inputs[index]), rtol=1e-4, atol=1e-4)
    expected = dense_diagonal(network, examples.inputs, lambda z: F.cross_entropy(z, examples.targets, reduction="sum"))
    torch.testing.assert_close(our_diagonal(run), expected, rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize("case", ["embedding with padding", "tied"])
def test_a_sample_too_large_to_hold_gives_the_same_kernel_on_a_gpu(case, cuda, monkeypatch):
    make, examples = (LAYERWISE | GENERAL)[case], images(count=5)
    monkeypatch.setitem(gram.BLOCK_BYTES, "cuda", 5000)  # two examples
    ((kernel, index, _),) = tangent_kernels(run_of(make, examples, cuda), "final", Sampling(256, 4, 10))
    torch.testing.assert_close(kernel, dense_kernel(built(make), examples.inputs[index.cpu()]), rtol=1e-4, atol=1e-4)


def test_alignment_and_change_are_the_cosines_of_dense_kernels():
    networks, examples = trained_on_digits(30)
    before, after = (dense_kernel(networks[moment], examples.inputs) for moment in ("initial", "final"))
    labels, centring = F.one_hot(examples.targets).double(), torch.eye(30).double() - 1 / 30
    alignment = cosine(centring @ after @ centring, centring @ labels @ labels.T @ centring)
    for name, expected in {"ntk_alignment": alignment, "ntk_change": 1 - cosine(before, after)}.items():
        row = measured(name, run_with(networks, examples))
        assert (row["value"], row["standard_error"]) == (pytest.approx(expected, rel=1e-4), None)


def linear_regression(count=25):
    draws = torch.Generator().manual_seed(0)
    inputs, weights, noise = (torch.randn(n, m, generator=draws).double() for n, m in [(count, 4), (4, 2), (count, 2)])
    return Examples(inputs, inputs @ weights + noise / 2, task=REGRESSION)


def test_a_linear_models_kernel_is_that_of_its_inputs_and_never_changes():
    examples = linear_regression()
    networks = {moment: nn.Linear(4, 2).double().eval() for moment in ("initial", "final")}
    run, (x, y) = run_with(networks, examples), (part - part.mean(0) for part in (examples.inputs, examples.targets))
    assert value("ntk_alignment", run) == pytest.approx(cosine(x @ x.T, y @ y.T), rel=1e-9)
    assert value("ntk_change", run) == pytest.approx(0, abs=1e-20)


def test_the_kernels_evidence_is_sklearns_and_the_sum_of_sequential_predictions():
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel

    examples = linear_regression()
    found = value("ntk_evidence", run_of(lambda: nn.Linear(4, 2).double(), examples))
    inputs, targets = examples.inputs.numpy(), (examples.targets - examples.targets.mean(0)).numpy()
    kernel = ConstantKernel() * DotProduct(1, "fixed") + WhiteKernel()
    process = GaussianProcessRegressor(kernel, alpha=0).fit(inputs, targets)
    assert found == pytest.approx(process.log_marginal_likelihood_value_ / 25, rel=1e-6)

    total = 0
    for seen in range(25):
        sequential = GaussianProcessRegressor(process.kernel_, alpha=0, optimizer=None)
        if seen:
            sequential.fit(inputs[:seen], targets[:seen])
        prediction = torch.distributions.Normal(*map(torch.tensor, sequential.predict(inputs[[seen]], return_std=True)))
        total += prediction.log_prob(torch.tensor(targets[seen])).sum().item()
    assert found == pytest.approx(total / 25, rel=1e-6)


def test_random_mixes_of_many_outputs_give_the_kernel_of_all_on_average():
    networks, examples = trained_on_digits(12, outputs=30)
    kernels = tangent_kernels(run_with(networks, examples), "final", Sampling(12, 64, 10))
    in_order = torch.stack([kernel[index.argsort()][:, index.argsort()] for kernel, index, _ in kernels])
    expected = dense_kernel(networks["final"], examples.inputs)
    assert (in_order.mean(0) - expected).norm() < 3 * in_order.std(0).norm() / math.sqrt(64) < 0.1 * expected.norm()
    assert measured("ntk_alignment", run_with(networks, examples))["standard_error"] > 0
    assert measured("ntk_alignment", run_with(networks, examples), ntk_outputs=30)["standard_error"] is None


@pytest.mark.slow
def test_the_kernels_standard_errors_are_the_spread_over_seeds():
    networks, examples = trained_on_digits(300)
    runs = [run_with(networks, examples, seed) for seed in range(16)]
    for name in ("ntk_alignment", "ntk_change", "ntk_evidence"):
        rows = [measured(name, run, ntk_examples=24) for run in runs]
        assert 0.6 < mean(row["standard_error"] for row in rows) / stdev(row["value"] for row in rows) < 1.6


@pytest.mark.slow
def test_the_diagonal_is_backpacks():
    from backpack import backpack, extend
    from backpack.extensions import DiagGGNExact

    networks, examples = trained_on_digits(30)
    network, loss = extend(copy.deepcopy(networks["final"])), extend(nn.CrossEntropyLoss(reduction="sum"))
    with backpack(DiagGGNExact()):
        loss(network(examples.inputs.clone().requires_grad_()), examples.targets).backward()
    expected = torch.cat([weight.diag_ggn_exact.flatten() for weight in network.parameters()])
    torch.testing.assert_close(our_diagonal(run_with(networks, examples)).float(), expected, rtol=1e-4, atol=1e-7)


def fitted_laplace(network, examples, likelihood):
    from laplace import DiagLaplace

    laplace = DiagLaplace(copy.deepcopy(network), likelihood)
    laplace.fit(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(examples.inputs, examples.targets), 16))
    return laplace


@pytest.mark.slow
def test_the_evidence_of_a_classifier_is_laplace_torchs_at_its_best_prior():
    networks, examples = trained_on_digits(30)
    laplace = fitted_laplace(networks["final"], examples, "classification")
    best = minimize_scalar(lambda x: -laplace.log_marginal_likelihood(torch.tensor(math.exp(x))).item(), bounds=(-9, 9))
    row = measured("laplace_evidence", run_with(networks, examples))
    assert (row["value"], row["standard_error"]) == (pytest.approx(-best.fun / 30, rel=1e-5), None)


@pytest.mark.slow
def test_the_evidence_of_a_regression_is_laplace_torchs_at_its_best_prior_and_noise():
    examples, network = linear_regression(), built(lambda: nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2)))
    laplace = fitted_laplace(network.double(), examples, "regression")
    best = minimize(lambda x: -laplace.log_marginal_likelihood(*torch.tensor(x).exp()).item(), [0.0, 0.0])
    assert value("laplace_evidence", run_with({"final": network}, examples)) == pytest.approx(-best.fun / 25, rel=1e-6)


def test_a_token_is_an_observation_unless_it_is_ignored():
    draws = torch.Generator().manual_seed(0)
    tokens, mask, targets = (torch.randint(most, (9, 5), generator=draws) for most in (7, 2, 3))
    targets[::2, 3:] = -100
    examples, network = Examples({"tokens": tokens, "mask": mask}, targets, task=Task(has_classes=False)), built(Tagger)

    def summed_loss(outputs):
        return F.cross_entropy(outputs.flatten(0, 1), targets.flatten(), reduction="sum")

    diagonal, loss = dense_diagonal(network, examples.inputs, summed_loss), summed_loss(network(tokens, mask).logits)
    norm = nn.utils.parameters_to_vector(network.parameters()).square().sum().item()
    best = minimize_scalar(lambda x: norm * math.exp(x) + (diagonal / math.exp(x)).log1p().sum().item(), bounds=(-9, 9))
    run = run_of(Tagger, examples)
    assert value("laplace_evidence", run) == pytest.approx(-(loss.item() + best.fun / 2) / 9, rel=1e-5)
    assert 0 < value("ntk_alignment", run) < 1


@pytest.mark.slow
def test_a_drawn_evidence_centres_on_the_exact_one_with_its_standard_error():
    networks, examples = trained_on_digits(40, steps=5)
    exact = value("laplace_evidence", run_with(networks, examples))
    rows = [measured("laplace_evidence", run_with(networks, examples, seed), laplace_gradients=1) for seed in range(30)]
    spread = stdev(row["value"] for row in rows)
    assert abs(mean(row["value"] for row in rows) - exact) < 3 * spread / math.sqrt(30)
    assert 0.7 < mean(row["standard_error"] for row in rows) / spread < 1.4


def test_the_prequential_loss_is_the_first_epochs_unless_another_loss_was_recorded():
    networks, examples = trained_on_digits(12, steps=0)
    assert value("prequential_loss", run_with(networks, examples, losses=[2.5, 1.0])) == 2.5
    smoothed = run_with(networks, examples, losses=[2.5], settings={"label_smoothing": 0.1})
    assert "label smoothing" in measured("prequential_loss", smoothed)["reason"]


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("laplace_evidence", {"task": Task(lambda z, y: z.abs().sum(1))}, "needs a likelihood"),
        ("ntk_alignment", {"task": Task(lambda z, y: z[:, 0] - y, has_classes=False)}, "classes or amounts"),
        ("ntk_evidence", {"targets": torch.ones(9, dtype=torch.long)}, "the same target"),
        ("ntk_alignment", {"inputs": torch.ones(9, 2, 6, 6)}, "the same for all examples"),
    ],
)
def test_a_value_that_would_mean_nothing_is_null(name, changes, reason):
    assert reason in measured(name, run_of(LAYERWISE["biases"], replace(images(), **changes)))["reason"]
