"""The gᵢ from one ordinary backward pass, for any network whose weights all have one of the `RULES`.

A call that has a rule gets its weights detached. So a gradient that still reaches a weight has come by another way,
and every batch shows whether the rules have covered all. That an example's rows lie together is found by a trial.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from gensweep.worker.data.examples import Examples
from gensweep.worker.inputs import Inputs, averaged_outputs, tensors_of
from gensweep.worker.measures.example_gradients.attention import multi_head_attention
from gensweep.worker.measures.example_gradients.layer_gradients import Gradients, Sums
from gensweep.worker.measures.example_gradients.layer_rules import RULES, Call, NotLayerwise, Weights
from gensweep.worker.measures.inspection.behaviour import noise_like
from gensweep.worker.measures.inspection.usage import gradients_of
from gensweep.worker.memory import bytes_of_example, fitting_batch
from gensweep.worker.networks import trainable
from gensweep.worker.networks.plain import is_plain
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.task import Loss
from gensweep.worker.tracebacks import describe_error

IMAGES = {"cpu": 128, "cuda": 256}  # the most at a time; more where there is no convolution
FLAT_FACTOR = {"cpu": 8, "cuda": 64}
CACHED_BYTES, FEWEST_IMAGES = 16 << 20, 16  # of a batch's activations on a CPU, unless the weights take more
COPIES = 4  # of a backward pass's activations: with them go each layer's output, its δ, and one layer's patches
TRIED = 3  # examples
TOLERANCE = 1e-3  # of one weight's gradient
ROUNDING = 1e-6  # of the whole gradient; it is all that a weight gets whose true gradient is zero

T = TypeVar("T")


def layerwise_gradients(
    network: nn.Module, examples: Examples, index: Tensor, take: Callable[[Gradients], T]
) -> Iterator[list[T]]:
    """What `take` makes of each weight's gradients, for one chunk of `index` after another.

    First `why_not_layerwise` must have found nothing. This may still raise NotLayerwise, if some examples take another
    way through the network.
    """
    return _by_weight(network, examples.batches(_batch_size(network, examples), index), examples.task.losses, take)


def layerwise_sums(network: nn.Module, examples: Examples, index: Tensor) -> Iterator[Sums]:
    """The whole network's, for one chunk after another."""
    for parts in layerwise_gradients(network, examples, index, _sums):
        squares, totals, along = zip(*parts, strict=True)
        total = torch.cat([part.flatten() for part in totals])
        yield Sums(torch.stack(squares).sum(0), total, torch.stack(along).double().sum(0))


