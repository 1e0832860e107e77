"""CUDA's autocast, for the commonest functions. Torch's own acts only on tensors that really are on a GPU."""

import torch

from tests.pretend_cuda.tensor import STAND_IN, map_tensors

LOWERED = {"conv1d", "conv2d", "conv3d", "linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "einsum"}
IN_FLOAT32 = {"cross_entropy", "nll_loss", "softmax", "log_softmax", "layer_norm", "group_norm", "sum", "exp", "log"}


def autocast(name, arguments):
    """The arguments of the function of this name, in the type that it would compute in."""
    if not torch.is_autocast_enabled("cuda") or name not in LOWERED | IN_FLOAT32:
        return arguments
    dtype = torch.get_autocast_dtype("cuda") if name in LOWERED else torch.float32
    return map_tensors(lambda tensor: tensor.to(dtype) if _is_eligible(tensor) else tensor, arguments)


def _is_eligible(tensor):
    on_device = tensor.is_cuda or tensor.device == STAND_IN
    return on_device and tensor.is_floating_point() and tensor.dtype != torch.float64
