"""The largest eigenvalue of a symmetric matrix that is known by its products with vectors."""

from collections.abc import Callable

import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.estimate import Estimate

Product = Callable[[Tensor], Tensor]

MOST_VECTORS, KEPT_VECTORS = 24, 8  # of Lanczos's basis, before and after a restart
LEAST_STEPS, MOST_STEPS = 8, 300
RESIDUAL = 1e-3  # of the eigenvalue. At 1%, it often stops on the second of two that are close
SAMPLE_RESIDUAL = 0.01  # the full products make up for it
MOST_FULL_PRODUCTS = 10
BRACKET = 0.01  # of the eigenvalue
ROUNDING = 1e-5  # of a vector's norm
DOT_TERMS = 1 << 20  # at a time: a CPU's float32 sum of ten million is 0.03% short


class Subspace:
    """An orthonormal basis B, and BᵀAB. Applied to each last product in turn, `extend` is Lanczos's method."""

    def __init__(self, product: Product) -> None:
        self.product = product
        self.basis: list[Tensor] = []
        self.matrix = torch.zeros(0, 0, dtype=torch.float64)

    def extend(self, vector: Tensor) -> Tensor:
        """Adds what is new in the vector, and gives A times that. If nothing is, it gives zeros."""
        new = self.outside(self.outside(vector))  # twice, for rounding
        if _norm(new) <= ROUNDING * _norm(vector):
            return torch.zeros_like(vector)
        self.basis.append((new.double() / _norm(new)).to(new.dtype))
        image = self.product(self.basis[-1])
        self.matrix = torch.block_diag(self.matrix, torch.zeros(1, 1, dtype=torch.float64))
        self.matrix[-1] = self.matrix[:, -1] = self.coordinates(image)
        return image

    def outside(self, vector: Tensor) -> Tensor:
        return vector - self.vector(self.coordinates(vector)) if self.basis else vector

    def coordinates(self, vector: Tensor) -> Tensor:
        return torch.stack([_dot(each, vector) for each in self.basis]).cpu()

    def vector(self, coordinates: Tensor) -> Tensor:
        total = torch.zeros_like(self.basis[0])
        for each, factor in zip(self.basis, coordinates.tolist(), strict=True):
            total.add_(each, alpha=factor)
        return total

    def keep_top(self, count: int) -> None:
        values, vectors = torch.linalg.eigh(self.matrix)
        self.basis, self.matrix = [self.vector(column) for column in vectors.T[-count:]], values[-count:].diag()


def lanczos(product: Product, start: Tensor) -> Estimate:
    """With the residual's norm as its error: an eigenvalue lies no farther away."""
    return _converge(Subspace(product), start, RESIDUAL)


def guided_by_sample(product: Product, of_sample: Product, slack: float, start: Tensor) -> Estimate:
    """Searches with a sample's cheap products, and takes full ones only along the vectors that it finds.

    The full products give a lower bound. With the sample's matrix, made larger by the share `slack`, on all other
    directions, they give an upper one. It stops when the two are close, and gives their middle and half their distance.
    """
    space = Subspace(of_sample)
    _converge(space, start, SAMPLE_RESIDUAL)
    known = images = torch.zeros(len(space.basis), 0, dtype=torch.float64)  # V and HV, in the basis
    best = torch.linalg.eigh(space.matrix)[1][:, -1]
    for _ in range(MOST_FULL_PRODUCTS):
        new = best - known @ (known.T @ best)
        new /= new.norm()
        image = product(space.vector(new))
        space.extend(space.extend(image))
        known = _padded(torch.column_stack([known, new]), len(space.basis))
        images = torch.column_stack([_padded(images, len(space.basis)), space.coordinates(image)])
        lower = torch.linalg.eigvalsh(known.T @ images)[-1].item()
        others = torch.eye(len(known), dtype=torch.float64) - known @ known.T
        exact = images @ known.T + known @ images.T @ others
        values, vectors = torch.linalg.eigh(exact + (1 + slack) * others @ space.matrix @ others)
        upper, best = values[-1].item(), vectors[:, -1]
        if upper - lower <= BRACKET * abs(lower):
            return Estimate((lower + upper) / 2, abs(upper - lower) / 2)
    del space
    return lanczos(product, start)


def _converge(space: Subspace, following: Tensor, tolerance: float) -> Estimate:
    for step in range(1, MOST_STEPS + 1):
        if len(space.basis) == MOST_VECTORS:
            space.keep_top(KEPT_VECTORS)
        image = space.extend(following)
        following = space.outside(image)
        values, vectors = torch.linalg.eigh(space.matrix)
        top, residual = values[-1].item(), _norm(following) * vectors[-1, -1].abs().item()
        is_complete = _norm(following) <= ROUNDING * _norm(image)
        if is_complete or (step >= LEAST_STEPS and residual <= tolerance * abs(top)):
            return Estimate(top, residual)
    raise Undefined(f"Lanczos's method has not converged after {MOST_STEPS} products with the Hessian")


def _padded(columns: Tensor, rows: int) -> Tensor:
    return torch.cat([columns, columns.new_zeros(rows - len(columns), columns.shape[1])])


def _dot(one: Tensor, other: Tensor) -> Tensor:
    parts = zip(one.split(DOT_TERMS), other.split(DOT_TERMS), strict=True)
    return torch.stack([left @ right for left, right in parts]).double().sum()


def _norm(vector: Tensor) -> float:
    """In float64, where the squares of a well-fitted network's products do not vanish."""
    return vector.norm(dtype=torch.float64).item()
