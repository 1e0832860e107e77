"""Clocks, memory, and what this machine can do at best."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import Any, TypeVar

import torch

T = TypeVar("T")


def seconds(work: Callable[[], object]) -> float:
    _wait()
    started = time.perf_counter()
    work()
    _wait()
    return time.perf_counter() - started


def spread(values: list[float]) -> dict[str, float]:
    return {"median": median(values), "least": min(values), "most": max(values)}


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    """So that one case's peak memory and warmed caches are not another's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """Of the GPU's memory, or else of the whole process."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_reserved() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def matrix_rate(device: torch.device) -> float:
    """Float32 operations a second. A 1×1 convolution is a matrix product too, by another library, so both are tried."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device)
    image, kernel = matrix.view(1, 32, -1, size).permute(0, 3, 1, 2), matrix.view(size, size, 1, 1)
    products = (lambda: matrix @ matrix, lambda: torch.conv2d(image, kernel))
    return 2 * size**3 / min(seconds(product) for product in products for _ in range(5))


def _wait() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
