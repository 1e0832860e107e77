"""Each example's gradient gᵢ of a layer's weights, from the layer's input a and the gradient δ at its output.

A rule belongs to one of torch's functions, whichever module calls it. It takes a `Call` and the function's own
arguments, and says for each weight among them how δ becomes its `Sums`. An example's rows are taken to lie together
along the first dimension.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

FORMED_NUMBERS = 1 << 24  # of a linear layer's gᵢ at a time
FORMING_COST = 32  # of writing and reading one of those numbers, in multiplications
LARGE_KERNEL, FEW_POSITIONS = 1 << 19, 16  # where a convolution's gᵢ cost far more to form than to do without


class Sums(NamedTuple):
    squares: Tensor  # each example's ‖gᵢ‖²
    total: Tensor  # Σgᵢ; for a whole network flat, in the order of its trainable weights
    along: Tensor  # each example's θ·gᵢ


@dataclass(frozen=True)
class Call:
    output: Tensor  # which the network may change in place, once the rule has returned
    count: int  # of the batch's examples
    views: int  # of each example


class NotLayerwise(Exception):
    """The network does something that the rules do not cover."""


FromDelta = Callable[[Tensor], Sums]
Weights = list[tuple[Any, FromDelta]]  # an argument that is no trainable weight is passed over


def joined(chunks: Iterable[Sums]) -> Sums:
    """The sums of all these chunks' examples, with the total in float64."""
    squares, along, total = [], [], torch.zeros((), dtype=torch.float64)
    for chunk in chunks:
        squares.append(chunk.squares)
        along.append(chunk.along)
        total = total + chunk.total.double()
    return Sums(torch.cat(squares), total, torch.cat(along))


