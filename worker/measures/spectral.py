"""The spectral norm of a layer as an operator on its input, which for a convolution is not that of its kernel."""

import torch
from torch import Tensor, nn

from gensweep.worker.measures.folding import Layer

MOST_STEPS, STEPS_BETWEEN_LOOKS, TOLERANCE = 500, 20, 1e-6


def spectral_norm(layer: Layer, shape: torch.Size, generator: torch.Generator) -> float:
    """By Lanczos steps on WᵀW: a convolution's top singular values lie too close together for power iteration."""
    largest = layer.weight.abs().max().item()
    if isinstance(layer, nn.Linear) or not largest:
        return torch.linalg.matrix_norm(layer.weight.detach().flatten(1).double(), 2).item()
    kernel = layer.weight.detach() / largest

    def twice(x: Tensor) -> Tensor:
        y, transposed = torch.func.vjp(lambda x: layer._conv_forward(x, kernel, None), x.to(kernel.dtype))[:2]
        return transposed(y)[0].double()

    vector = torch.randn(shape, generator=generator, dtype=torch.float64).to(kernel.device)
    vector, earlier = vector / vector.norm(), torch.zeros_like(vector)
    diagonal, beside, top = [], [0.0], 0.0
    for step in range(1, MOST_STEPS + 1):
        image = twice(vector) - beside[-1] * earlier
        diagonal.append((image * vector).sum().item())
        image -= diagonal[-1] * vector
        beside.append(image.norm().item())
        is_exhausted = beside[-1] <= TOLERANCE * max(diagonal)
        if is_exhausted or step % STEPS_BETWEEN_LOOKS == 0:
            lower = torch.tensor(diagonal).double().diag() + torch.tensor(beside[1:-1]).double().diag(-1)
            last, top = top, torch.linalg.eigvalsh(lower)[-1].item()
            if is_exhausted or top - last <= TOLERANCE * top:
                break
        vector, earlier = image / beside[-1], vector
    return largest * top**0.5
