"""The spectral norm of a layer as an operator on its input, which for a convolution is not that of its kernel."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gensweep.worker.measures.weights.folding import Layer

MOST_STEPS, STEPS_BETWEEN_LOOKS, TOLERANCE = 500, 20, 1e-6


def spectral_norm(layer: Layer, shape: torch.Size, generator: torch.Generator) -> float:
    if isinstance(layer, nn.Linear):
        return torch.linalg.matrix_norm(layer.weight.detach().double(), 2).item()
    return operator_norm(lambda x, kernel: layer._conv_forward(x, kernel, None), layer.weight, shape, generator)


def matrix_norm(matrix: Tensor) -> float:
    """From the smaller of WWᵀ and WᵀW, which is faster than the singular values, and as exact for the largest."""
    wide = (matrix if len(matrix) <= matrix.shape[1] else matrix.T).double()
    return torch.linalg.eigvalsh(wide @ wide.T)[-1].item() ** 0.5


def operator_norm(
    convolve: Callable[[Tensor, Tensor], Tensor], weight: Tensor, shape: torch.Size, generator: torch.Generator
) -> float:
    """By Lanczos steps on WᵀW: a convolution's top singular values lie too close together for power iteration."""
    if not (largest := weight.abs().max().item()):
        return 0.0
    kernel = weight.detach() / largest

    @torch.enable_grad()
    def twice(x: Tensor) -> Tensor:
        """WᵀWx is the gradient of ‖Wx‖²/2. `torch.func.vjp` would load torch's compiler, which takes seconds."""
        x = x.to(kernel.dtype).detach().requires_grad_()
        return torch.autograd.grad(convolve(x, kernel).square().sum() / 2, x)[0].double()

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
