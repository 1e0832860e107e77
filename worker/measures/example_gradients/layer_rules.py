"""Each example's gradient gᵢ of a layer's weights, from the layer's input a and the gradient δ at its output.

A rule belongs to one of torch's functions, whichever module calls it. It takes a `Call` and the function's own
arguments, and says for each weight among them how δ becomes its `Gradients`. An example's rows are taken to lie
together along the first dimension.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gensweep.worker.measures.example_gradients.layer_gradients import (
    Factored,
    Formed,
    Gradients,
    LookedUp,
    is_cheaper_unformed,
)
from gensweep.worker.measures.example_gradients.patches import Patches


@dataclass(frozen=True)
class Call:
    output: Tensor  # which the network may change in place, once the rule has returned
    count: int  # of the batch's examples


class NotLayerwise(Exception):
    """The network does something that the rules do not cover."""


FromDelta = Callable[[Tensor], Gradients]
Weights = list[tuple[Any, FromDelta]]  # an argument that is no trainable weight is passed over


def _linear(call: Call, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Weights:
    """gᵢ = Σ δaᵀ over an example's rows: its views, and any further dimensions."""
    if input.ndim < 2 or weight.ndim != 2:
        raise NotLayerwise("a linear layer gets no batch")
    outputs = _kept_outputs(call.output, bias, call.count, weight.shape[1])

    def of_weight(delta: Tensor) -> Factored:
        deltas, inputs = (tensor.reshape(call.count, -1, tensor.shape[-1]) for tensor in (delta, input))
        return Factored(weight, deltas, inputs, outputs)

    return [(weight, of_weight), (bias, partial(_broadcast, call.count, bias))]


def _kept_outputs(output: Tensor, bias: Tensor | None, count: int, inputs: int) -> Tensor | None:
    """A copy without the bias, where that saves forming the gᵢ. The layer's units are the last dimension."""
    if not is_cheaper_unformed(math.prod(output.shape[:-1]) // count, output.shape[-1], inputs):
        return None
    return output.clone() if bias is None else output - bias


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
    patches = Patches(input, weight, stride, padding, dilation)
    taps = (slice(None), slice(None), *patches.taps)
    live = weight[taps].movedim(1, -1)
    outputs = _kept_outputs(call.output.movedim(1, -1), bias, call.count, live[0].numel()) if groups == 1 else None

    def restore(values: Tensor) -> Tensor:
        if live.numel() == weight.numel():
            return values.movedim(-1, 1)
        whole = values.new_zeros(weight.shape)
        whole[taps] = values.movedim(-1, 1)
        return whole

    def of_weight(delta: Tensor) -> Gradients:
        inputs = patches.taken()
        deltas = delta.movedim(1, -1).reshape(call.count, -1, len(weight))
        if groups == 1:
            return Factored(live, deltas, inputs.reshape(*deltas.shape[:2], -1), outputs, restore)
        inputs = inputs.unflatten(-1, (groups, -1)).movedim(-2, 0).reshape(groups, *deltas.shape[:2], -1)
        by_group = deltas.unflatten(2, (groups, -1)).permute(2, 0, 3, 1) @ inputs
        return Formed(live, by_group.transpose(0, 1).flatten(1, 2), restore)

    return [(weight, of_weight), (bias, partial(_by_channel, call.count, bias))]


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
    if not input.ndim or max_norm is not None or scale_grad_by_freq:
        raise NotLayerwise("an embedding gets no batch, or rescales")
    tokens = input.reshape(call.count, -1).long()

    def of_weight(delta: Tensor) -> LookedUp:
        deltas = delta.reshape(call.count, -1, weight.shape[1])
        if padding_idx is not None:
            deltas = deltas.masked_fill((tokens == padding_idx % len(weight))[..., None], 0)
        return LookedUp(weight, deltas, tokens)

    return [(weight, of_weight)]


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


def _affine(form: Callable[[Any, Tensor], Formed], normalised: Callable[[], Tensor], weight: Any, bias: Any) -> Weights:
    return [(weight, lambda delta: form(weight, normalised().mul_(delta))), (bias, partial(form, bias))]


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


def _by_channel(count: int, weight: Any, terms: Tensor) -> Formed:
    return _broadcast(count, weight.view(-1, *[1] * (terms.ndim - 2)), terms)


def _broadcast(count: int, weight: Any, terms: Tensor) -> Formed:
    """For a weight that is broadcast to the shape of `terms`: gᵢ is their sum over its copies."""
    shape = [1] * (terms.ndim - weight.ndim) + list(weight.shape)
    if shape[0] != 1:
        raise NotLayerwise("a weight is not the same for all examples")
    if copied := [dimension for dimension in range(1, terms.ndim) if shape[dimension] == 1]:
        terms = terms.sum(copied)
    return Formed(weight, terms.reshape(count, -1, math.prod(shape)).sum(1, keepdim=True))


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
