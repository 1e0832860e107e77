"""Every operation, forward and backward, passes through here: it is checked, computed on the CPU, and counted."""

from functools import cache

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.pretend_cuda.generators import check_generator
from tests.pretend_cuda.rules import check_devices, makes_host_wait
from tests.pretend_cuda.tensor import STAND_IN, DeviceTensor, contents_of, map_tensors, tensors_in

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Dispatcher(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled here, and torch's guard against it costs time in every operation

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if DeviceTensor not in types and kwargs.get("device") != STAND_IN:
            check_generator(kwargs.get("generator"), "cpu")
            return op(*args, **kwargs)
        if _is_composite(op):  # such as `to` or `item`, which arrive whole in inference mode
            with self:
                return op._op_dk(COMPOSITE, *args, **kwargs)
        check_generator(kwargs.get("generator"), "cuda")
        check_devices(op, args, kwargs)
        if makes_host_wait(op, args, kwargs):
            self.gpu.wait(op)
        if self.gpu.capturing and not _only_changes_the_view(op):
            result = self.gpu.capturing.record(op, args, kwargs)
        else:
            result = self.gpu.compute(op, *map_tensors(contents_of, (args, kwargs)))
        if kwargs.get("device") not in (None, STAND_IN):
            return result
        if op._schema.is_mutable:
            return self._written(op, args, kwargs, result)
        return map_tensors(self._on_device, result)

    def _on_device(self, contents):
        self.gpu.memory.allocate(contents)
        return DeviceTensor(contents)

    def _written(self, op, args, kwargs, result):
        """An operation in place returns the caller's own tensor, whose shape it may have changed."""
        given = {id(contents_of(tensor)): tensor for tensor in tensors_in((args, kwargs))}

        def returned(contents):
            if (tensor := given.get(id(contents))) is None:
                return self._on_device(contents)
            if (tensor.shape, tensor.stride()) != (contents.shape, contents.stride()):
                tensor.point_at(contents)
            return tensor

        return map_tensors(returned, result)


@cache
def _is_composite(op):
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE)


@cache
def _only_changes_the_view(op):
    return op.is_view or torch.Tag.inplace_view in op.tags
