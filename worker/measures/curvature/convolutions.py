"""A quicker second derivative of `nn.Conv2d` on a CPU.

torch's own takes a weight's gradient as a convolution over the batch, for which it has no fast kernel. It also
computes the first pass's gradient of the weight, of which a product with the Hessian needs only the derivative.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_needs_values = ContextVar("needs_values", default=True)


@contextmanager
def quick_convolutions(network: nn.Module) -> Iterator[None]:
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d) and _is_ordinary(layer)]
    for layer in layers:
        vars(layer)["forward"] = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


@contextmanager
def only_to_differentiate() -> Iterator[None]:
    """The weights' gradients that are taken within have the right derivatives, but not the right values."""
    token = _needs_values.set(False)
    try:
        yield
    finally:
        _needs_values.reset(token)


def _is_ordinary(layer: nn.Conv2d) -> bool:
    if type(layer) is not nn.Conv2d or "forward" in vars(layer):
        return False
    return layer.weight.device.type == "cpu" and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def _forward(layer: nn.Conv2d, input: Tensor) -> Tensor:  # torch's name, which a caller may use
    if input.ndim != 4 or torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active():
        return nn.Conv2d.forward(layer, input)
    return _Convolution.apply(layer, input, layer.weight, layer.bias)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: nn.Conv2d, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.layer, ctx.is_leaf = layer, weight.is_leaf  # a computed weight passes its gradient's value on
        ctx.save_for_backward(inputs, weight)
        return _convolved(layer, inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[Tensor | None, ...]:
        _, of_inputs, of_weight, of_bias = ctx.needs_input_grad
        wanted = of_inputs, of_weight and (_needs_values.get() or not ctx.is_leaf)
        gradients = _Gradients.apply(ctx.layer, wanted, delta, *ctx.saved_tensors)
        return None, *gradients, delta.sum((0, 2, 3)) if of_bias else None


class _Gradients(torch.autograd.Function):
    """Of the inputs and of the weight. Each is linear in δ and in the other, so its derivatives are convolutions."""

    @staticmethod
    def forward(
        ctx: Any, layer: nn.Conv2d, wanted: tuple[bool, bool], delta: Tensor, inputs: Tensor, weight: Tensor
    ) -> tuple[Tensor | None, Tensor]:
        ctx.layer = layer
        ctx.save_for_backward(delta, inputs, weight)
        ctx.set_materialize_grads(False)
        of_inputs, of_weight = _gradients(layer, wanted, delta, inputs, weight)
        return of_inputs, weight.new_zeros(()).expand_as(weight) if of_weight is None else of_weight

    @staticmethod
    def backward(ctx: Any, inputs_change: Tensor | None, weight_change: Tensor | None) -> tuple[Tensor | None, ...]:
        delta, inputs, weight = ctx.saved_tensors
        of_delta = of_inputs = of_weight = None
        if weight_change is not None:
            of_delta = _convolved(ctx.layer, inputs, weight_change)
            of_inputs = _gradients(ctx.layer, (ctx.needs_input_grad[3], False), delta, inputs, weight_change)[0]
        if inputs_change is not None:
            term = _convolved(ctx.layer, inputs_change, weight)
            of_delta = term if of_delta is None else of_delta.add_(term)
            of_weight = _gradients(ctx.layer, (False, ctx.needs_input_grad[4]), delta, inputs_change, weight)[1]
        return None, None, of_delta, of_inputs, of_weight


def _convolved(layer: nn.Conv2d, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.conv2d(inputs, weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups)


def _gradients(
    layer: nn.Conv2d, wanted: tuple[bool, bool], delta: Tensor, inputs: Tensor, weight: Tensor
) -> tuple[Tensor | None, Tensor | None]:
    if not any(wanted):
        return None, None
    shape = layer.stride, layer.padding, layer.dilation, False, (0, 0), layer.groups
    of_inputs, of_weight, _ = torch.ops.aten.convolution_backward(delta, inputs, weight, None, *shape, (*wanted, False))
    return of_inputs if wanted[0] else None, of_weight if wanted[1] else None
