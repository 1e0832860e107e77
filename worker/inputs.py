"""What goes into a network and what comes out: a tensor or a dict of them, and a tensor or an object with logits."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from gensweep.errors import InputError

Inputs = Any  # a tensor, or a dict of tensors that the network takes as keywords; each has a row an example
Network = Callable[..., Any]


def map_inputs(function: Callable[[Tensor], Any], inputs: Inputs) -> Inputs:
    return {name: function(part) for name, part in inputs.items()} if isinstance(inputs, dict) else function(inputs)


def tensors_of(inputs: Inputs) -> list[Tensor]:
    return list(inputs.values()) if isinstance(inputs, dict) else [inputs]


def count_of(inputs: Inputs) -> int:
    return len(tensors_of(inputs)[0])


def rows_of(inputs: Inputs, index: Tensor | slice) -> Inputs:
    return map_inputs(lambda tensor: tensor[index], inputs)


def copy_of(inputs: Inputs) -> Inputs:
    """For inputs that are used again, since a network may change its own in place."""
    return map_inputs(Tensor.clone, inputs)


def outputs_of(network: Network, inputs: Inputs) -> Tensor:
    """Call a network on a batch."""
    return as_outputs(network(**inputs) if isinstance(inputs, dict) else network(inputs))


def as_outputs(returned: Any) -> Tensor:
    if isinstance(returned, Tensor):
        return returned
    logits = returned.get("logits") if isinstance(returned, Mapping) else getattr(returned, "logits", None)
    if not isinstance(logits, Tensor):
        raise InputError(
            f"The network returns {type(returned).__name__}; make it return one tensor, or an object with `.logits`."
        )
    return logits


def averaged_outputs(network: Network, inputs: Inputs) -> Tensor:
    """The mean of the outputs over each example's views, for inputs of (examples, views, ...)."""
    examples, views = tensors_of(inputs)[0].shape[:2]
    outputs = outputs_of(network, map_inputs(lambda tensor: tensor.flatten(0, 1), inputs))
    return outputs if views == 1 else outputs.unflatten(0, (examples, views)).mean(1)
