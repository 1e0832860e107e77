"""What one forward pass shows of a network's layers: how each kernel meets its input, and which batch norm follows.

It watches torch's functions, not modules, so that it also sees subclasses and `torch.nn.functional`.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gensweep.worker.measures.weights.frozen_norms import PRODUCTS, NormConstants

TRANSPOSED = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)
CONVOLUTIONS = (F.conv1d, F.conv2d, F.conv3d, *TRANSPOSED)
LAYER_ARGUMENTS = ("input", "weight", "bias")
ARGUMENTS: dict[Any, tuple[str, ...]] = {
    F.linear: LAYER_ARGUMENTS,
    **dict.fromkeys(CONVOLUTIONS, (*LAYER_ARGUMENTS, "stride", "padding", "dilation", "groups")),
    **dict.fromkeys(TRANSPOSED, (*LAYER_ARGUMENTS, "stride", "padding", "output_padding", "groups", "dilation")),
    F.pad: ("input", "pad", "mode", "value"),
    F.batch_norm: ("input", "running_mean", "running_var", "weight", "bias", "training", "momentum", "eps"),
}


class Convolution(NamedTuple):
    """A convolution with its stride, padding and so on, but without its kernel and bias."""

    function: Callable[..., Tensor]
    options: dict[str, Any]
    padding: dict[str, Any] | None  # the arguments of an `F.pad` that comes first
    input_shape: torch.Size  # for one example

    def apply(self, x: Tensor, kernel: Tensor) -> Tensor:
        return self.function(F.pad(x, **self.padding) if self.padding else x, kernel, **self.options)

    @property
    def is_transposed(self) -> bool:
        return self.function in TRANSPOSED

    @property
    def groups(self) -> int:
        return self.options.get("groups", 1)


class _Call(NamedTuple):
    function: Any
    arguments: dict[str, Any]  # by name, for the functions in ARGUMENTS
    result: Any
    given: list[Tensor]  # kept, so that no other tensor gets their ids


class LayerCalls(TorchFunctionMode):
    """Run the network under it, and then ask about a weight."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.batch_norms = 0
        self._uses: defaultdict[int, list[_Call]] = defaultdict(list)
        self._paddings: dict[int, _Call] = {}
        self._constants = NormConstants(network)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        versions = _versions(given)
        result = function(*args, **kwargs)
        # Asking for a shape is no use of a tensor, nor is handing it back as it is, as dropout does.
        made = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        if any(all(leaf is not x for x in given) for leaf in made) or versions != _versions(given):
            call = _Call(function, dict(zip(ARGUMENTS.get(function, ()), args, strict=False)) | kwargs, result, given)
            for tensor in given:
                self._uses[id(tensor)].append(call)
            if function is F.pad and not call.arguments.get("value"):
                self._paddings[id(result)] = call
            self.batch_norms += function is F.batch_norm or self._constants.is_scaling(function, given)
            self._constants.follow(given, made)
        return result

    def convolution(self, weight: Tensor) -> Convolution | None:
        """Of a kernel that is used more than once, the use with the largest input."""
        calls = [call for call in self._layer_calls(weight) if call.function in CONVOLUTIONS]
        if not calls:
            return None
        call = max(calls, key=lambda call: call.arguments["input"][0].numel())
        x, padding = call.arguments["input"], None
        if (padded := self._paddings.get(id(x))) and len(self._uses[id(x)]) == 1:
            x, padding = padded.arguments["input"], _without(padded.arguments, "input")
        shape = torch.Size([1, *x.shape[1 - weight.ndim :]])
        return Convolution(call.function, _without(call.arguments, *LAYER_ARGUMENTS), padding, shape)

    def is_layers_weight(self, weight: Tensor) -> bool:
        return weight.ndim > 1 and bool(self._layer_calls(weight))

    def batch_norm_scale(self, weight: Tensor) -> Tensor | None:
        """The factor of each of the layer's outputs, if a batch norm can be folded into it."""
        if not (norm := self._foldable_norm(weight)):
            return self._frozen_scale(weight)
        return (norm["running_var"] + norm["eps"]).rsqrt() * (1 if norm["weight"] is None else norm["weight"])

    def folded_gains(self) -> set[int]:
        """The ids of the gains of the batch norms that can be folded."""
        weights = [call.arguments.get("weight") for calls in list(self._uses.values()) for call in calls]
        norms = [self._foldable_norm(weight) for weight in weights if weight is not None]
        return {id(norm["weight"]) for norm in norms if norm}

    def _foldable_norm(self, weight: Tensor) -> dict[str, Any] | None:
        """Its arguments, if the weight is used once, and its outputs go only to a batch norm with fixed statistics."""
        outputs, use = self._only_use(weight)
        # With more dimensions, a linear layer's outputs are the last, and batch norm scales the second.
        if not use or use.function is not F.batch_norm or outputs.ndim != weight.ndim:
            return None
        norm = use.arguments
        return norm if norm["input"] is outputs and not norm["training"] else None

    def _frozen_scale(self, weight: Tensor) -> Tensor | None:
        """The scale of a frozen batch norm, if the layer's outputs go only to a product with it."""
        outputs, use = self._only_use(weight)
        if not use or use.function not in PRODUCTS or not self._constants.is_scaling(use.function, use.given):
            return None
        scale = next(tensor for tensor in use.given if tensor is not outputs)
        channels = 1 - weight.ndim  # their dimension: a kernel has one more for each that follows it
        is_by_channel = scale.ndim >= -channels and scale.numel() == scale.shape[channels] == outputs.shape[channels]
        return scale.flatten() if is_by_channel else None

    def _only_use(self, weight: Tensor) -> tuple[Any, _Call | None]:
        """The layer's outputs and the call that takes them, if both the weight and they are used just once."""
        calls = self._layer_calls(weight)
        if len(calls) != 1 or len(self._uses[id(weight)]) != 1:
            return None, None
        uses = self._uses[id(calls[0].result)]
        return calls[0].result, uses[0] if len(uses) == 1 else None

    def _layer_calls(self, weight: Tensor) -> list[_Call]:
        calls = [call for call in self._uses[id(weight)] if call.function in (F.linear, *CONVOLUTIONS)]
        return [call for call in calls if call.arguments["weight"] is weight]


def _versions(tensors: list[Tensor]) -> list[int]:
    """They count the changes made in place."""
    return [tensor._version for tensor in tensors if not tensor.is_inference()]


def _without(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}
