"""A tensor on the pretend GPU."""

import copy

import torch

CUDA = torch.device("cuda", 0)
# What torch's C++ sees, since it would call the driver for "cuda". The index tells it from a program's own "meta".
STAND_IN = torch.device("meta", 0)
PLAIN = {int, float, bool, type(None)}


class DeviceTensor(torch.Tensor):
    """A shell with a shape and a place in autograd. Its numbers are in `contents`, a CPU tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_cpu, is_meta = CUDA, True, False, False

    @staticmethod
    def __new__(cls, contents):
        layout = contents.shape, contents.stride(), contents.storage_offset()
        if torch.is_inference_mode_enabled() and not contents.is_inference():  # a view of an ordinary tensor
            with torch.inference_mode(False):
                return cls(contents)
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=contents.dtype, device=STAND_IN)
        tensor.contents = contents
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        # While the GPU is installed, `Dispatcher` takes every operation before it comes here.
        raise RuntimeError(f"{op}: a tensor of the pretend GPU was used after its test, or in another thread")

    def point_at(self, contents):
        shell = DeviceTensor(contents)
        with torch._C._DisableTorchDispatch():
            torch.Tensor.data.__set__(self, shell)
        self.contents = contents

    @property
    def data(self):
        return super().data

    @data.setter
    def data(self, other):
        self.point_at(other.contents)

    def untyped_storage(self):
        return self.contents.untyped_storage()

    def data_ptr(self):
        return self.contents.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    def __repr__(self):
        return f"DeviceTensor({self.contents})"

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        vars(twin).update(copy.deepcopy({key: value for key, value in vars(self).items() if key != "contents"}, memo))
        return twin

    # With these two, `Module.to` keeps each parameter's identity, and so tied weights, as it does on a GPU.
    def __tensor_flatten__(self):
        return ["contents"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return DeviceTensor(inner["contents"])


def tensors_in(values):
    """The tensors among an operation's arguments or results. Like `map_tensors`, far quicker than torch's pytree."""
    if isinstance(values, torch.Tensor):
        return [values]
    if isinstance(values, list | tuple):
        return [tensor for value in values if type(value) not in PLAIN for tensor in tensors_in(value)]
    return tensors_in(list(values.values())) if isinstance(values, dict) else []


def map_tensors(function, values):
    if isinstance(values, torch.Tensor):
        return function(values)
    if type(values) in (list, tuple):
        return type(values)([value if type(value) in PLAIN else map_tensors(function, value) for value in values])
    if isinstance(values, dict):
        return {key: map_tensors(function, value) for key, value in values.items()}
    return values


def contents_of(tensor):
    return tensor.contents if isinstance(tensor, DeviceTensor) else tensor
