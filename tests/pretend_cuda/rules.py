"""CUDA's rules: which tensors may meet in an operation, and which operations make the host wait for the device."""

from functools import cache

import torch

from tests.pretend_cuda.tensor import STAND_IN, DeviceTensor, tensors_in

aten = torch.ops.aten
COPIES = {aten.copy_, aten._to_copy, aten._foreach_copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}  # of (tensor, indices, ...)


def check_devices(op, args, kwargs):
    """Outside a copy, a CPU tensor may only be a number that is read, or the index into a device tensor."""
    if op.overloadpacket in COPIES:
        return
    if op.overloadpacket in INDEXING and isinstance(args[0], DeviceTensor):
        args = (args[0], None, *args[2:])
    host = _on_host((args, kwargs))
    if host and (any(tensor.ndim for tensor in host) or _on_host(_written(op, args, kwargs))):
        raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu ({op})")


def makes_host_wait(op, args, kwargs):
    """It moves numbers between the host and the device, or the shape of its result depends on them."""
    if op.overloadpacket in COPIES:
        return bool(_on_host(args)) or kwargs.get("device") not in (None, STAND_IN)
    if op.overloadpacket in INDEXING:
        has_mask = any(index.dtype == torch.bool for index in tensors_in(args[1]))
        return has_mask or bool(_on_host(args[1]))
    return _depends_on_values(op)


@cache
def _depends_on_values(op):
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


def _on_host(values):
    return [tensor for tensor in tensors_in(values) if not isinstance(tensor, DeviceTensor)]


def _written(op, args, kwargs):
    formal = op._schema.arguments
    given = dict(zip((argument.name for argument in formal), args, strict=False)) | kwargs
    return [given.get(argument.name) for argument in formal if argument.alias_info and argument.alias_info.is_write]
