"""The tightest constants in Neyshabur et al.'s conditions C1–C3, on a sample, and the sharpness bound that they give.

For f(x) = W_d D_{d−1} W_{d−1} ⋯ D₁W₁x, where Dᵢ holds the ReLUs that x turns on; W₀ = x, and D₀ = D_d = I.
"""

import itertools
import math
from functools import cache
from typing import Annotated, NamedTuple

import torch
from torch import Tensor, nn

from gensweep.errors import Undefined
from gensweep.worker.inputs import map_inputs, outputs_of
from gensweep.worker.measures.registry import ANY_SCALE, Setting, measure
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.sharpness import NEYSHABUR, Sigma
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.folding import folded
from gensweep.worker.memory import fitting_batch

LOSS_LIPSCHITZ = math.sqrt(2)  # of cross-entropy in the logits
DELTA = 0.05
SampleSize = Annotated[int, Setting(256, ge=2)]
LeastDelta = Annotated[float, Setting(0.1, gt=0)]


class Chain(NamedTuple):
    weights: list[Tensor]  # W₁…W_d
    levels: list[Tensor]  # each layer's pre-activations on the sample; a row an example

    def gate(self, level: int) -> Tensor:
        """The diagonals of D."""
        values = self.levels[level - 1]
        return (values > 0).to(values) if level < len(self.weights) else torch.ones_like(values)


@measure(
    "capacity",
    NEYSHABUR,
    passes=2,
    direction="falls",
    needs=("inputs",),
    survives=ANY_SCALE,
    own_network_version=2,
    shares="μ",
)
def condition_mu(run: TrainedRun, *, condition_examples: SampleSize) -> float:
    """The greatest μ with √h_c‖Πₐᵇ‖ ≥ μ‖Π_{c+1}ᵇ‖‖Πₐᶜ‖ for all a < c < b, where Πₐᵇ = D_bW_b ⋯ DₐWₐ (C1)."""
    return _mu(run, condition_examples)


@measure("capacity", NEYSHABUR, needs=("inputs",), survives=("logit scale",), own_network_version=2)
def condition_c2(run: TrainedRun, *, condition_examples: SampleSize, condition_delta: LeastDelta) -> float:
    """The least C₂ such that at most a share C₂δ of a hidden layer's pre-activations is within δ of zero (C2).

    δ starts at `condition_delta`: from zero, the one value nearest to it would decide, and grow with the sample.
    """
    ratios = []
    for values in _chain(run, condition_examples).levels[:-1]:
        shares = torch.arange(1, values.shape[1] + 1).to(values) / values.shape[1]
        ratios.append((shares / values.abs().sort(1).values.clamp_min(condition_delta)).max().item())
    return max(ratios)


@measure("capacity", NEYSHABUR, needs=("inputs",), survives=ANY_SCALE, own_network_version=2)
def condition_c3(run: TrainedRun, *, condition_examples: SampleSize) -> float:
    """The least C₃ with hᵢ‖Wᵢ‖²₂,∞ ≤ C₃²‖DᵢWᵢ‖²_F, with the largest ℓ2 norm of a unit's incoming weights (C3)."""
    chain, ratios = _chain(run, condition_examples), []
    for level, weight in enumerate(chain.weights, start=1):
        squares = weight.square().sum(1)
        ratios.append((len(weight) * squares.max() / (chain.gate(level) @ squares).min()).item())
    if not all(map(math.isfinite, ratios)):
        raise Undefined("an example turns a whole layer off, so no constant meets C3")
    return math.sqrt(max(ratios))


