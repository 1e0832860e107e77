"""Any network's weight matrices, by name, with batch norm and SkipInit's α folded in, and without biases.

Each moment is folded with its own statistics and α, as Dziugaite et al. 2020 do, so w − w⁰ compares the maps that the
layers apply in evaluation mode. Batch norm starts with a variance of 1, which leaves w⁰ all but as it was drawn. An α
that starts at 0 makes its layer's w⁰ zero.

Unlike `folding`, this asks nothing of what lies between the layers, which may be random or mix a batch.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils import parametrize

from gensweep.errors import Undefined
from gensweep.worker.inputs import outputs_of
from gensweep.worker.measures.inspection.copies import listed, unused_weights
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.layer_calls import Convolution, LayerCalls
from gensweep.worker.networks.residual import SkipInitBlock
from gensweep.worker.seeds import seeded

LAYERS = (nn.Linear, _ConvNd, nn.Embedding, nn.EmbeddingBag)
NORMS = (nn.LayerNorm, nn.RMSNorm)  # whose gains may have two dimensions


class WeightLayer(NamedTuple):
    """Its tensors are shared between measures, so do not change them."""

    weight: Tensor  # folded, in the shape of its parameter's `rows`; float32 or float64
    parameter: str  # its name in the network
    rows: slice  # all, but for attention's q, k and v, which are thirds of one parameter
    is_kernel: bool
    convolution: Convolution | None  # also None for a kernel that the first examples do not pass through as it is
    is_trainable: bool

    @property
    def matrix(self) -> Tensor:
        """In two dimensions. A kernel has a row for each output channel."""
        if self.convolution and self.convolution.is_transposed:
            return self.weight.unflatten(0, (self.convolution.groups, -1)).transpose(1, 2).flatten(0, 1).flatten(1)
        return self.weight.flatten(1) if self.is_kernel or self.weight.ndim == 2 else self.weight.squeeze()

    def unfolded(self, network: nn.Module) -> Tensor:
        """The same entries in a copy of the run's network, as a view: changing it changes that network."""
        try:
            return network.get_parameter(self.parameter).detach()[self.rows]
        except AttributeError:
            raise Undefined(
                f"{self.parameter} is computed from other weights, so it cannot be pruned or perturbed"
            ) from None


def weight_layers(run: TrainedRun, moment: str = "final") -> dict[str, WeightLayer]:
    """The layers that the final network uses, frozen or not, at any moment. Tied weights come once.

    A layer's name is its parameter's, with `[q]`, `[k]` or `[v]` after attention's `in_proj_weight`.
    """
    return _weight_layers(run, moment)


@shared
@torch.no_grad()
def _weight_layers(run: TrainedRun, moment: str) -> dict[str, WeightLayer]:
    unused, network = unused_weights(run), run.network(moment)
    if any(isinstance(part, torch.jit.ScriptModule) and list(part.parameters()) for part in network.modules()):
        raise Undefined("TorchScript hides the network's layers; give the network as it was before scripting")
    inputs = run.train.plain_batch(torch.arange(2, device=run.train.device) % len(run.train))[0]
    with parametrize.cached(), seeded(0, run.train.device):
        with LayerCalls(network) as calls:
            outputs_of(network, inputs)
        weights, others = _weights_and_others(network, unused, calls)
    if not weights:
        raise Undefined("the network has no linear, convolutional, attention or embedding weights")
    if any(weight.is_complex() for weight in weights.values()):
        raise Undefined("it is not defined for a network with complex weights")
    modules = list(network.modules())
    alphas = {id(block.conv2.weight): block.alpha for block in modules if isinstance(block, SkipInitBlock)}
    packed = {id(module.in_proj_weight) for module in modules if isinstance(module, nn.MultiheadAttention)}
    layers, unfolded_norms = {}, calls.batch_norms
    for name, weight in weights.items():
        convolution, folded = calls.convolution(weight), weight.to(torch.promote_types(weight.dtype, torch.float32))
        if (scale := calls.batch_norm_scale(weight)) is not None:
            folded = _with_scaled_outputs(folded, scale, convolution)
            unfolded_norms -= 1
        if id(weight) in alphas:
            folded = folded * alphas[id(weight)]
        module = network.get_submodule(name.rpartition(".")[0])
        is_kernel, is_trainable = bool(convolution) or isinstance(module, _ConvNd), _is_trainable(weight, module)
        for suffix, rows in _thirds(len(weight)) if id(weight) in packed else [("", slice(None))]:
            layers[name + suffix] = WeightLayer(folded.detach()[rows], name, rows, is_kernel, convolution, is_trainable)
    if moment == "final":
        _note(run, others, unfolded_norms)
    return layers


def _weights_and_others(
    network: nn.Module, unused: tuple[str, ...], calls: LayerCalls
) -> tuple[dict[str, Tensor], list[str]]:
    """The layers' weights, and the names of the parameters in use that are not those, nor biases, nor folded in."""
    weights: dict[str, Tensor] = {}
    others: list[str] = []
    seen = {id(network.get_parameter(name)) for name in unused} | calls.folded_gains()
    for prefix, module in network.named_modules():
        biases = getattr(module, "bias", None), getattr(module, "in_proj_bias", None)
        seen |= {id(bias) for bias in biases if isinstance(bias, nn.Parameter)}
        if isinstance(module, SkipInitBlock):
            seen.add(id(module.alpha))
        is_computed = isinstance(module, LAYERS) and not isinstance(module.weight, nn.Parameter)  # as by weight norm
        if is_computed and (parts := {id(part) for part in module.parameters()} - seen):
            weights[f"{prefix}.weight".lstrip(".")] = cast(Tensor, module.weight)
            seen |= parts
        for name, weight in module.named_parameters(prefix, recurse=False):
            if id(weight) in seen or not (weight.is_floating_point() or weight.is_complex()):
                continue
            seen.add(id(weight))
            is_layers = isinstance(module, LAYERS) and weight is module.weight
            is_table = weight.squeeze().ndim == 2 and not isinstance(module, NORMS)
            if is_layers or is_table or calls.is_layers_weight(weight):
                weights[name] = weight
            else:
                others.append(name)
    return weights, others


def _is_trainable(weight: Tensor, module: nn.Module) -> bool:
    """A computed weight is trainable if any parameter of its layer is, other than the bias."""
    parts = [weight] if isinstance(weight, nn.Parameter) else module.parameters()
    return any(part.requires_grad for part in parts if part is not getattr(module, "bias", None))


def _with_scaled_outputs(weight: Tensor, scale: Tensor, convolution: Convolution | None) -> Tensor:
    ones = [1] * (weight.ndim - 2)
    if convolution and convolution.is_transposed:  # its kernel is (inputs, outputs of a group, ...)
        groups = convolution.groups
        return (weight.unflatten(0, (groups, -1)) * scale.view(groups, 1, -1, *ones)).flatten(0, 1)
    return weight * scale.view(-1, 1, *ones)


def _thirds(rows: int) -> Iterator[tuple[str, slice]]:
    for place, part in enumerate("qkv"):
        yield f"[{part}]", slice(place * rows // 3, (place + 1) * rows // 3)


def _note(run: TrainedRun, others: list[str], unfolded_norms: int) -> None:
    if others:
        run.notes.add(f"the measures of weight matrices leave out {listed(others)}")
    if unfolded_norms:
        run.notes.add(
            f"the measures of weight matrices leave out {unfolded_norms} of the batch norms, since folding them into "
            "the layer before would change the outputs"
        )
