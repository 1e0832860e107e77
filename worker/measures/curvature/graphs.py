"""What autograd's record of a forward pass shows about its second derivative."""

from graphlib import TopologicalSorter

from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import Node


def _nodes_of(*operations: str) -> set[str]:
    return {f"{operation}Backward{form}" for operation in operations for form in (0, 1)}


# Piecewise linear in all their inputs together. Any operation that is not listed is taken to be curved.
LINEAR = (
    _nodes_of("Add", "Sub", "Neg", "Sum", "Mean", "Cat", "Stack", "Clone", "ToCopy", "ConstantPadNd", "Embedding")
    | _nodes_of("View", "UnsafeView", "ReshapeAlias", "AsStrided", "Expand", "Squeeze", "Unsqueeze")
    | _nodes_of("T", "Transpose", "Permute", "Select", "Slice", "Relu", "LeakyRelu", "Hardtanh")
    | _nodes_of("AvgPool2D", "AdaptiveAvgPool2D", "MaxPool2DWithIndices", "AdaptiveMaxPool2D")
)
# Linear in each input, while the others are held.
PRODUCTS = _nodes_of("Mul", "Mm", "Bmm", "Addmm", "Convolution")
BATCH_NORMS = _nodes_of("NativeBatchNorm", "CudnnBatchNorm")  # products, if their statistics are fixed


def custom_functions(result: Tensor) -> list[str]:
    """The backward passes that are written in Python. torch leaves out, in silence, what it cannot follow in one."""
    return sorted({type(node).__name__ for node in _graph(result) if isinstance(node, BackwardCFunction)})


def is_linear_in_each_weight(result: Tensor) -> bool:
    """Piecewise, as a ReLU network is unless a weight is tied. Then its Hessian has a diagonal of zeros."""
    graph, weights = _graph(result), dict[Node, set[Node]]()  # those that each node depends on
    for node in TopologicalSorter(graph).static_order():
        parts = [weights[before] for before in graph[node]]
        weights[node] = set().union(*parts) if parts else {node}
        are_apart = len(weights[node]) == sum(map(len, parts))  # no weight is in two inputs
        if parts and node.name() not in LINEAR and not (are_apart and _is_product(node)):
            return False
    return True


def _is_product(node: Node) -> bool:
    return node.name() in PRODUCTS or (node.name() in BATCH_NORMS and not getattr(node, "_saved_training", True))


def _graph(result: Tensor) -> dict[Node, list[Node]]:
    """Each node, with those of its inputs."""
    graph: dict[Node, list[Node]] = {}
    waiting = [result.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in graph:
            graph[node] = [before for before, _ in node.next_functions if before is not None]
            waiting += graph[node]
    return graph
