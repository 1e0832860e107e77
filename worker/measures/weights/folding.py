"""A network as plain weight layers: batch norm and α folded in, and nothing between them that a norm would miss."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from gensweep.errors import Undefined
from gensweep.worker.inputs import Inputs, copy_of, outputs_of
from gensweep.worker.measures.inspection.copies import copy_for_outputs, unused_weights
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.networks.residual import SkipInitBlock

Layer = nn.Linear | nn.Conv2d
PRODUCTS = {"convolution", "mm", "addmm"}
# These pass a sum of paths on, and scale with their input. Any other operation makes the capacities null.
HARMLESS = {
    *["relu", "leaky_relu", "add", "cat", "mean", "sum", "avg_pool2d", "_adaptive_avg_pool2d"],
    *["max_pool2d_with_indices", "adaptive_max_pool2d", "constant_pad_nd", "slice", "select", "clone", "detach"],
    *["view", "_unsafe_view", "as_strided", "permute", "t", "transpose", "squeeze", "unsqueeze", "alias"],
}


class Folded(NamedTuple):
    network: nn.Module  # with the same outputs as the run's
    inputs: dict[Layer, torch.Size]  # each weight layer, in the order of use, and its input's shape for one example


@shared
def folded(run: TrainedRun) -> Folded:
    return fold(copy_for_outputs(run), run.train.first_inputs(8), unused_weights(run))


@torch.no_grad()
def fold(network: nn.Module, batch: Inputs, unused: Collection[str] = ()) -> Folded:
    """Changes `network`, which is in evaluation mode. A layer with `unused` weights is left out, even if called."""
    calls: list[tuple[Any, Tensor, Tensor]] = []
    known = [m for m in network.modules() if type(m) in (nn.Linear, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d)]

    def record(layer: nn.Module, arguments: tuple, named: dict[str, Any], output: Tensor) -> None:
        calls.append((layer, arguments[0] if arguments else named["input"], output))

    hooks = [layer.register_forward_hook(record, with_kwargs=True) for layer in known]
    before = outputs_of(network, copy_of(batch))
    for hook in hooks:
        hook.remove()
    left_out = {id(network.get_parameter(name)) for name in unused}
    layer_calls = [(m, a) for m, a, _ in calls if isinstance(m, Layer)]
    used_calls = [(m, a) for m, a in layer_calls if id(m.weight) not in left_out]
    inputs = {m: torch.Size([1, *a.shape[1:]]) for m, a in used_calls}
    if len({id(layer.weight) for layer in inputs}) < len(used_calls):
        raise Undefined("the network uses a layer's weights twice")
    makers = {id(z): m for m, _, z in calls if isinstance(m, Layer)}
    for norm, a, _ in calls:
        if not isinstance(norm, Layer) and id(a) in makers and norm.running_var is not None:
            _fold_norm(makers[id(a)], norm)
    for block in network.modules():
        if isinstance(block, SkipInitBlock):
            for weight in block.conv2.parameters():
                weight.mul_(block.alpha)
            block.alpha.fill_(1)
    with _Operations() as operations:
        after = outputs_of(network, copy_of(batch))
    if strange := sorted(operations.counts.keys() - HARMLESS - PRODUCTS):
        raise Undefined(f"it is not defined for a network with {', '.join(strange)}")
    if not inputs or sum(operations.counts[name] for name in PRODUCTS) != len(layer_calls):
        raise Undefined("the network has weights outside plain Linear and Conv2d layers")
    if not (after - before).norm() <= 1e-3 * before.norm():
        raise Undefined("batch norm cannot be folded into the layer before it without changing the outputs")
    return Folded(network, inputs)


def _fold_norm(layer: Layer, norm: Any) -> None:
    scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    shift = ((0 if layer.bias is None else layer.bias) - norm.running_mean) * scale + (norm.bias if norm.affine else 0)
    layer.weight.mul_(scale.view(-1, *[1] * (layer.weight.ndim - 1)))
    layer.bias = nn.Parameter(shift)
    norm.forward = lambda x: x


class _Operations(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch loads its compiler, which takes seconds in every run's process

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operation.overloadpacket.__name__.rstrip("_"), kwargs or {}
        is_times_one = name == "mul" and any(torch.as_tensor(x).ndim == 0 and bool(x == 1) for x in args)
        if not is_times_one:
            self.counts["a scaled sum" if name == "add" and kwargs.get("alpha", 1) != 1 else name] += 1
        return operation(*args, **kwargs)