def _linear(call: Call, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Weights:
    """gᵢ = Σ δaᵀ over an example's rows: its views, and any further dimensions."""
    if input.ndim < 2 or weight.ndim != 2:
        raise NotLayerwise("a linear layer gets no batch")
    products = call.output.clone() if bias is None else call.output - bias

    def of_weight(delta: Tensor) -> Sums:
        deltas, inputs = (tensor.reshape(call.count, -1, tensor.shape[-1]) for tensor in (delta, input))
        rows = deltas.shape[1]
        if rows > call.views and rows**2 * sum(weight.shape) > FORMING_COST * weight.numel():
            step = max(1, FORMED_NUMBERS // weight.numel())
            pairs = zip(deltas.split(step), inputs.split(step), strict=True)
            return joined(_of_gradients(weight, d.mT @ a) for d, a in pairs)
        return Sums(*_unformed(deltas, inputs, call.views), (delta * products).reshape(call.count, -1).sum(1))

    return [(weight, of_weight), (bias, partial(_broadcast, call.count, bias))]


def _unformed(deltas: Tensor, inputs: Tensor, views: int) -> tuple[Tensor, Tensor]:
    """Each ‖gᵢ‖², as Σ (δ·δ′)(a·a′) over pairs of its rows, and Σgᵢ. No gᵢ is formed."""
    squares = (_gram(deltas, views) * _gram(inputs, views)).sum((1, 2))
    return squares, deltas.flatten(0, 1).T @ inputs.flatten(0, 1)


def _gram(rows: Tensor, views: int) -> Tensor:
    """The products of each example's rows with each other."""
    if rows.shape[1] == 1:
        return rows.norm(dim=2, keepdim=True).double().square()
    if rows.shape[1] == views:  # too few for a matrix product to pay
        return (rows[:, :, None] * rows[:, None]).sum(3).double()
    rows = rows.double()  # the terms of many rows may cancel
    return rows @ rows.mT


def _convolution(
    call: Call,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Weights:
    """gᵢ = Σ δ·patchᵀ over the positions and views, in any number of dimensions."""
    if input.ndim != weight.ndim:
        raise NotLayerwise("a convolution gets no batch")
    products = None
    if groups == 1 and weight.numel() > LARGE_KERNEL and call.output[:, 0].numel() <= FEW_POSITIONS * call.count:
        products = call.output.movedim(1, -1) - (0 if bias is None else bias)

    def of_weight(delta: Tensor) -> Sums:
        patches = _patches(input, weight.shape[2:], stride, padding, dilation)
        deltas = delta.movedim(1, -1).reshape(call.count, -1, len(weight))
        if products is not None:
            squares, total = _unformed(deltas, patches.reshape(*deltas.shape[:2], -1), call.views)
            along = (deltas * products.reshape(deltas.shape)).sum((1, 2))
            return Sums(squares, total.view(weight.movedim(1, -1).shape).movedim(-1, 1), along)
        if groups == 1:
            gradients = deltas.mT @ patches.reshape(*deltas.shape[:2], -1)
        else:
            patches = patches.unflatten(-1, (groups, -1)).movedim(-2, 0).reshape(groups, *deltas.shape[:2], -1)
            by_group = deltas.unflatten(2, (groups, -1)).permute(2, 0, 3, 1) @ patches
            gradients = by_group.transpose(0, 1).flatten(1, 2)
        squares, total, along = _of_gradients(weight.movedim(1, -1), gradients)
        return Sums(squares, total.movedim(-1, 1), along)

    return [(weight, of_weight), (bias, partial(_by_channel, call.count, bias))]


def _patches(input: Tensor, kernel: Sequence[int], stride: Any, padding: Any, dilation: Any) -> Tensor:
    """(batch, *positions, *kernel, channels). With the channels last, copying them moves whole stretches."""

    def each(setting: int | Sequence[int]) -> list[int]:
        values = [setting] if isinstance(setting, int) else list(setting)
        return values * (len(kernel) // len(values))

    reaches = [gap * (size - 1) for size, gap in zip(kernel, each(dilation), strict=True)]
    if padding == "same":
        sides = [(reach // 2, reach - reach // 2) for reach in reaches]
    else:
        sides = [(side, side) for side in each(0 if padding == "valid" else padding)]
    patches = F.pad(input.movedim(1, -1), [0, 0, *(side for pair in reversed(sides) for side in pair)]).contiguous()
    for dimension, (reach, step, gap) in enumerate(zip(reaches, each(stride), each(dilation), strict=True), start=1):
        patches = patches.unfold(dimension, reach + 1, step)[..., ::gap]
    return patches.movedim(len(kernel) + 1, -1)


def _embedding(
    call: Call,
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Weights:
    """gᵢ has a row for each of an example's tokens: the sum of δ over that token's places."""
    if not input.ndim or max_norm is not None or scale_grad_by_freq:
        raise NotLayerwise("an embedding gets no batch, or rescales")
    tokens = input.reshape(call.count, -1).long()
    keys = tokens + len(weight) * torch.arange(call.count, device=tokens.device)[:, None]

    def of_weight(delta: Tensor) -> Sums:
        deltas = delta.reshape(call.count, -1, weight.shape[1])
        if padding_idx is not None:
            deltas = deltas.masked_fill((tokens == padding_idx % len(weight))[..., None], 0)
        distinct, rows, repeats = keys.unique(return_inverse=True, return_counts=True)
        squares = _added_up(deltas, rows, len(distinct)).norm(dim=1).double().square() / repeats
        return Sums(squares[rows].sum(1), _added_up(deltas, tokens, len(weight)), (deltas * weight[tokens]).sum((1, 2)))

    return [(weight, of_weight)]


def _added_up(deltas: Tensor, rows: Tensor, count: int) -> Tensor:
    """As `index_add`, which on a GPU adds in another order each time."""
    return torch.ops.aten.embedding_dense_backward(deltas, rows, count, -1, False)


def _batch_norm(
    call: Call,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Weights:
    if training:
        raise NotLayerwise("a batch norm uses its batch's statistics")
    normalised = partial(F.batch_norm, input, running_mean, running_var, eps=eps)
    return _affine(partial(_by_channel, call.count), normalised, weight, bias)


def _group_norm(
    call: Call, input: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Weights:
    return _affine(partial(_by_channel, call.count), partial(F.group_norm, input, num_groups, eps=eps), weight, bias)


def _layer_norm(
    call: Call, input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Weights:
    normalised = partial(F.layer_norm, input, normalized_shape, eps=eps)
    return _affine(partial(_broadcast, call.count), normalised, weight, bias)


def _affine(sums: Callable[[Any, Tensor], Sums], normalised: Callable[[], Tensor], weight: Any, bias: Any) -> Weights:
    return [(weight, lambda delta: sums(weight, delta * normalised())), (bias, partial(sums, bias))]


def _product(call: Call, input: Any, other: Any) -> Weights:
    """A weight as a factor, such as SkipInit's α."""
    return [
        (input, lambda delta: _broadcast(call.count, input, delta * other)),
        (other, lambda delta: _broadcast(call.count, other, delta * input)),
    ]


def _sum(call: Call, input: Any, other: Any, alpha: float = 1) -> Weights:
    """A weight as a term, such as a table of positions."""
    return [
        (input, partial(_broadcast, call.count, input)),
        (other, lambda delta: _broadcast(call.count, other, delta * alpha)),
    ]


def _by_channel(count: int, weight: Any, terms: Tensor) -> Sums:
    return _broadcast(count, weight.view(-1, *[1] * (terms.ndim - 2)), terms)


def _broadcast(count: int, weight: Any, terms: Tensor) -> Sums:
    """For a weight that is broadcast to the shape of `terms`: gᵢ is their sum over its copies."""
    shape = [1] * (terms.ndim - weight.ndim) + list(weight.shape)
    if shape[0] != 1:
        raise NotLayerwise("a weight is not the same for all examples")
    if copied := [dimension for dimension in range(1, terms.ndim) if shape[dimension] == 1]:
        terms = terms.sum(copied)
    gradients = terms.reshape(count, -1, math.prod(shape)).sum(1)
    return Sums(gradients.double().square().sum(1), gradients.sum(0), (gradients * weight.flatten()).sum(1))


def _of_gradients(weight: Tensor, gradients: Tensor) -> Sums:
    """From the gᵢ themselves, as (examples, the weight's rows, the rest)."""
    squares = gradients.norm(dim=2).double().square().sum(1)
    return Sums(squares, gradients.sum(0).view(weight.shape), gradients.flatten(1) @ weight.flatten())


RULES: dict[Callable[..., Any], Callable[..., Weights]] = {
    F.linear: _linear,
    F.conv1d: _convolution,
    F.conv2d: _convolution,
    F.conv3d: _convolution,
    F.embedding: _embedding,
    F.batch_norm: _batch_norm,
    F.group_norm: _group_norm,
    F.layer_norm: _layer_norm,
    torch.mul: _product,
    Tensor.mul: _product,
    torch.add: _sum,
    Tensor.add: _sum,
}
