"""The marginal likelihood by Laplace's approximation around the final weights θ."""

import math
from typing import Annotated

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures.estimate import Estimate
from gensweep.worker.measures.evidence.gauss_newton import GaussNewton
from gensweep.worker.measures.example_gradients.gradient_paths import GradientPath, by_fastest_path
from gensweep.worker.measures.example_gradients.likelihoods import Likelihood, likelihood_of
from gensweep.worker.measures.registry import LABELS, Setting, measure
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks import trainable

LOG_PRECISIONS, HALVINGS = (-80.0, 80.0), 26  # where ln λ is sought
LaplaceGradients = Annotated[int, Setting(20_000, ge=1)]


@measure("evidence", "Immer et al. 2021", passes=5, needs=LABELS, direction="falls", is_logarithm=True)
def laplace_evidence(run: TrainedRun, *, laplace_gradients: LaplaceGradients) -> Estimate:
    """[ln p(labels | θ) − λ‖θ‖²/2 − Σ ln(1 + Hⱼⱼ/λ)/2]/N at the best λ, where H is the Gauss-Newton matrix."""

    def evidence(path: GradientPath) -> Estimate:
        with torch.no_grad():
            likelihood = likelihood_of(run, outputs_of(path.network, run.train.first_inputs(2)))
            squared_norm = sum(weight.double().square().sum().item() for weight in trainable(path.network))
        matrix = GaussNewton(run, path, likelihood, laplace_gradients)
        diagonal, count = matrix.diagonal(), len(run.train)
        precision = _best_precision(likelihood, diagonal, squared_norm)
        value = likelihood.log_joint(precision * squared_norm) - _occam_term(diagonal, precision)
        if matrix.is_exact:
            return Estimate(value / count)
        bias, error = _bias_and_error(matrix, diagonal, precision)
        return Estimate((value - bias) / count, error / count)

    return by_fastest_path(run, "final", evidence)


def _occam_term(diagonal: Tensor, precision: float) -> float:
    return (diagonal / precision).log1p_().sum().item() / 2


def _best_precision(likelihood: Likelihood, diagonal: Tensor, squared_norm: float) -> float:
    """Where λ‖θ‖²/σ², which rises with λ, meets the effective number of weights Σ Hⱼⱼ/(Hⱼⱼ + λ), which falls."""
    if not diagonal.isfinite().all():
        raise Undefined("some examples' gradients are not finite")
    if not likelihood.variance(squared_norm):
        raise Undefined("its weights and its errors are all zero, so its evidence has no greatest value")
    (low, high), positive = LOG_PRECISIONS, diagonal[diagonal > 0]
    for _ in range(HALVINGS):
        precision = math.exp(middle := (low + high) / 2)
        penalty, effective = precision * squared_norm, (positive / (positive + precision)).sum().item()
        low, high = (middle, high) if penalty / likelihood.variance(penalty) < effective else (low, middle)
    return precision


def _bias_and_error(matrix: GaussNewton, diagonal: Tensor, precision: float) -> tuple[float, float]:
    """Of the evidence from a drawn diagonal. The logarithm is concave, so the draws' noise makes it too high.

    Replacing some draws shows twice their variance. The mean of the old and the new has half their noise, and so, to
    second order, half their bias. A change of λ counts for little, as λ is at its best.
    """
    bias, variance, term = 0.0, 0.0, _occam_term(diagonal, precision)
    for change, weight in matrix.redrawn():
        halfway, replaced = (_occam_term((diagonal + step * change).clamp_min_(0), precision) for step in (0.5, 1))
        bias += weight * (2 * halfway - term - replaced)
        variance += weight * (replaced - term) ** 2 / 2
    return bias, math.sqrt(variance)
