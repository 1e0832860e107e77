"""The Hessian's top eigenvalue and trace, beside curvlinops with scipy.

The rival's products are counted once, and its seconds are that count times those of one product.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from gensweep.worker.measures.curvature.gauss_newton import ExampleTraces
from gensweep.worker.measures.curvature.products import Hessian, checked_hessian
from gensweep.worker.measures.curvature.sampling import Sample
from scripts.benchmark.peers.race import Race, taking_turns
from scripts.benchmark.peers.subjects import Subject, take
from scripts.benchmark.timing import seconds

EXAMPLES = {"convolutional": 4096, "transformer": 1024, "resnet18": 16}
BATCHES = (128, 512)  # the rival gets the faster
REFERENCE_VECTORS = 16
SKETCH, PROBES = 10, 3  # of Hutch++: the directions that it takes exactly, and the probes that show its variance
TRACE_ERROR = 0.01  # a standard error, so within 2% in 19 cases of 20
TOP, TRACE = "hessian_top_eigenvalue", "hessian_trace"

Product = Callable[[Tensor], Tensor]


def races(subject: Subject, repeats: int) -> Iterator[Race]:
    count = EXAMPLES[subject.name]
    subject = subject.first(count)
    hessian = checked_hessian(subject.run())
    product = partial(hessian.times, sample=Sample.evenly(torch.arange(count)))  # the same matrix, for counting
    vector = torch.randn(hessian.size, generator=torch.Generator().manual_seed(0))
    rivals = [_rival(subject, size) for size in {min(size, count) for size in BATCHES}]
    rival = min(rivals, key=lambda each: seconds(partial(each, vector)))
    rows: dict[str, dict[str, Any]] = {}
    work: dict[str, float] = {}

    def ours(name: str) -> Callable[[], None]:
        run = subject.run()

        def turn() -> None:
            with _counting() as examples:
                rows.update(take(run, name, trace_tolerance=0.99))  # the least number of probes
            work[name] = sum(examples) / count

        return turn

    top, trace, one = taking_turns(repeats, partial(ours, TOP), partial(ours, TRACE), lambda: partial(rival, vector))
    reference, needed = _eigsh_products(product, vector)
    remark = (
        f"{work[TOP]:.1f} products against {needed}, the fewest that give 1% in hindsight (eigsh's default basis "
        f"takes 20); ours is {abs(rows[TOP]['value'] / reference - 1):.2%} off; "
        "theirs is timed on one product and scaled"
    )
    yield Race("top eigenvalue", subject.name, count, "curvlinops, eigsh", top, [needed * t for t in one], remark)

    value, error = rows[TRACE]["value"], rows[TRACE]["standard_error"]
    more = max(1, (error / value / TRACE_ERROR) ** 2)
    method, needed, theirs = _trace_products(product, hessian.size, value)
    remark = (
        f"{more * work[TRACE]:.1f} products against {needed}, for a standard error of 1% by each one's measured "
        f"variance; both are timed on a part and scaled; "
        f"the rough mean of {SKETCH} plain probes is {abs(theirs / value - 1):.0%} from ours"
    )
    times = [more * t for t in trace], [needed * t for t in one]
    yield Race("trace", subject.name, count, f"curvlinops, {method}", *times, remark)


def _rival(subject: Subject, size: int) -> Product:
    from curvlinops import HessianLinearOperator

    network, batches = subject.network(), list(zip(*(part.split(size) for part in subject.train), strict=True))
    weights = list(network.parameters())
    operator = HessianLinearOperator(network, nn.CrossEntropyLoss(), weights, batches, check_deterministic=False)

    def product(vector: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH):
            return operator @ vector

    return product


@contextmanager
def _counting() -> Iterator[list[int]]:
    """The examples of each of our passes. One of gradients counts as a whole product, though it is cheaper."""
    examples: list[int] = []
    times, draw = Hessian.times, ExampleTraces.draw

    def counted_times(self: Hessian, vector: Tensor, sample: Sample, only_remainder: bool = False) -> Tensor:
        examples.append(len(sample.places))
        return times(self, vector, sample, only_remainder)

    def counted_draw(self: ExampleTraces, index: Tensor, *labels: object) -> Tensor:
        examples.append(len(index))
        return draw(self, index, *labels)

    with patch.object(Hessian, "times", counted_times), patch.object(ExampleTraces, "draw", counted_draw):
        yield examples


def _eigsh_products(product: Product, start: Tensor) -> tuple[float, int]:
    """A tight value, and the fewest products with which eigsh is within 1% of it, which no user could know."""
    known: dict[int, Tensor] = {}  # every try begins with the same vectors
    calls = []

    def times(vector: np.ndarray) -> np.ndarray:
        calls.append(key := hash(vector.tobytes()))
        if key not in known:
            known[key] = product(torch.tensor(vector))
        return known[key].numpy()

    def top(vectors: int, tolerance: float) -> float:
        calls.clear()
        operator = LinearOperator((len(start), len(start)), times, dtype=np.float32)
        return float(eigsh(operator, 1, which="LA", v0=start.numpy(), ncv=vectors, tol=tolerance)[0][0])

    reference = top(REFERENCE_VECTORS, 0.01)
    for vectors in range(3, REFERENCE_VECTORS + 1):
        if abs(top(vectors, 1000) / reference - 1) <= 0.01:
            return reference, len(calls)
    return top(REFERENCE_VECTORS, 0.01), len(calls)


def _trace_products(product: Product, size: int, trace: float) -> tuple[str, int, float]:
    """The cheaper of Hutchinson's method and Hutch++, its products, and a rough trace. zᵀAz has variance 2E‖Az‖²."""
    draws = torch.Generator().manual_seed(1)

    def image_of_signs(matrix: Product) -> tuple[float, Tensor]:
        z = torch.randn(size, generator=draws).sign()
        image = matrix(z)
        return (z * image).sum().item(), image

    def probes_needed(images: list[Tensor]) -> int:
        return math.ceil(2 * np.mean([image.square().sum().item() for image in images]) / (TRACE_ERROR * trace) ** 2)

    values, images = map(list, zip(*(image_of_signs(product) for _ in range(SKETCH)), strict=True))
    basis = torch.linalg.qr(torch.column_stack(images)).Q

    def outside(vector: Tensor) -> Tensor:
        return vector - basis @ (basis.T @ vector)

    rest = [image_of_signs(lambda z: outside(product(outside(z))))[1] for _ in range(PROBES)]
    counts = {"Hutchinson": probes_needed(images), "Hutch++": 2 * SKETCH + probes_needed(rest)}
    method = min(counts, key=counts.__getitem__)
    return method, counts[method], float(np.mean(values))
