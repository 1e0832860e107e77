"""The spectra, against WeightWatcher, planted power laws and plain singular values."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from gensweep.worker.data.examples import Examples
from gensweep.worker.measures.spectra.eigenvalues import squared_singular_values
from gensweep.worker.measures.spectra.power_law import fit_tail
from gensweep.worker.seeds import seeded
from tests.worker.samples import CPU, RunOf, measured, value

NAMES = ("alpha", "alpha_weighted", "stable_rank")


def power_law(alpha, count):
    """Its quantiles, in rising order."""
    return stats.pareto(alpha - 1).ppf(np.arange(count) / count)


def with_spectrum(values, rows, columns):
    draws = torch.Generator().manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(n, len(values), generator=draws).double()).Q for n in (rows, columns))
    return ((left * torch.as_tensor(values).sqrt()) @ right.T).float()


def chain(*matrices):
    layers = [nn.Linear(*matrix.shape[::-1], bias=False) for matrix in matrices]
    for layer, matrix in zip(layers, matrices, strict=True):
        layer.weight.data = matrix
    return nn.Sequential(*layers)


def run_of(*matrices):
    return RunOf(chain(*matrices), Examples(torch.ones(4, matrices[0].shape[1]), torch.zeros(4).long()))


@pytest.mark.slow
def test_linear_layers_agree_with_weightwatcher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    from weightwatcher import WeightWatcher

    with seeded(0, CPU):
        matrices = [torch.distributions.StudentT(3).sample(shape) / 10 for shape in [(150, 300), (200, 150), (30, 200)]]
    layers, run = WeightWatcher(model=chain(*matrices)).analyze(), run_of(*matrices)
    assert len(layers) == 3 and not list(tmp_path.iterdir())
    for name in NAMES:
        assert value(name, run) == pytest.approx(layers[name].mean(), rel=1e-6)
    assert measured("alpha", run)["standard_error"] == pytest.approx(math.hypot(*layers["sigma"]) / 3)


@pytest.mark.parametrize("alpha", [2.0, 3.5, 6.0])
def test_a_planted_tail_is_found_above_a_bulk(alpha):
    values = np.concatenate([np.linspace(0.1, 0.95, 100), power_law(alpha, 200)])
    run = run_of(with_spectrum(values, 300, 400))
    assert value("alpha", run) == pytest.approx(alpha, rel=0.02)
    assert value("alpha_weighted", run) == pytest.approx(alpha * math.log10(values[-1]), rel=0.02)
    assert value("stable_rank", run) == pytest.approx(values.sum() / values[-1], rel=1e-6)


def test_the_standard_error_is_near_the_spread_over_samples():
    draws = np.random.default_rng(0)
    tails = [fit_tail(np.sort(stats.pareto(2).rvs(300, random_state=draws))) for _ in range(100)]
    assert 0.8 < np.std([tail.alpha for tail in tails]) / np.mean([tail.error for tail in tails]) < 1.5


@pytest.mark.parametrize("shape", [(70, 2100), (2100, 70), (130, 130), (1, 5)])
def test_the_values_are_those_of_a_singular_value_decomposition(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    expected = np.linalg.svd(matrix.double().numpy(), compute_uv=False)[::-1] ** 2
    np.testing.assert_allclose(squared_singular_values(matrix), expected, rtol=1e-8)


def test_a_kernel_has_a_row_for_each_output_channel():
    matrix, layer = with_spectrum(power_law(3, 24), 24, 25), nn.Conv2d(1, 24, 5)
    layer.weight.data = matrix.view(24, 1, 5, 5)
    run = RunOf(nn.Sequential(layer, nn.Flatten()))
    assert [value(name, run) for name in NAMES] == pytest.approx([value(name, run_of(matrix)) for name in NAMES])


def test_values_that_are_zero_but_for_rounding_are_not_fitted():
    values = power_law(3, 20)
    assert value("alpha", run_of(with_spectrum(values, 200, 200))) == pytest.approx(fit_tail(values).alpha, rel=1e-5)
    low = run_of(with_spectrum(values[:5], 200, 200))
    assert "rank of 16" in measured("alpha", low)["reason"]
    assert value("stable_rank", low) == pytest.approx(values[:5].sum() / values[4])


def test_layers_without_a_tail_are_left_out_and_named():
    good, orthogonal = with_spectrum(power_law(3, 40), 40, 40), with_spectrum(np.ones(40), 40, 40)
    run = run_of(good, orthogonal, torch.zeros(40, 40), torch.ones(10, 40))
    assert value("alpha", run) == value("alpha", run_of(good))
    assert value("stable_rank", run) == pytest.approx((value("stable_rank", run_of(good)) + 40 + 1) / 3)
    assert {note.split(": ")[1] for note in run.notes} == {"1.weight", "2.weight"}
    assert "all equal" in measured("alpha", run_of(orthogonal))["reason"]
    assert all("are zero" in measured(name, run_of(torch.zeros(40, 40)))["reason"] for name in NAMES)
