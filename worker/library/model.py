"""Copies of the caller's model, which is itself never run or changed."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gensweep.errors import InputError, Undefined
from gensweep.worker.networks.state_dicts import load_weights
from gensweep.worker.tracebacks import describe_error

HALF_PRECISION = (torch.float16, torch.bfloat16)


def unwrapped(model: Any) -> nn.Module:
    """The model inside torch.compile's, DataParallel's or DistributedDataParallel's wrapper."""
    if not isinstance(model, nn.Module):
        raise InputError(f"`model` is a {type(model).__name__}; give an nn.Module, with its weights loaded.")
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._modules["_orig_mod"]) if "_orig_mod" in model._modules else model


def device_of(model: nn.Module) -> torch.device:
    """Where it is measured. Apple's GPUs, for one, have no float64, so their models are measured on the CPU."""
    devices = {weight.device for weight in model.parameters()}
    if not devices:
        raise InputError("`model` has no weights; give the trained model.")
    if len(devices) > 1 or torch.device("meta") in devices:
        raise InputError(
            f"The model's weights are on {' and '.join(sorted(map(str, devices)))}; load them on one device."
        )
    (device,) = devices
    return device if device.type == "cuda" else torch.device("cpu")


def float_type_of(model: nn.Module) -> torch.dtype:
    types = {weight.dtype for weight in model.parameters() if weight.is_floating_point()}
    return torch.float64 if types == {torch.float64} else torch.float32


def copies_of(model: nn.Module, initial: Any) -> Callable[[str], nn.Module]:
    """What `TrainedRun` takes as its networks."""
    first_weights: Any = unwrapped(initial).state_dict() if isinstance(initial, nn.Module) else initial
    if first_weights is not None and not isinstance(first_weights, Mapping):
        raise InputError(f"`initial` is a {type(initial).__name__}; give a state dict or a module.")

    def copy_at(moment: str) -> nn.Module:
        if moment not in ("initial", "final"):
            raise Undefined(f"it needs the weights at {moment!r}, and is given only the initial and the final ones")
        network = _copy(model)
        if moment == "initial":
            if first_weights is None:
                raise Undefined("it needs the weights from before training; pass them as `initial`")
            load_weights(network, first_weights, "`initial`")
        network.eval()
        return network

    if first_weights is not None:
        _refuse_uncopied(first_weights, model)
        copy_at("initial")  # so that weights that do not fit are refused at once
    return copy_at


class RefusingWeightsOf(TorchFunctionMode):
    """A function that was patched onto a layer is not copied, and may go on calling the original layer."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._names = {id(weight): name for name, weight in model.named_parameters()}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if name := next(filter(None, (self._names.get(id(leaf)) for leaf in tree_leaves((args, kwargs)))), None):
            raise InputError(
                f"A copy of the model, or the loss, still uses the original's {name}, as a patched `forward` or a "
                "closure does; put that code into a subclass of the layer."
            )
        return function(*args, **kwargs or {})


def _refuse_uncopied(first_weights: Mapping[str, Any], model: nn.Module) -> None:
    given = {tensor.data_ptr() for tensor in first_weights.values() if isinstance(tensor, Tensor)}
    if all(weight.data_ptr() in given for weight in model.parameters()):
        raise InputError(
            "`initial` holds the model's own tensors, which training has changed; "
            "keep `copy.deepcopy(model.state_dict())` before training."
        )


def _copy(model: nn.Module) -> nn.Module:
    """In float32 or better. If all its weights are frozen, as for inference, they all count as trainable."""
    # deepcopy refuses a tensor that is part of a graph, such as the weight that `weight_norm` computes.
    attributes = [*model.buffers(), *(value for layer in model.modules() for value in vars(layer).values())]
    memo = {id(each): each.detach().clone() for each in attributes if isinstance(each, Tensor) and not each.is_leaf}
    try:
        with torch.no_grad():
            network = copy.deepcopy(model, memo).to(device_of(model))
    except (TypeError, RuntimeError, copy.Error) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise InputError(f"The model cannot be copied ({describe_error(error)}); make copy.deepcopy work.") from error
    if any(weight.dtype in HALF_PRECISION for weight in network.parameters()):
        network.float()
    is_frozen = not any(weight.requires_grad for weight in network.parameters())
    for weight in network.parameters():
        weight.grad = None
        if is_frozen and weight.is_floating_point():
            weight.requires_grad_()
    return network