def why_not_layerwise(network: nn.Module, examples: Examples, index: Tensor) -> str | None:
    """Compares each weight's sums with plain backward passes, on the first few of `index` in two sizes and orders."""
    few = index[: min(TRIED, max(1, _batch_size(network, examples) // examples.view_count))]
    parts = [few, few[:2].flip(0)]
    try:
        for part, found in zip(parts, _by_weight(network, map(examples.batch, parts), _probe, _sums), strict=True):
            expected = _looped_sums(network, *examples.batch(part))
            if not _agree(found, expected, trainable(network)):
                return "the rules give other gradients than a backward pass"
            if part is few and not is_plain(network) and not all(sums.squares.any() for sums in expected):
                return "a weight's gradient is zero on the examples tried, so they confirm nothing"
    except NotLayerwise as reason:
        return str(reason)
    return None


def _sums(gradients: Gradients) -> Sums:
    return gradients.sums()


def _batch_size(network: nn.Module, examples: Examples) -> int:
    kind, weights = examples.device.type, list(network.parameters())
    most = IMAGES[kind]
    if all(weight.ndim <= 2 for weight in weights):
        most *= FLAT_FACTOR[kind]
    elif kind == "cpu":  # a batch should stay in the cache, but each one also goes through all the weights
        room = max(CACHED_BYTES, 4 * sum(weight.nbytes for weight in weights))
        fitting = max(FEWEST_IMAGES, room // bytes_of_example(network, examples, backward=True))
        most = min(most, 1 << (fitting.bit_length() - 1))
    return fitting_batch(network, examples, most, backward=True, copies=COPIES)


def _by_weight(
    network: nn.Module, batches: Iterable[tuple[Inputs, Tensor]], loss: Loss, take: Callable[[Gradients], T]
) -> Iterator[list[T]]:
    weights, rows = trainable(network), dict[Tensor, float]()
    for inputs, targets in batches:
        count, views = tensors_of(inputs)[0].shape[:2]
        rules = _ApplyingRules(weights, count, views, rows, take)
        try:
            # A checkpoint would run its layers again in the backward pass, without the rules.
            with rules, torch.autograd.graph.disable_saved_tensors_hooks("the network has a checkpoint"):
                outputs = averaged_outputs(network, inputs)
            _, *missed = torch.autograd.grad(loss(outputs, targets).sum(), [rules.anchor, *weights], allow_unused=True)
        except Exception as error:
            rules.taken.clear()  # it may hold activations, whose graph holds `rules`
            if isinstance(error, NotLayerwise) or not is_refusal(error):
                raise
            raise NotLayerwise(describe_error(error)) from error
        if any(gradient is not None for gradient in missed):
            raise NotLayerwise("a weight is used in a way that has no rule")
        if len(rules.taken) < len(weights):  # other examples may reach it, in a way that the trial has not seen
            raise NotLayerwise("no gradient reaches a weight")
        yield [rules.taken[weight] for weight in weights]


class _ApplyingRules(TorchFunctionMode):
    """Watches one forward pass. A backward pass to `anchor` then fills `taken`."""

    def __init__(
        self, weights: list[Tensor], count: int, views: int, rows: dict[Tensor, float], take: Callable[[Gradients], Any]
    ) -> None:
        """`rows` has the rows that an example took in each weight's layer in earlier batches."""
        super().__init__()
        self.weights, self.count, self.views, self.rows = set(weights), count, views, rows
        self.anchor = weights[0].new_zeros((), requires_grad=True)
        self.take, self.taken = take, dict[Tensor, Any]()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_attention = function is F.multi_head_attention_forward
        if torch.compiler.is_compiling() or not (function in RULES or is_attention) or not torch.is_grad_enabled():
            return function(*args, **kwargs)
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        if self.weights.isdisjoint(tensors):
            return function(*args, **kwargs)
        if is_attention:
            with self:  # so that its projections come here in their turn
                return multi_head_attention(*args, **kwargs)
        if function is F.embedding and args[0].ndim > 1 and len(args[0]) == 1:
            # One row of positions for the whole batch, as in BERT. Each example needs its own δ.
            args = (args[0].expand(self.count * self.views, *args[0].shape[1:]), *args[1:])
        output = function(*map(self._detached, args), **{name: self._detached(x) for name, x in kwargs.items()})
        with torch.no_grad():
            named = RULES[function](Call(output, self.count), *args, **kwargs)
        covered = [(weight, from_delta) for weight, from_delta in named if self._is_weight(weight)]
        if len(covered) != sum(map(self._is_weight, tensors)):
            raise NotLayerwise("a weight is a layer's input")
        versions = [(tensor, tensor._version) for tensor in tensors]
        return _WithDelta.apply(output, self.anchor, partial(self._take, covered, versions))

    def _take(self, covered: Weights, versions: list[tuple[Tensor, int]], delta: Tensor) -> None:
        if any(tensor._version != version for tensor, version in versions):
            raise NotLayerwise("a layer's input is changed in place")
        rows = len(delta) / self.count
        for weight, from_delta in covered:
            if weight in self.taken:
                raise NotLayerwise("a weight is used twice")
            # All rows are a lone example's own, even if it is paired.
            if self.count > 1 and (rows % 1 or rows != self.rows.setdefault(weight, rows)):
                raise NotLayerwise("a layer's first dimension is not the batch")
            self.taken[weight] = self.take(from_delta(delta))

    def _is_weight(self, value: object) -> bool:
        return isinstance(value, Tensor) and value in self.weights

    def _detached(self, value: Any) -> Any:
        return value.detach() if self._is_weight(value) else value


class _WithDelta(torch.autograd.Function):
    """Hands over the gradient at an output. A tensor's own hook is lost if it is a view and is changed in place."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, anchor: Tensor, take: Callable[[Tensor], None]) -> Tensor:
        ctx.take = take
        return output.detach()  # `output` itself would come back as a view, which may not be changed in place

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[Tensor, None, None]:
        ctx.take(delta)
        del ctx.take  # which frees the layer's input
        return delta, None, None


def _probe(outputs: Tensor, targets: Tensor) -> Tensor:
    """A random mix of the outputs, since the loss has hardly any gradient on a well-fitted example."""
    rows = outputs.reshape(len(targets), -1)
    return (rows * noise_like(rows, torch.Generator().manual_seed(0))).sum(1)


def _looped_sums(network: nn.Module, inputs: Inputs, targets: Tensor) -> list[Sums]:
    """By a backward pass for each example. The batch is the same, or other rounding could tip a ReLU."""
    weights, losses = trainable(network), _probe(averaged_outputs(network, inputs), targets)
    zeros = losses.new_zeros(len(losses), dtype=torch.float64)
    sums = [Sums(zeros.clone(), torch.zeros_like(weight), zeros.clone()) for weight in weights]
    for place, loss in enumerate(losses):
        gradients = gradients_of(loss, weights, retain_graph=True)
        for weight, gradient, (squares, total, along) in zip(weights, gradients, sums, strict=True):
            squares[place], along[place] = _norm(gradient).square(), (gradient * weight.detach()).sum()
            total += gradient
    network.zero_grad()
    return sums


def _norm(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values, dtype=torch.float64)


@torch.no_grad()
def _agree(found: list[Sums], expected: list[Sums], weights: list[Tensor]) -> bool:
    """Weight by weight. Only a difference too small for both ‖gᵢ‖ and θ·gᵢ is put down to other weights' rounding."""
    norms = torch.stack([sums.squares.sqrt() for sums in expected])
    sizes = torch.stack([_norm(weight) for weight in weights])[:, None].clamp_min(1e-30)
    allowed = TOLERANCE * norms + ROUNDING * torch.minimum(norms.norm(dim=0), (norms * sizes).sum(0) / sizes)
    return all(
        ((ours.squares.abs().sqrt() - plain.squares.sqrt()).abs() <= limit).all()
        and ((ours.along - plain.along).abs() <= limit * size).all()
        and (ours.total.reshape(plain.total.shape) - plain.total).norm() <= limit.sum()
        for ours, plain, limit, size in zip(found, expected, allowed, sizes, strict=True)
    )
