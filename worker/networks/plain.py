"""Plain networks: those made only of layers whose code we know, so that they need no trial."""

from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module

from gensweep.worker.networks.mlp import MLP
from gensweep.worker.networks.residual import BatchNormBlock, PooledLinear, SkipInitBlock

CONTAINERS = {
    nn.Sequential,
    nn.ModuleList,
    MLP,
    SkipInitBlock,
    BatchNormBlock,
    PooledLinear,
}  # each calls all its children
BATCH_NORMS = {nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d}
WITH_WEIGHTS = {nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.LayerNorm, *BATCH_NORMS}
ACTIVATIONS = {nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Tanh, nn.Sigmoid}
POOLS = {nn.MaxPool1d, nn.MaxPool2d, nn.AvgPool1d, nn.AvgPool2d, nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d}
DROPOUTS = {nn.Dropout, nn.Dropout1d, nn.Dropout2d}
LAYERS = {nn.Identity, nn.Flatten, *WITH_WEIGHTS, *ACTIVATIONS, *POOLS, *DROPOUTS}
HOOKS = ("forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks")


def is_plain(network: nn.Module) -> bool:
    """If so, each example has one output in a batch of any size, and a gradient reaches every weight."""
    if any(getattr(torch_module, f"_global_{kind}") for kind in HOOKS):
        return False
    return all(map(_is_plain, network.modules()))


def _is_plain(module: Any) -> bool:
    kind = type(module)  # a subclass may do anything
    if module.training or "forward" in vars(module) or any(getattr(module, f"_{hooks}") for hooks in HOOKS):
        return False
    used = {"weight", "bias"} if kind in WITH_WEIGHTS else {"alpha"} if kind is SkipInitBlock else set()
    if any(name not in used for name, _ in module.named_parameters(recurse=False)):
        return False
    if kind in CONTAINERS:
        # Working in place after anything else may change an output that the backward pass needs.
        layers = list(module) if kind is nn.Sequential else list(module.children())
        pairs = zip([None, *layers], layers, strict=False)
        return all(type(before) in WITH_WEIGHTS for before, layer in pairs if _works_in_place(layer))
    if kind not in LAYERS or list(module.children()):
        return False
    if kind in BATCH_NORMS:
        return module.running_mean is not None
    return kind is not nn.Flatten or module.start_dim > 0


def _works_in_place(layer: nn.Module) -> bool:
    return type(layer) in ACTIVATIONS and getattr(layer, "inplace", False)