@measure("capacity", NEYSHABUR, passes=2, needs=("inputs",), own_network_version=2, shares="μ")
def sharpness_bound(
    run: TrainedRun, *, condition_examples: SampleSize, condition_delta: LeastDelta, sharpness_sigma: Sigma
) -> float:
    """[Π(1 + γᵢ) − 1 + Π(1 + γᵢC₂C₃)(Π(1 + γᵢC_δC₂) − 1)]·√2·mean ‖f(x)‖, which bounds E|L(θ + ν) − L(θ)|.
    γᵢ = σ√(hᵢhᵢ₋₁)/(μ²‖Wᵢ‖_F), and C_δ = 2√ln(dh/0.05) for the widest hidden layer h.
    """
    if not run.train.task.is_softmax_classification:
        raise Undefined("it is defined only for classes under cross-entropy")
    weights, levels = _chain(run, condition_examples)
    c2 = condition_c2(run, condition_examples=condition_examples, condition_delta=condition_delta)
    c3, mu = condition_c3(run, condition_examples=condition_examples), _mu(run, condition_examples)
    c_delta = 2 * math.sqrt(math.log(len(weights) * max(map(len, weights[:-1])) / DELTA))
    gammas = torch.stack([sharpness_sigma * weight.numel() ** 0.5 / (mu**2 * weight.norm()) for weight in weights])
    linear, flipped = (1 + gammas).prod() - 1, (1 + gammas * c2 * c3).prod() * ((1 + gammas * c_delta * c2).prod() - 1)
    return ((linear + flipped) * LOSS_LIPSCHITZ * levels[-1].norm(dim=1).mean()).item()


@shared
@torch.no_grad()
def _chain(run: TrainedRun, count: int) -> Chain:
    network, layers = folded(run).network, list(folded(run).inputs)
    refusal = Undefined("it is defined only for a chain of two or more fully connected ReLU layers without biases")
    weights = [layer.weight.detach().double() for layer in layers]
    is_chain = all(len(below) == above.shape[1] for below, above in itertools.pairwise(weights))
    if len(layers) < 2 or not is_chain or not all(isinstance(layer, nn.Linear) for layer in layers):
        raise refusal
    size, first = fitting_batch(network, run.train, count * run.train.view_count, copies=3), []
    batches = run.train.batches(size, run.sample(run.train, count, "conditions"))
    with layers[0].register_forward_pre_hook(lambda _, inputs: first.append(inputs[0].double() @ weights[0].T)):
        logits = torch.cat(
            [outputs_of(network, map_inputs(lambda x: x.flatten(0, 1), inputs)) for inputs, _ in batches]
        )
    levels = [torch.cat(first)]
    for weight in weights[1:]:
        levels.append(levels[-1].relu() @ weight.T)
    has_bias = any(layer.bias is not None for layer in layers)
    logits = logits.reshape(len(logits), -1)
    if has_bias or levels[-1].shape != logits.shape or not (levels[-1] - logits).norm() <= 1e-4 * logits.norm():
        raise refusal
    return Chain(weights, levels)


@shared
def _mu(run: TrainedRun, count: int) -> float:
    chain = _chain(run, count)
    first, depth = chain.weights[0], len(chain.weights)
    if depth > 2:  # only W₁W₁ᵀ matters to a product that starts at W₁, so a square factor of it will do
        first = torch.linalg.qr(first.T, mode="r").R.T
    weights, gates = [first, *chain.weights[1:]], [chain.gate(level) for level in range(1, depth + 1)]
    least = math.inf
    for example in range(len(gates[0])):
        least = min(least, *_ratios(weights, [g[example] for g in gates], [v[example] for v in chain.levels]))
    return least


def _ratios(weights: list[Tensor], gates: list[Tensor], levels: list[Tensor]) -> list[float]:
    """For one example and every a < c < b. Lists start at level 1."""

    @cache
    def product(a: int, b: int) -> Tensor:
        if a == 0:
            return gates[b - 1] * levels[b - 1]
        return gates[b - 1][:, None] * (weights[b - 1] if a == b else weights[b - 1] @ product(a, b - 1))

    norm = cache(lambda a, b: product(a, b).norm().item())
    return [
        len(weights[c - 1]) ** 0.5 * norm(a, b) / parts if (parts := norm(c + 1, b) * norm(a, c)) else math.inf
        for a, c, b in itertools.combinations(range(len(weights) + 1), 3)
    ]
