"""Calls from Python into torch, in which "cuda" is exchanged for the stand-in device before C++ can see it."""

import torch
from torch.overrides import TorchFunctionMode

from tests.pretend_cuda.autocast import autocast
from tests.pretend_cuda.tensor import CUDA, STAND_IN, DeviceTensor

Tensor = torch.Tensor


class Calls(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if _is_cuda(kwargs.get("device")) and function is not torch._C._nn._parse_to:
            kwargs = kwargs | {"device": STAND_IN}
        if function is Tensor.to:
            args = [STAND_IN if _is_cuda(argument) else argument for argument in args]
        elif function is Tensor.cuda:
            return args[0].to(STAND_IN)
        elif function is Tensor.pin_memory:
            return args[0].clone()
        # Torch would make these from Python's numbers straight on the stand-in device, which holds none.
        elif function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == STAND_IN:
            if not isinstance(args[0], Tensor):
                return _made_on_host(function, args, kwargs)
        elif function is Tensor.new_tensor and isinstance(args[0], DeviceTensor) and "device" not in kwargs:
            return _made_on_host(function, args, kwargs)
        elif function in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[0], DeviceTensor):
            args = (args[0], _lists_as_tensors(args[1]), *args[2:])
        args, kwargs = autocast(function.__name__, (args, kwargs))
        result = function(*args, **kwargs)
        # Within `vmap` and `grad`, a tensor is torch's own wrapper, and would name the stand-in.
        return CUDA if isinstance(result, torch.device) and result == STAND_IN else result


def _is_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _made_on_host(function, args, kwargs):
    tensor = function(*args, **kwargs | {"device": "cpu"})
    return tensor.detach().to(STAND_IN).requires_grad_(tensor.requires_grad)


def _lists_as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_lists_as_tensors, index))
    return torch.tensor(index) if isinstance(index, list) else index
