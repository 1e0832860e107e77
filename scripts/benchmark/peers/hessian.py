"""The Hessian's top eigenvalue and trace, beside curvlinops with scipy.

The rival's products are counted once, and its seconds are that count times those of one product. That leaves out its
arithmetic on vectors, and lets the counting use our products with the same matrix, which are quicker.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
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

TOP_EXAMPLES = {"convolutional": 20_000, "transformer": 2048, "resnet18": 256}
TRACE_EXAMPLES = {"convolutional": 4096, "transformer": 1024, "resnet18": 256}
ONE_TURN = {"resnet18"}  # where a turn is long
BATCHES = (128, 512)  # the rival gets the faster
TIMED_EXAMPLES = 4096  # the most on which its product is timed
SKETCH, PROBES = 10, 3  # of Hutch++: the directions that it takes exactly, and the probes that show its variance
TRACE_ERROR = 0.01  # a standard error, so within 2% in 19 cases of 20

Product = Callable[[Tensor], Tensor]


class Turns(NamedTuple):
    row: dict[str, Any]
    products: float  # ours, in passes over all the examples
    ours: list[float]  # seconds
    one_of_theirs: list[float]


def races(subject: Subject, repeats: int) -> Iterator[Race]:
    repeats = 1 if subject.name in ONE_TURN else repeats
    yield _top_eigenvalue(subject.first(TOP_EXAMPLES[subject.name]), repeats)
    yield _trace(subject.first(TRACE_EXAMPLES[subject.name]), repeats)


def _top_eigenvalue(subject: Subject, repeats: int) -> Race:
    row, products, ours, one = _turns(subject, repeats, "hessian_top_eigenvalue")
    product, start = _whole_product(subject)
    reference, needed, fewest = _eigsh_products(product, start)
    remark = (
        f"{products:.1f} products against {needed} at tol=0.01 ({fewest} with the best basis in hindsight); "
        f"{abs(row['value'] / reference - 1):.2%} apart; theirs is one product's time × the count"
    )
    theirs = [needed * each for each in one]
    return Race("top eigenvalue", subject.name, len(subject.train[1]), "curvlinops, eigsh", ours, theirs, remark)


def _trace(subject: Subject, repeats: int) -> Race:
    row, products, ours, one = _turns(subject, repeats, "hessian_trace", trace_tolerance=0.99)  # the fewest probes
    more = max(1, (row["standard_error"] / row["value"] / TRACE_ERROR) ** 2)
    product, start = _whole_product(subject)
    method, needed, rough = _trace_products(product, len(start), row["value"])
    remark = (
        f"{more * products:.1f} products against {needed}, scaled to a 1% standard error by measured variances; "
        f"{abs(rough / row['value'] - 1):.0%} from the mean of {SKETCH} of their probes"
    )
    times = [more * each for each in ours], [needed * each for each in one]
    return Race("trace", subject.name, len(subject.train[1]), f"curvlinops, {method}", *times, remark)


def _turns(subject: Subject, repeats: int, name: str, **settings: float) -> Turns:
    count, vector = len(subject.train[1]), _start(subject)
    timed = min(count, TIMED_EXAMPLES)
    rivals = [partial(_rival(subject.first(timed), size), vector) for size in BATCHES]
    rows: dict[str, dict[str, Any]] = {}
    with _counting() as examples:

        def ours() -> Callable[[], None]:
            run = subject.run()
            return lambda: rows.update(take(run, name, **settings))

        rival = min(rivals, key=seconds)
        times, one = taking_turns(repeats, ours, lambda: rival)
    return Turns(rows[name], sum(examples) / count / repeats, times, [each * count / timed for each in one])


def _start(subject: Subject) -> Tensor:
    size = sum(weight.numel() for weight in subject.network().parameters())
    return torch.randn(size, generator=torch.Generator().manual_seed(0))


def _whole_product(subject: Subject) -> tuple[Product, Tensor]:
    """And a random vector."""
    everything = Sample.evenly(torch.arange(len(subject.train[1])))
    return partial(checked_hessian(subject.run()).times, sample=everything), _start(subject)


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


def _eigsh_products(product: Product, start: Tensor) -> tuple[float, int, int]:
    """eigsh's value and products as a user calls it, and the fewest that come within 1%, which no user could know."""
    known: dict[int, Tensor] = {}  # every try begins with the same vectors
    calls = []

    def times(vector: np.ndarray) -> np.ndarray:
        calls.append(key := hash(vector.tobytes()))
        if key not in known:
            known[key] = product(torch.tensor(vector))
        return known[key].numpy()

    def top(vectors: int | None, tolerance: float) -> float:
        calls.clear()
        operator = LinearOperator((len(start), len(start)), times, dtype=np.float32)
        return float(eigsh(operator, 1, which="LA", v0=start.numpy(), ncv=vectors, tol=tolerance)[0][0])

    reference, needed = top(None, 0.01), len(calls)
    for vectors in range(3, needed - 1):
        if abs(top(vectors, 1000) / reference - 1) <= 0.01:
            return reference, needed, len(calls)
    return reference, needed, needed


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
